// Checks that its descriptors, maps, auxiliary vector and zero-filled data are all its own.
#include <dirent.h>
#include <elf.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include "support.h"

static char data[100] = "initialised";
static char zeros[3 * PAGE];

static void check_vector(const Elf64_auxv_t *entry, size_t size) {
    CHECK(size >= 10 * sizeof *entry);
    for (; entry->a_type != AT_NULL; entry++)
        if (entry->a_type != AT_HWCAP && entry->a_type != AT_IGNORE)
            CHECK(getauxval(entry->a_type) == entry->a_un.a_val);
}

static bool is_listed(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end;
    char line[PAGE];
    bool found = false;
    while (fgets(line, sizeof line, maps)) {
        CHECK(sscanf(line, "%lx-%lx", &start, &end) == 2 && !strstr(line, "memfd"));
        found |= (uintptr_t)address >= start && (uintptr_t)address < end;
    }
    fclose(maps);
    return found;
}

int main(void) {
    enum { GET_AUXV = 0x41555856 };
    for (size_t i = 0; i < sizeof zeros; i++)
        CHECK(((volatile char *)zeros)[i] == 0);
    closefrom(3);
    run_new_code();
    for (int fd = 3; fd < 2000; fd++)
        CHECK_FAILS(fcntl(fd, F_GETFD), EBADF);

    Elf64_auxv_t vector[64];
    check_vector(vector, read(open("/proc/self/auxv", O_RDONLY), vector, sizeof vector));
    long size = prctl(GET_AUXV, vector, sizeof vector, 0, 0);
    if (size > 0)
        check_vector(vector, size);
    CHECK(getauxval(AT_BASE) == _r_debug.r_ldbase);
    CHECK(is_listed(main) && is_listed(data) && is_listed(vector) && is_listed(sbrk(0) - 1));
    CHECK(!is_listed((void *)0x7d000000));
    printf("%s %lx\n", data, *(unsigned long *)getauxval(AT_RANDOM));
}
