/* What the kernel, the container and the hypervisor allow. */
#include "measure/doctor/doctor.h"

#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "counter/perf.h"
#include "engine/cpu.h"
#include "tracee/gate.h"
#include "tracee/seize.h"

static bool has_seccomp_filter(void) {
    return kernel_status_number(getpid(), "Seccomp") > 0;
}

static const char *ptrace_fix(int status, long scope) {
    if (status == -EBUSY)
        return "run reprise outside the debugger or strace";
    if (scope >= 3)
        return "put kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot";
    if (scope == 2)
        return "sudo sysctl kernel.yama.ptrace_scope=1";
    return "start the container with --cap-add=SYS_PTRACE, or allow ptrace in its seccomp, "
           "AppArmor or SELinux profile";
}

static void check_ptrace(struct examination *examination) {
    const struct gate_plan plan = {.path = "/proc/self/exe"};
    struct gate gate;
    int status = gate_open(&gate, &plan);
    gate_abandon(&gate);
    long scope = seize_yama_scope();
    examination->can_trace = status == 0;
    if (status < 0)
        doctor_report(examination, "ptrace", CHECK_FAILED, ptrace_fix(status, scope), "%s",
                      error_message());
    else if (scope > 0 && geteuid() != 0)
        doctor_report(examination, "ptrace", CHECK_WARNING,
                      "for stat -p only: sudo sysctl kernel.yama.ptrace_scope=0",
                      "a child can be traced, but no other process: ptrace_scope is %ld", scope);
    else
        doctor_report(examination, "ptrace", CHECK_OK, "",
                      "a child can be traced (ptrace_scope is %ld)", scope);
}

/* Returns the errno of a refusal, or 0. */
static int check_perf_events(struct examination *examination) {
    long level;
    if (!perf_paranoid_level(&level)) {
        doctor_report(examination, "perf_event_paranoid", CHECK_WARNING,
                      "use a kernel built with CONFIG_PERF_EVENTS",
                      "there are no perf events here; of stat's events, only ticks can be counted");
        return ENOSYS;
    }
    struct counter_event clock;
    counter_event_init(&clock, "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
    AUTO_CLOSE int fd = perf_open(&clock.attr, 0, -1);
    if (fd >= 0)
        doctor_report(examination, "perf_event_paranoid", CHECK_OK, "",
                      "it is %ld, and a per-thread event opens", level);
    else
        doctor_report(examination, "perf_event_paranoid", CHECK_WARNING,
                      fd == -EACCES && level > 2
                          ? "sudo sysctl kernel.perf_event_paranoid=2"
                          : "allow perf_event_open in the seccomp, AppArmor or SELinux profile",
                      "it is %ld, and a per-thread event is refused (%s); of stat's events, only "
                      "ticks can be counted",
                      level, strerror(-fd));
    return fd < 0 ? -fd : 0;
}

static const char *container_kind(void) {
    static const struct {
        const char *marker, *description;
    } kinds[] = {
        {"/.dockerenv", "in a Docker container"},
        {"/run/.containerenv", "in a Podman container"},
        {"/run/secrets/kubernetes.io", "in a Kubernetes pod"},
        {"/run/systemd/container", "in a container"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        if (access(kinds[i].marker, F_OK) == 0)
            return kinds[i].description;
    return "no container found";
}

static void check_seccomp(struct examination *examination, int perf_refusal) {
    const char *container = container_kind();
    if (!has_seccomp_filter())
        doctor_report(examination, "seccomp", CHECK_OK, "", "no filter; %s", container);
    else if (!examination->can_trace)
        doctor_report(
            examination, "seccomp", CHECK_FAILED,
            "start the container with --cap-add=SYS_PTRACE, or allow ptrace in its profile",
            "a filter is on, and ptrace is refused; %s", container);
    else if (perf_refusal == EPERM || perf_refusal == ENOSYS)
        doctor_report(examination, "seccomp", CHECK_WARNING,
                      "start the container with --cap-add=PERFMON",
                      "a filter is on, and perf events are refused; %s", container);
    else
        doctor_report(examination, "seccomp", CHECK_OK, "",
                      "a filter is on, and is not in the way; %s", container);
}

static void check_hypervisor(struct examination *examination) {
    enum { HYPERVISOR_BIT = 31, HYPERVISOR_LEAF = 0x40000000 };
    unsigned eax, ebx, ecx, edx, vendor[4] = {0};
    __cpuid(1, eax, ebx, ecx, edx);
    if (!(ecx >> HYPERVISOR_BIT)) {
        doctor_report(examination, "hypervisor", CHECK_OK, "", "none");
        return;
    }
    __cpuid(HYPERVISOR_LEAF, eax, vendor[0], vendor[1], vendor[2]);
    if (examination->has_pmu)
        doctor_report(examination, "hypervisor", CHECK_WARNING,
                      "run no pinned system-wide perf events on the host",
                      "%s; its host can take the counters without a sign here", (char *)vendor);
    else
        doctor_report(examination, "hypervisor", CHECK_OK, "", "%s", (char *)vendor);
}

static void check_cpuid_faulting(struct examination *examination) {
    if (cpu_can_trap_cpuid())
        doctor_report(examination, "cpuid_faulting", CHECK_OK, "", "it works");
    else
        doctor_report(examination, "cpuid_faulting", CHECK_WARNING,
                      "use --counter soft, which does not need it",
                      "not available, so a pmu or none trace replays on this CPU model only");
}

void doctor_check_host(struct examination *examination) {
    check_ptrace(examination);
    check_seccomp(examination, check_perf_events(examination));
    check_hypervisor(examination);
    check_cpuid_faulting(examination);
}
