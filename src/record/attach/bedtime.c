#include "record/attach/bedtime.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "record/hooks/waits.h"
#include "tracee/procfs.h"

static char *read_own_file(pid_t id, const char *name) {
    AUTO_FREE char *path = alloc_printf("task/%d/%s", id, name);
    return procfs_read(id, path, NULL);
}

static double sched_value(const char *text, const char *key) {
    const char *line = text ? strstr(text, key) : NULL, *colon = line ? strchr(line, ':') : NULL;
    return colon ? strtod(colon + 1, NULL) : 0;
}

static uint64_t last_ran_ns(const char *text) {
    return (uint64_t)(sched_value(text, "\nse.exec_start") * 1e6);
}

/* Each CPU has a clock of its own for that, which leaves out stolen time. We read it by going
 * there.
 */
static bool read_scheduler_clock(unsigned cpu, uint64_t *ns) {
    cpu_set_t home, there;
    CPU_ZERO(&there);
    CPU_SET(cpu, &there);
    if (sched_getaffinity(0, sizeof home, &home) || sched_setaffinity(0, sizeof there, &there))
        return false;
    AUTO_FREE char *text = read_own_file(gettid(), "sched");
    sched_setaffinity(0, sizeof home, &home);
    return (*ns = last_ran_ns(text));
}

void bedtime_find(pid_t id, uint64_t *since_ns, uint64_t *sleeps) {
    enum { CPU_FIELD = 39 };
    *since_ns = 0;
    AUTO_FREE char *call = read_own_file(id, "syscall");
    const struct timed_wait *wait = call ? timed_wait_of(strtoul(call, NULL, 10)) : NULL;
    AUTO_FREE char *stat = wait && !wait->counts_down ? read_own_file(id, "stat") : NULL;
    unsigned cpu = procfs_stat_field(stat, CPU_FIELD);
    uint64_t its_now_ns;
    if (!stat || !read_scheduler_clock(cpu, &its_now_ns))
        return;
    uint64_t now_ns = clock_now_ns();
    AUTO_FREE char *text = read_own_file(id, "sched"), *later = read_own_file(id, "stat");
    uint64_t ran_ns = last_ran_ns(text);
    *sleeps = (uint64_t)sched_value(text, "\nnr_voluntary_switches");
    if (ran_ns && ran_ns < its_now_ns && procfs_stat_field(later, CPU_FIELD) == cpu &&
        procfs_state(id) == 'S')
        *since_ns = now_ns - (its_now_ns - ran_ns);
}

bool bedtime_holds(pid_t id, uint64_t sleeps) {
    AUTO_FREE char *text = read_own_file(id, "sched");
    return (uint64_t)sched_value(text, "\nnr_voluntary_switches") == sleeps + 1;
}
