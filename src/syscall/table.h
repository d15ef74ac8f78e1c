/* table.h: what reprise knows of each x86-64 system call, as data. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct syscall_call {
    uint64_t number;
    uint64_t arguments[6];
    int64_t result;
};

static inline bool syscall_failed(int64_t result) {
    return result < 0 && result >= -4095;
}

/* Calls that need code as well as their row. The recorder maps each to its functions. */
enum syscall_hook {
    HOOK_NONE,
    /* Memory */
    HOOK_MMAP,
    HOOK_MUNMAP,
    HOOK_MPROTECT, /* and pkey_mprotect */
    HOOK_MREMAP,
    HOOK_MADVISE,
    HOOK_BRK,
    HOOK_SHMAT,
    HOOK_SHMDT,
    /* Tasks */
    HOOK_CLONE, /* clone, fork, vfork */
    HOOK_EXEC,  /* execve, execveat */
    HOOK_EXIT,  /* exit, exit_group */
    HOOK_SET_TID_ADDRESS,
    HOOK_ARCH_PRCTL,
    HOOK_PRCTL,
    HOOK_SECCOMP,
    HOOK_SET_LIMIT, /* setrlimit, prlimit64 */
    HOOK_GET_AFFINITY,
    HOOK_SET_AFFINITY,
    HOOK_YIELD,
    HOOK_UNSHARE,
    HOOK_PTRACE,
    HOOK_SIGRETURN,
    HOOK_RESTART,
    /* Descriptors and files */
    HOOK_OPEN, /* open, openat, openat2, creat */
    HOOK_CLOSE,
    HOOK_CLOSE_RANGE,
    HOOK_DUP, /* dup, dup2, dup3 */
    HOOK_FCNTL,
    HOOK_WRITE,    /* write, pwrite64, writev, pwritev, pwritev2, sendto, sendmsg, vmsplice */
    HOOK_TRANSFER, /* sendfile, splice, tee, copy_file_range */
    HOOK_RESIZE,   /* truncate, ftruncate, fallocate */
    HOOK_WRITE_PROCESS, /* process_vm_writev */
    SYSCALL_HOOKS
};
