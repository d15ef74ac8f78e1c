#include "tracee/seize.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"

enum { KERNEL_THREAD_PARENT = 2 };

long seize_yama_scope(void) {
    long scope;
    return kernel_file_number("/proc/sys/kernel/yama/ptrace_scope", &scope) ? scope : 0;
}

/* The kernel says EPERM for all of these. */
static int explain_refusal(pid_t tid, int code) {
    char state[32];
    long tracer = kernel_status_number(tid, "TracerPid");
    long owner = kernel_status_number(tid, "Uid");
    long parent = kernel_status_number(tid, "PPid");
    long scope = seize_yama_scope();
    if (code == ESRCH || !kernel_status_text(tid, "State", state, sizeof state))
        return error_set(ESRCH, "there is no such process");
    if (state[0] == 'Z' || state[0] == 'X')
        return error_set(ESRCH, "it has exited");
    if (tracer > 0) {
        char name[64];
        tracer = kernel_status_number((pid_t)tracer, "Tgid");
        kernel_file_read(name, sizeof name, "/proc/%ld/comm", tracer);
        return error_set(EBUSY, "it is already traced by process %ld (%s); %s", tracer, name,
                         parent == getpid() ? "run reprise outside that tracer"
                                            : "detach that tracer first");
    }
    if (kernel_status_number(tid, "Tgid") == getpid())
        return error_set(code, "that is reprise itself");
    if (kernel_status_number(tid, "Kthread") == 1 ||
        (parent == KERNEL_THREAD_PARENT && kernel_status_number(tid, "VmSize") < 0))
        return error_set(code, "it is a kernel thread");
    if (geteuid() != 0 && owner != (long)getuid())
        return error_hint(error_set(code, "it belongs to user %ld", owner),
                          "run reprise as that user or as root");
    if (scope >= YAMA_NOBODY)
        return error_hint(
            error_set(code,
                      "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot"),
            "set it to 1 in /etc/sysctl.d and reboot");
    if (geteuid() != 0 &&
        (scope == YAMA_ADMIN_ONLY || (scope == YAMA_DESCENDANTS_ONLY && parent != getpid())))
        return error_hint(error_set(code, "kernel.yama.ptrace_scope is %ld", scope),
                          "run 'sudo sysctl kernel.yama.ptrace_scope=%d', or run reprise as root",
                          parent == getpid() ? YAMA_DESCENDANTS_ONLY : 0);
    if (kernel_status_number(getpid(), "Seccomp") > 0)
        return error_hint(
            error_set(code, "%s, probably by the seccomp filter that reprise runs under",
                      strerror(code)),
            "start its container with --cap-add=SYS_PTRACE, or with a profile that allows ptrace");
    return error_hint(
        error_set(
            code,
            "%s; the process may be set-uid or not dumpable, or AppArmor or SELinux may forbid it",
            strerror(code)),
        "run reprise with CAP_SYS_PTRACE");
}

int seize_explain(pid_t tid, int code) {
    return error_prepend(explain_refusal(tid, code), "cannot attach to %d with ptrace", tid);
}

int seize_thread(pid_t tid, unsigned long ptrace_options) {
    if (!failpoint("seize") && ptrace(PTRACE_SEIZE, tid, NULL, ptrace_options) == 0)
        return 0;
    return seize_explain(tid, errno);
}
