/* Processes and threads: their lives, identities, limits and scheduling. */
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/resource.h>

#include "syscall/rows.h"

static const struct syscall_row seccomp_rows[] = {
    OP(SECCOMP_SET_MODE_STRICT, {HEX, POINTER}),
    OP(SECCOMP_SET_MODE_FILTER, {HEX, POINTER}),
    OP(SECCOMP_GET_ACTION_AVAIL, {HEX, POINTER}),
    OP(SECCOMP_GET_NOTIF_SIZES, {HEX, POINTER}, WRITES(OUT(2, struct seccomp_notif_sizes))),
};

static const struct syscall_operations seccomp_operations = {
    .known = ROWS(seccomp_rows), .argument = 0, OTHERS_GET(EINVAL)};

#define INFO(member) SYSCALL_MEMBER(siginfo_t, member)
#define CHILD_INFO(index)                                                                          \
    OUTPUT(SHAPE_FIXED, index, UPDATED_ALWAYS, .size = sizeof(siginfo_t),                          \
           .members = INFO(si_signo) | INFO(si_errno) | INFO(si_code) | INFO(si_pid) |             \
                      INFO(si_uid) | INFO(si_status))
#define IF_REAPED(index, type) OBJECT(index, type, OUTPUT_ON_SUCCESS | OUTPUT_IF_POSITIVE)
#define THREE_IDS OUT(0, uint32_t), OUT(1, uint32_t), OUT(2, uint32_t)
/* A call that rejects a structure's version or size puts the right one in its first word. */
#define CORRECTED(index) OBJECT(index, uint32_t, UPDATED_ALWAYS)

