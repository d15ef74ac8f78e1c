/* The table's claims about tasks, signals, time, memory and IPC. */
#include "syscall_support.h"

#include <asm/prctl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/wait.h>

/* More than any structure below needs, so that a size in the table that is too small shows. */
#define ROOM space(512)

/* Returns a child that exits once *release is closed. */
static pid_t start_child(int *release) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], ends, 1) == 0 ? 3 : 4);
    }
    close(ends[0]);
    *release = ends[1];
    return child;
}

static void waiting(void **state) {
    int release, *status = NEW(int);
    pid_t child = start_child(&release);
    GIVES(0, wait4, child, status, WNOHANG, ROOM);
    assert_int_equal(written_at(status), 0);
    assert_false(plan.blocks);
    GIVES(0, waitid, P_PID, child, ROOM, WEXITED | WNOHANG, ROOM);
    int handle = MAY_FAIL(pidfd_open, child, 0);
    for (unsigned size = 64; size <= 88; size += 8) {
        MAY_FAIL(ioctl, handle, _IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, size), ROOM);
        assert_string_equal(plan.operation, "PIDFD_GET_INFO");
    }
    int mounts = MAY_FAIL(ioctl, handle, _IO(0xff, 3), 0);
    assert_string_equal(plan.operation, "PIDFD_GET_MNT_NAMESPACE");
    MAY_FAIL(ioctl, mounts, _IOR(0xb7, 5, uint64_t), ROOM);
    MAY_FAIL(ioctl, mounts, _IOR(0xb7, 10, uint64_t[2]), ROOM);
    assert_string_equal(plan.operation, "NS_MNT_GET_INFO");
    MAY_FAIL(listns, ((uint64_t[4]){32}), ROOM, 8, 0);
    close(release);
    GIVES(0, waitid, P_PID, child, ROOM, WEXITED | WNOWAIT, ROOM);
    GIVES(child, wait4, child, status, 0, ROOM);
    assert_int_equal(*status, 3 << 8);
    GIVES(-ECHILD, wait4, child, ROOM, 0, ROOM);
    GIVES(-ECHILD, waitid, P_PID, child, ROOM, WEXITED, ROOM);
}

static void identity_and_limits(void **state) {
    WORKS(uname, ROOM);
    WORKS(sysinfo, ROOM);
    WORKS(getresuid, ROOM, ROOM, ROOM);
    WORKS(getresgid, ROOM, ROOM, ROOM);
    GIVES(-EFAULT, getresuid, ROOM, UNMAPPED, ROOM);
    MAY_FAIL(getgroups, 128, ROOM);
    WORKS(getgroups, 0, ROOM);
    WORKS(getrlimit, RLIMIT_STACK, ROOM);
    WORKS(prlimit64, 0, RLIMIT_STACK, NULL, ROOM);
    WORKS(getrusage, RUSAGE_SELF, ROOM);
    WORKS(sched_getaffinity, 0, 1024, space(1024));
    WORKS(sched_getparam, 0, ROOM);
    WORKS(sched_getattr, 0, ROOM, 200, 0);
    GIVES(-E2BIG, sched_setattr, 0, COPY(uint32_t[20], 1), 0);
    WORKS(sched_rr_get_interval, 0, ROOM);
    WORKS(getcpu, ROOM, ROOM, NULL);
    MAY_FAIL(get_robust_list, 0, ROOM, ROOM);
    MAY_FAIL(sysfs, 2, 0, ROOM);

    struct __user_cap_header_struct *header = COPY(struct __user_cap_header_struct, 1, 0);
    GIVES(-EINVAL, capget, header, ROOM);
    assert_int_equal(header->version, _LINUX_CAPABILITY_VERSION_3);
    WORKS(capget, header, ROOM);
    GIVES(-EINVAL, capset, COPY(struct __user_cap_header_struct, 1, 0), ROOM);
    MAY_FAIL(lsm_list_modules, ROOM, COPY(uint32_t, 512), 0);
    MAY_FAIL(lsm_get_self_attr, 100, ROOM, COPY(uint32_t, 512), 0);

    /* The size, then the mount's id, for which all ones means the root. */
    uint64_t *mounts = ROOM, request[] = {24, UINT64_MAX, 0};
    if (MAY_FAIL(listmount, request, mounts, 64, 0) > 0)
        MAY_FAIL(statmount, ((uint64_t[]){24, mounts[0], 0x3f}), space(PAGE), PAGE, 0);
}

