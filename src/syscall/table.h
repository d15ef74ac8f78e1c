/* table.h: what reprise knows of each x86-64 system call, as data.
 * Rows are constant and live for ever. They are written in rows_*.c, in the notation of rows.h.
 *
 * No two rows have one number. A call has at most SYSCALL_DEPTH rows and SYSCALL_ARGUMENTS. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/address.h"

struct syscall_call {
    uint64_t number;
    uint64_t arguments[6];
    int64_t result;
};

static inline bool syscall_failed(int64_t result) {
    return result < 0 && result >= -4095;
}

/* What a tracer sees when a signal interrupts a call. The program never does. */
enum {
    SYSCALL_ERESTARTSYS = 512,
    SYSCALL_ERESTARTNOINTR = 513,
    SYSCALL_ERESTARTNOHAND = 514,
    SYSCALL_ERESTART_RESTARTBLOCK = 516,
};

static inline bool syscall_interrupted(int64_t result) {
    return result == -EINTR ||
           (result <= -SYSCALL_ERESTARTSYS && result >= -SYSCALL_ERESTART_RESTARTBLOCK);
}

enum {
    /* The most that the kernel copies as one piece, which it does not count if it faults in it. */
    SYSCALL_LARGEST_PIECE = 512 << 10,
    SYSCALL_SECTOR = 512, /* O_DIRECT takes only multiples of this. */
};

/* A view of the program's memory. `read` returns how many leading bytes it could read. */
struct syscall_memory {
    size_t (*read)(void *context, tracee_address address, void *bytes, size_t size);
    void *context;
};

static inline bool syscall_memory_get(const struct syscall_memory *memory, tracee_address address,
                                      void *bytes, size_t size) {
    return memory->read(memory->context, address, bytes, size) == size;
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
    HOOK_LOCK_ALL,
    HOOK_UNLOCK_ALL,
    HOOK_SHMAT,
    HOOK_SHMDT,
    /* Tasks */
    HOOK_CLONE, /* clone, fork, vfork */
    HOOK_EXEC,  /* execve, execveat */
    HOOK_EXIT,  /* exit, exit_group */
    HOOK_SET_TID_ADDRESS,
    HOOK_ARCH_PRCTL,
    HOOK_PRCTL,
    HOOK_PERSONALITY,
    HOOK_SECCOMP,
    HOOK_LANDLOCK, /* landlock_restrict_self */
    HOOK_LIMIT,    /* getrlimit, setrlimit, prlimit64 */
    HOOK_GET_AFFINITY,
    HOOK_SET_AFFINITY,
    HOOK_GET_CPU,
    HOOK_YIELD,
    HOOK_UNSHARE,
    HOOK_PTRACE,
    HOOK_WAIT, /* wait4, waitid */
    HOOK_KILL,
    HOOK_SIGACTION,
    HOOK_SIGRETURN,
    HOOK_RESTART,
    HOOK_TIMED_WAIT, /* the epoll waits, selects and polls, rt_sigtimedwait, semtimedop */
    /* Descriptors and files */
    HOOK_OPEN, /* open, openat, openat2, creat, open_by_handle_at */
    HOOK_CLOSE,
    HOOK_CLOSE_RANGE,
    HOOK_DUP, /* dup, dup2, dup3 */
    HOOK_FCNTL,
    HOOK_IOCTL,
    HOOK_READ,          /* the read family */
    HOOK_WRITE,         /* the write and send families, and vmsplice */
    HOOK_TRANSFER,      /* sendfile, splice, tee, copy_file_range */
    HOOK_RESIZE,        /* truncate, ftruncate, fallocate */
    HOOK_WRITE_PROCESS, /* process_vm_writev */
    HOOK_MOUNT,         /* mount, fsopen */
    HOOK_FANOTIFY,
    HOOK_PERF_OPEN,
    /* Kernel AIO */
    HOOK_AIO_SETUP,
    HOOK_AIO_DESTROY,
    HOOK_AIO_SUBMIT,
    HOOK_AIO_CANCEL,
    HOOK_AIO_EVENTS, /* io_getevents, io_pgetevents */
    SYSCALL_HOOKS
};

enum syscall_flag {
    /* It can sleep waiting for another task, the outside world or a timer. */
    SYSCALL_BLOCKS = 1,
    /* Argument 0 is a descriptor, and the call cannot block if that is a regular file or folder. */
    SYSCALL_ON_DESCRIPTOR = 2,
    SYSCALL_ROUTINE_REFUSAL = 4, /* Programs expect this refusal, so it needs no warning. */
    SYSCALL_GUESSED = 8,         /* The outputs are an estimate. */
    SYSCALL_RETURNS_ADDRESS = 16,
    /* For engine/call_rules.h, which buffers whatever has no hook and cannot block. */
    SYSCALL_STOPS = 32,     /* Never buffer it: it is slow, or the recorder must see it. */
    SYSCALL_SLEEPS = 64,    /* It is made in order to block. */
    SYSCALL_UNHOOKED = 128, /* The call's hook has nothing to do for this operation. */
    SYSCALL_PUBLIC = 256,   /* It has no hook, and another process can see what it does. */
};

