// Finds a vdso in every place that names one, or in none, and reads the clocks that it would serve.
#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { GET_AUXV = 0x41555856, MOST_ENTRIES = 64 };

static unsigned long vdso_in(const Elf64_auxv_t *entry) {
    while (entry->a_type != AT_NULL && entry->a_type != AT_SYSINFO_EHDR)
        entry++;
    return entry->a_type == AT_NULL ? 0 : entry->a_un.a_val;
}

static bool maps_mention(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);)
        found |= strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

int main(void) {
    unsigned long vdso = getauxval(AT_SYSINFO_EHDR);
    Elf64_auxv_t vector[MOST_ENTRIES] = {0};
    CHECK(read(open("/proc/self/auxv", O_RDONLY), vector, sizeof vector) > 0);
    CHECK(vdso_in(vector) == vdso);
    if (prctl(GET_AUXV, vector, sizeof vector, 0, 0) > 0) /* Since Linux 6.4. */
        CHECK(vdso_in(vector) == vdso);
    CHECK(maps_mention("[vdso]") == (vdso != 0) && maps_mention("[vvar") == (vdso != 0));

    struct timespec coarse;
    struct timeval now;
    CHECK(clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse) == 0 && gettimeofday(&now, NULL) == 0);
    printf("%ld %ld %ld on CPU %d\n", coarse.tv_nsec, now.tv_usec, time(NULL), sched_getcpu());
}
