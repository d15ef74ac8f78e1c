#include "counter/perf.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/allowance.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "counter/pmu.h"

static const struct {
    int code;
    const char *explanation;
    const char *hint; /* Only one that offers another counter, as engine/setup.c does otherwise. */
} refusals[] = {
    {ENOENT, "this CPU's PMU does not have that event", NULL},
    {ESRCH, "the thread is gone", NULL},
    {EMFILE, "reprise has run out of descriptors", NULL},
    {ENOSPC,
     "the thread's debug registers are all in use; ask for fewer mem: events, or detach "
     "the debugger",
     NULL},
    {EBUSY, "another program has the PMU to itself; 'reprise doctor' lists the suspects", NULL},
    {EOPNOTSUPP, "this PMU lacks a feature that the event needs, such as overflow interrupts",
     NULL},
    {EACCES, "the thread may not be inspected, as after running a set-uid or unreadable program",
     "run reprise as root. If it is an ordinary one of yours, a security policy refuses perf "
     "events; count ticks with --counter soft"},
    {ENOSYS, "this kernel or sandbox has no perf events", "count ticks with --counter soft"},
};

int perf_open(const struct perf_event_attr *attr, pid_t tid, int leader) {
    long fd = failpoint("perf_open")
                  ? -1
                  : syscall(SYS_perf_event_open, attr, tid, -1, leader, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}

bool perf_paranoid_level(long *level) {
    return kernel_file_number("/proc/sys/kernel/perf_event_paranoid", level);
}

int perf_explain_refusal(const struct counter_event *event, int code) {
    struct pmu pmu;
    /* Ahead of permissions, since no setting would help. */
    if (counter_event_needs_pmu(event))
        TRY(pmu_for_cpu(sched_getcpu(), &pmu));
    long level, needed = event->attr.exclude_kernel ? 2 : 1;
    if (code == EACCES && perf_paranoid_level(&level) && level > needed)
        return error_hint(error_set(code, "kernel.perf_event_paranoid is %ld", level),
                          "run 'sudo sysctl kernel.perf_event_paranoid=%ld'%s", needed,
                          needed == 2 ? ", or count ticks with --counter soft"
                                      : ", since this event counts in the kernel");
    if (code == EPERM && kernel_status_number(getpid(), "Seccomp") > 0)
        return error_hint(
            error_set(code, "the seccomp filter that reprise runs under refuses perf events"),
            "start its container with --cap-add=PERFMON, or count ticks with --counter soft");
    if ((code == EINVAL || code == EPERM) && event->attr.type == PERF_TYPE_BREAKPOINT)
        return error_set(code, "no instruction of a program can be at that address");
    for (size_t i = 0; i < ARRAY_LENGTH(refusals); i++)
        if (refusals[i].code == code) {
            int status = error_set(code, "%s", refusals[i].explanation);
            return refusals[i].hint ? error_hint(status, "%s", refusals[i].hint) : status;
        }
    return error_set(
        code, "%s%s", strerror(code),
        *allowance_remedy(code) ? "" : "; 'reprise doctor' checks this machine's perf events");
}