static const struct syscall_row rows[] = {
    CALL(clone, {CLONE_FLAGS, POINTER, POINTER, POINTER, POINTER}, .hook = HOOK_CLONE),
    CALL(fork, {NO_ARGUMENTS}, .hook = HOOK_CLONE),
    CALL(vfork, {NO_ARGUMENTS}, .hook = HOOK_CLONE),
    CALL(execve, {STRING, POINTER, POINTER}, .hook = HOOK_EXEC),
    CALL(execveat, {DIRECTORY, STRING, POINTER, POINTER, AT_FLAGS}, .hook = HOOK_EXEC),
    CALL(exit, {INT}, .hook = HOOK_EXIT),
    CALL(exit_group, {INT}, .hook = HOOK_EXIT),
    CALL(set_tid_address, {POINTER}, .hook = HOOK_SET_TID_ADDRESS),
    CALL(wait4, {INT, STATUS_OUT, WAIT_FLAGS, POINTER}, BLOCKS, .hook = HOOK_WAIT,
         WRITES(IF_REAPED(1, int), IF_REAPED(3, struct rusage))),
    /* Some members of the siginfo are set whatever happens, and 0 does not mean a child. */
    CALL(waitid, {INT, INT, POINTER, WAIT_FLAGS, POINTER}, BLOCKS, .hook = HOOK_WAIT,
         WRITES(CHILD_INFO(2), IN_OUT(4, struct rusage))),
    CALL(pidfd_open, {INT, FD_FLAGS}),
    CALL(pidfd_getfd, {FD, INT, HEX}, STOPS),
    CALL(kcmp, {INT, INT, INT, HEX, HEX}),
    CALL(ptrace, {INT, INT, POINTER, POINTER}, .hook = HOOK_PTRACE),

    CALL(prctl, {OPERATION}, .hook = HOOK_PRCTL, .operations = &syscall_prctl_operations),
    CALL(arch_prctl, {OPERATION, POINTER}, .hook = HOOK_ARCH_PRCTL,
         .operations = &syscall_arch_prctl_operations),
    CALL(seccomp, {OPERATION}, .hook = HOOK_SECCOMP, .operations = &seccomp_operations),
    CALL(personality, {HEX}, .hook = HOOK_PERSONALITY),
    CALL(unshare, {CLONE_FLAGS}, .hook = HOOK_UNSHARE),
    CALL(setns, {FD, CLONE_FLAGS}, STOPS),

    CALL(getpid, {NO_ARGUMENTS}),
    CALL(getppid, {NO_ARGUMENTS}),
    CALL(gettid, {NO_ARGUMENTS}),
    CALL(getpgrp, {NO_ARGUMENTS}),
    CALL(getpgid, {INT}),
    CALL(setpgid, {INT, INT}, STOPS),
    CALL(getsid, {INT}),
    CALL(setsid, {NO_ARGUMENTS}, STOPS),
    CALL(getuid, {NO_ARGUMENTS}),
    CALL(geteuid, {NO_ARGUMENTS}),
    CALL(getgid, {NO_ARGUMENTS}),
    CALL(getegid, {NO_ARGUMENTS}),
    CALL(getresuid, {POINTER, POINTER, POINTER}, WRITES(THREE_IDS)),
    CALL(getresgid, {POINTER, POINTER, POINTER}, WRITES(THREE_IDS)),
    CALL(getgroups, {INT, POINTER}, WRITES(ARRAY(1, 0, gid_t, FILLED))),
    CALL(setuid, {INT}, STOPS),
    CALL(setgid, {INT}, STOPS),
    CALL(setreuid, {INT, INT}, STOPS),
    CALL(setregid, {INT, INT}, STOPS),
    CALL(setresuid, {INT, INT, INT}, STOPS),
    CALL(setresgid, {INT, INT, INT}, STOPS),
    CALL(setfsuid, {INT}, STOPS),
    CALL(setfsgid, {INT}, STOPS),
    CALL(setgroups, {INT, POINTER}, STOPS),
    CALL(capget, {POINTER, POINTER},
         WRITES(CORRECTED(0), IN_OUT(1, struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]))),
    CALL(capset, {POINTER, POINTER}, STOPS, WRITES(CORRECTED(0))),

    CALL(getrlimit, {RESOURCE, POINTER}, .hook = HOOK_LIMIT, WRITES(OUT(1, struct rlimit))),
    CALL(setrlimit, {RESOURCE, POINTER}, .hook = HOOK_LIMIT),
    CALL(prlimit64, {INT, RESOURCE, POINTER, POINTER}, .hook = HOOK_LIMIT,
         WRITES(OUT(3, struct rlimit))),
    CALL(getrusage, {INT, POINTER}, WRITES(OUT(1, struct rusage))),

    CALL(sched_yield, {NO_ARGUMENTS}, .hook = HOOK_YIELD),
    CALL(sched_getaffinity, {INT, UINT, POINTER}, .hook = HOOK_GET_AFFINITY, WRITES(BYTES(2, 1))),
    CALL(sched_setaffinity, {INT, UINT, POINTER}, .hook = HOOK_SET_AFFINITY),
    CALL(getcpu, {POINTER, POINTER}, .hook = HOOK_GET_CPU,
         WRITES(OUT(0, unsigned), OUT(1, unsigned))),
    CALL(sched_getparam, {INT, POINTER}, WRITES(OUT(1, int))),
    CALL(sched_setparam, {INT, POINTER}, STOPS),
    CALL(sched_getscheduler, {INT}),
    CALL(sched_setscheduler, {INT, INT, POINTER}, STOPS),
    CALL(sched_getattr, {INT, POINTER, UINT, HEX}, WRITES(ARRAY(1, 2, char, UPDATED))),
    CALL(sched_setattr, {INT, POINTER, HEX}, STOPS, WRITES(CORRECTED(1))),
    CALL(sched_get_priority_max, {INT}),
    CALL(sched_get_priority_min, {INT}),
    CALL(sched_rr_get_interval, {INT, TIME_OUT}, WRITES(OUT(1, struct timespec))),
    CALL(getpriority, {INT, INT}),
    CALL(setpriority, {INT, INT, INT}),
    CALL(ioprio_get, {INT, INT}),
    CALL(ioprio_set, {INT, INT, HEX}),
};

const struct syscall_rows syscall_task_rows = ROWS(rows);