static void process_controls(void **state) {
    WORKS(prctl, PR_GET_NAME, ROOM);
    WORKS(prctl, PR_GET_PDEATHSIG, ROOM);
    WORKS(prctl, PR_GET_TSC, ROOM);
    WORKS(prctl, PR_GET_CHILD_SUBREAPER, ROOM);
    MAY_FAIL(prctl, PR_GET_TID_ADDRESS, ROOM);
    MAY_FAIL(prctl, PR_SET_MM, PR_SET_MM_MAP_SIZE, ROOM);
    MAY_FAIL(prctl, PR_SCHED_CORE, PR_SCHED_CORE_GET, 0, 0, ROOM);
    MAY_FAIL(prctl, 0x41555856 /* PR_GET_AUXV */, ROOM, 100);
    MAY_FAIL(prctl, 0x41555856, space(PAGE), PAGE);
    WORKS(arch_prctl, ARCH_GET_FS, ROOM);
    WORKS(arch_prctl, ARCH_GET_GS, ROOM);
    MAY_FAIL(arch_prctl, ARCH_GET_XCOMP_SUPP, ROOM);
    MAY_FAIL(arch_prctl, ARCH_GET_XCOMP_PERM, ROOM);
    MAY_FAIL(seccomp, SECCOMP_GET_NOTIF_SIZES, 0, ROOM);
}

static void keys(void **state) {
    int64_t key = MAY_FAIL(add_key, "user", "test", "0123456789", 10, KEY_SPEC_THREAD_KEYRING);
    if (key < 0)
        skip();
    GIVES(10, keyctl, KEYCTL_READ, key, ROOM, 512);
    GIVES(10, keyctl, KEYCTL_READ, key, ROOM, 4);
    WORKS(keyctl, KEYCTL_DESCRIBE, key, ROOM, 512);
    MAY_FAIL(keyctl, KEYCTL_GET_SECURITY, key, ROOM, 512);
    MAY_FAIL(keyctl, KEYCTL_CAPABILITIES, ROOM, 100);
}

static void signals(void **state) {
    uint64_t set = 1ul << (SIGUSR1 - 1), *old = ROOM;
    WORKS(rt_sigaction, SIGUSR1, NULL, ROOM, 8);
    WORKS(sigaltstack, NULL, ROOM);
    WORKS(rt_sigprocmask, SIG_BLOCK, &set, old, 8);
    WORKS(tgkill, getpid(), gettid(), SIGUSR1);
    WORKS(rt_sigpending, ROOM, 8);
    WORKS(rt_sigpending, ROOM, 4);
    GIVES(SIGUSR1, rt_sigtimedwait, &set, ROOM, NULL, 8);
    GIVES(-EAGAIN, rt_sigtimedwait, &set, ROOM, COPY(struct timespec, 0, 1), 8);
    WORKS(kill, getpid(), SIGUSR1);
    GIVES(128, read, WORKS(signalfd4, -1, &set, 8, 0), ROOM, 512);
    WORKS(rt_sigprocmask, SIG_SETMASK, old, NULL, 8);
}

static void clocks_and_timers(void **state) {
    MAY_FAIL(time, ROOM);
    MAY_FAIL(times, ROOM);
    WORKS(gettimeofday, ROOM, ROOM);
    WORKS(clock_gettime, CLOCK_MONOTONIC, ROOM);
    WORKS(clock_getres, CLOCK_MONOTONIC, ROOM);
    GIVES(-EINVAL, clock_gettime, 999, ROOM);
    /* With no modes set, these only read the clock's state. */
    MAY_FAIL(adjtimex, COPY(char[512], 0));
    MAY_FAIL(clock_adjtime, CLOCK_REALTIME, COPY(char[512], 0));
    WORKS(getitimer, ITIMER_VIRTUAL, ROOM);
    WORKS(setitimer, ITIMER_VIRTUAL, COPY(struct itimerval, {0}), ROOM);

    struct itimerspec later = {.it_value = {1000, 0}};
    int *timer = ROOM, fd = WORKS(timerfd_create, CLOCK_MONOTONIC, 0);
    WORKS(timer_create, CLOCK_MONOTONIC, NULL, timer);
    WORKS(timer_settime, *timer, 0, &later, ROOM);
    WORKS(timer_gettime, *timer, ROOM);
    WORKS(timer_delete, *timer);
    WORKS(timerfd_settime, fd, 0, &later, ROOM);
    WORKS(timerfd_gettime, fd, ROOM);
}

static void only_an_interrupted_sleep_has_a_remainder(void **state) {
    struct timespec *left = NEW(struct timespec), brief = {0, 1}, long_time = {50, 0};
    WORKS(nanosleep, &brief, left);
    assert_int_equal(written_at(left), 0);
    keep_interrupting();
    GIVES(-EINTR, nanosleep, &long_time, left);
    assert_in_range(left->tv_sec, 1, 50);
    GIVES(-EINTR, clock_nanosleep, CLOCK_MONOTONIC, 0, &long_time, ROOM);
    struct timespec *never = COPY(struct timespec, INT32_MAX, 0);
    GIVES(-EINTR, clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, never, never);
    assert_int_equal(never->tv_sec, INT32_MAX);

    /* A tracer sees these in place of EINTR. */
    struct syscall_call call = CALL_OF(nanosleep, &long_time, left);
    syscall_plan_make(&plan, &call, &own_memory);
    for (call.result = -SYSCALL_ERESTARTSYS; call.result >= -516; call.result--) {
        syscall_plan_finish(&plan, &call, &own_memory);
        assert_int_equal(written_at(left), sizeof *left);
    }
}

