/* Threads can order each other through the kernel in many ways: pipes, sockets, signals, files,
 * waits. So any system call that is not known to be harmless releases to one clock and acquires
 * from it. A futex has its word's. */
#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "report/races/detector.h"

static const uint16_t silent[] = {
    SYS_mmap,           SYS_munmap,
    SYS_mprotect,       SYS_mremap,
    SYS_madvise,        SYS_brk,
    SYS_clock_gettime,  SYS_gettimeofday,
    SYS_time,           SYS_sched_yield,
    SYS_getpid,         SYS_gettid,
    SYS_getppid,        SYS_getuid,
    SYS_geteuid,        SYS_getrandom,
    SYS_getcpu,         SYS_sched_getaffinity,
    SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_sigaltstack,    SYS_set_robust_list,
    SYS_rseq,           SYS_set_tid_address,
    SYS_arch_prctl,     SYS_prctl,
    SYS_prlimit64,      SYS_getrusage,
    SYS_clone,          SYS_clone3,
    SYS_exit,           SYS_futex,
};
static const uint16_t telling[] = {SYS_write,  SYS_writev,  SYS_pwrite64,
                                   SYS_sendto, SYS_sendmsg, SYS_close,
                                   SYS_kill,   SYS_tgkill,  SYS_rt_sigaction};
static const uint16_t asking[] = {SYS_stat,  SYS_fstat,  SYS_newfstatat,
                                  SYS_statx, SYS_access, SYS_restart_syscall};

static bool is_among(uint64_t number, const uint16_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}
#define IS_AMONG(number, numbers) is_among(number, numbers, ARRAY_LENGTH(numbers))

static void enter_futex(struct detector *detector, const struct access_note *note) {
    struct runner *runner = detector->runner;
    tracee_address address = note->arguments[0];
    int operation = (int)note->arguments[1] & FUTEX_CMD_MASK;
    const struct site *site = detector_site(detector, runner->view, note->pc);
    if (check_is_private_lock(runner, site, note->pc, address) || !runner->conduct)
        return;
    bool waits = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
                 operation == FUTEX_LOCK_PI || operation == FUTEX_TRYLOCK_PI ||
                 operation == FUTEX_WAIT_REQUEUE_PI;
    struct vector_clock *clock = check_sync_clock(detector, address);
    if (waits && runner->conduct & CONDUCT_ACQUIRES)
        runner->awaited_futex = address;
    if (!waits && runner->conduct & CONDUCT_RELEASES)
        actor_release(runner->actor, clock);
}

void kernel_enter(struct detector *detector, const struct access_note *note) {
    struct runner *runner = detector->runner;
    uint64_t number = (uint32_t)note->value;
    if (number != SYS_restart_syscall)
        runner->sleeps = number == SYS_nanosleep || number == SYS_clock_nanosleep;
    bool is_silent = runner->sleeps || IS_AMONG(number, silent) || !runner->conduct;
    runner->exits_alone = number == SYS_exit;
    runner->awaited_futex = 0;
    runner->awaits_kernel = !is_silent && !IS_AMONG(number, telling);
    if (number == SYS_futex)
        enter_futex(detector, note);
    if (!is_silent && !IS_AMONG(number, asking))
        actor_release(runner->actor, &detector->kernel);
    kernel_return(detector);
}

void kernel_return(struct detector *detector) {
    struct runner *runner = detector->runner;
    if (runner->awaits_kernel)
        actor_acquire(runner->actor, &detector->kernel);
    if (runner->awaited_futex)
        actor_acquire(runner->actor, check_sync_clock(detector, runner->awaited_futex));
}