/* How to find an output's size. Each names the members of syscall_output that it uses. */
enum syscall_shape {
    SHAPE_NONE,
    SHAPE_FIXED,    /* `size` bytes. */
    SHAPE_ARRAY,    /* `size` bytes, then as many `unit`s as argument `count` says. */
    SHAPE_BITMAP,   /* As many bits as argument `count` says, in whole words. */
    SHAPE_PAGES,    /* A byte for each page of the length in argument `count`. */
    SHAPE_HEADED,   /* A header of `size` bytes whose `field` counts the `unit`s behind it. */
    SHAPE_INDIRECT, /* A header of `size` bytes whose `field` counts the `unit`s at `pointer`. */
    SHAPE_MEASURED, /* Argument `count` points to a 32-bit number of `unit`s, and gets one back. */
    SHAPE_ADDRESS,  /* The same for a socket address. */
    SHAPE_VECTOR,   /* As many iovecs as argument `count` says. */
    SHAPE_MESSAGE,  /* A msghdr to receive into. */
    SHAPE_MESSAGES, /* As many mmsghdrs to receive into as argument `count` says. */
    SHAPE_REQUEST,  /* Whatever the bits of the ioctl request in argument `count` suggest. */
    SYSCALL_SHAPES
};

enum syscall_trait {
    OUTPUT_ON_SUCCESS = 1,
    OUTPUT_ON_INTERRUPT = 2,
    OUTPUT_ON_ERROR = 4,
    OUTPUT_ALWAYS = OUTPUT_ON_SUCCESS | OUTPUT_ON_INTERRUPT | OUTPUT_ON_ERROR,
    OUTPUT_IF_POSITIVE = 8, /* A result of 0 writes nothing. */
    OUTPUT_BY_RESULT = 16,  /* The result counts the units written. */
    OUTPUT_IS_READ = 32,    /* The kernel reads it too, or may write only some of it. */
    OUTPUT_IN_PLACE = 64,   /* It must stay at its address. */
};

/* Memory that a call may write, through the pointer in `argument`. */
struct syscall_output {
    uint8_t shape, traits, argument, count;
    uint32_t size, unit;
    uint32_t members; /* Of each unit, or of a fixed output: see syscall_keep_others. */
    struct {
        uint8_t offset, width;
    } field;         /* With a width of 0 the count is 1. */
    uint8_t pointer; /* An offset in the header. */
};

/* The only members of a structure that the kernel writes, as a bit for each two bytes. 0 is all. */
#define SYSCALL_MEMBER(type, member)                                                               \
    (((1U << sizeof(((type *)0)->member) / 2) - 1) << offsetof(type, member) / 2)

/* Other threads may store to the rest while a call sleeps. This takes the rest from the program's
 * `current` bytes into the kernel's `copy`. Both start at a unit. */
static inline void syscall_keep_others(uint8_t *copy, const uint8_t *current, size_t size,
                                       uint32_t unit, uint64_t members) {
    for (size_t at = 0, offset = 0; members && at < size;
         at++, offset = offset + 1 < unit ? offset + 1 : 0)
        if (!(members >> offset / 2 & 1))
            copy[at] = current[at];
}

enum { SYSCALL_ARGUMENTS = 6, SYSCALL_OUTPUTS = 4, SYSCALL_DEPTH = 3 };

struct syscall_operations;

/* A call, or one operation of a call that has many. An operation adds its arguments and outputs to
 * those of the rows above it, and replaces their flags. Only a call has a hook. */
struct syscall_row {
    const char *name;
    uint32_t key; /* The call's number or the operation's code. */
    enum syscall_hook hook;
    unsigned flags;
    int refusal; /* An errno to give instead of running it, or 0. */
    const char *reason;
    const struct syscall_operations *operations;
    struct syscall_output outputs[SYSCALL_OUTPUTS];
    uint8_t arguments[SYSCALL_ARGUMENTS]; /* From kinds.h, ended by 0. */
};

struct syscall_rows {
    const struct syscall_row *rows;
    size_t count;
};

struct syscall_operations {
    struct syscall_rows known;
    const struct syscall_row *otherwise; /* For any other code. With NULL the row above stands. */
    unsigned argument;                   /* Its low 32 bits are the code, */
    uint32_t modifiers;                  /* apart from these. */
};

/* Returns NULL for a number that is unknown. */
const struct syscall_row *syscall_row(uint64_t number);

/* The rows that apply to one call with its arguments. */
struct syscall_form {
    const struct syscall_row *rows[SYSCALL_DEPTH]; /* The call's, then its operation's. */
    size_t depth;                                  /* 0 for an unknown number. */
    uint8_t arguments[SYSCALL_ARGUMENTS];
    size_t argument_count;
};

void syscall_form_find(struct syscall_form *form, const struct syscall_call *call);

/* Adds the call's own row to an empty form, or that of one of the last row's operations. */
void syscall_form_add(struct syscall_form *form, const struct syscall_row *row);