static void memory(void **state) {
    uint8_t *vector = ROOM;
    WORKS(mincore, arena, 3 * PAGE + 1, vector);
    assert_int_equal(written_at(vector), 4);
    uint8_t *holed = mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(holed + PAGE, PAGE);
    GIVES(-ENOMEM, mincore, holed, 2 * PAGE, ROOM);
    MAY_FAIL(get_mempolicy, ROOM, ROOM, 2049, NULL, 0);
    MAY_FAIL(move_pages, 0, 2, ((void *[]){arena, holed}), NULL, ROOM, 0);
}

static void futexes(void **state) {
    uint32_t *word = COPY(uint32_t, 0), *other = COPY(uint32_t, 1);
    GIVES(0, futex, word, FUTEX_WAKE_PRIVATE, 1);
    assert_false(plan.blocks);
    GIVES(-EAGAIN, futex, word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 1, NULL, NULL, -1);
    assert_true(plan.blocks);
    GIVES(0, futex, word, FUTEX_WAKE_OP, 1, 1, other, FUTEX_OP(FUTEX_OP_ADD, 4, 0, 0));
    assert_int_equal(*other, 5);
    if (MAY_FAIL(futex, word, FUTEX_LOCK_PI_PRIVATE) == -ENOSYS)
        skip();
    assert_int_equal(*word, gettid());
    assert_true(plan.buffers.items[0].in_place);
    WORKS(futex, word, FUTEX_UNLOCK_PI_PRIVATE);
    WORKS(futex, word, FUTEX_TRYLOCK_PI_PRIVATE);

    int release;
    *other = start_child(&release);
    GIVES(-ETIMEDOUT, futex, other, FUTEX_LOCK_PI, 0, COPY(struct timespec, 1, 0));
    assert_true(*other & FUTEX_WAITERS);
    close(release);
    wait(NULL);
}

static void system_v(void **state) {
    int segment = (int)MAY_FAIL(shmget, IPC_PRIVATE, PAGE, 0600);
    if (segment < 0)
        skip();
    WORKS(shmctl, segment, IPC_STAT, ROOM);
    WORKS(shmctl, segment, IPC_INFO, ROOM);
    WORKS(shmctl, segment, SHM_INFO, ROOM);
    WORKS(shmctl, segment, IPC_RMID);

    int set = WORKS(semget, IPC_PRIVATE, 100, 0600);
    WORKS(semop, set, COPY(struct sembuf, 1, 5, 0), 1);
    WORKS(semctl, set, 0, GETALL, ROOM);
    WORKS(semctl, set, 0, IPC_STAT, ROOM);
    WORKS(semctl, set, 0, IPC_INFO, ROOM);
    WORKS(semctl, set, 0, SEM_INFO, ROOM);
    WORKS(semctl, set, 0, IPC_RMID);

    int queue = WORKS(msgget, IPC_PRIVATE, 0600);
    long message[] = {7, 1, 2}, *received = ROOM;
    WORKS(msgsnd, queue, message, 0, 0);
    WORKS(msgsnd, queue, message, 16, 0);
    GIVES(0, msgrcv, queue, received, 0, 0, 0);
    assert_int_equal(*received, 7);
    GIVES(-E2BIG, msgrcv, queue, ROOM, 5, 0, 0);
    GIVES(16, msgrcv, queue, received, 100, 0, 0);
    assert_int_equal(written_at(received), sizeof message);
    WORKS(msgctl, queue, IPC_STAT, ROOM);
    WORKS(msgctl, queue, IPC_INFO, ROOM);
    WORKS(msgctl, queue, MSG_INFO, ROOM);
    WORKS(msgctl, queue, IPC_RMID);
}

static void message_queues(void **state) {
    AUTO_FREE char *name = alloc_printf("reprise-test-%d", getpid());
    struct mq_attr limits = {.mq_maxmsg = 2, .mq_msgsize = 100};
    int64_t queue = MAY_FAIL(mq_open, name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits);
    if (queue < 0)
        skip();
    WORKS(mq_unlink, name);
    WORKS(mq_timedsend, queue, "hello", 5, 3, NULL);
    WORKS(mq_getsetattr, queue, NULL, ROOM);
    GIVES(5, mq_timedreceive, queue, ROOM, 100, ROOM, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_OF_CALLS(waiting),
        TEST_OF_CALLS(identity_and_limits),
        TEST_OF_CALLS(process_controls),
        TEST_OF_CALLS(keys),
        TEST_OF_CALLS(signals),
        TEST_OF_CALLS(clocks_and_timers),
        TEST_OF_CALLS(only_an_interrupted_sleep_has_a_remainder),
        TEST_OF_CALLS(memory),
        TEST_OF_CALLS(futexes),
        TEST_OF_CALLS(system_v),
        TEST_OF_CALLS(message_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
