/* tracing.h: what a thread has to do with the program's own use of ptrace.
 *
 * The kernel knows only reprise as a tracer. A stop for the program's tracer is a halt here: the
 * thread has no work until the tracer lets it go. A halted thread is never adrift. */
#pragma once

#include <sys/user.h>

#include "engine/traps.h"
#include "tracee/task.h"

enum halt {
    HALT_NONE,
    HALT_SIGNAL,
    HALT_GROUP,
    HALT_CALL_ENTRY,
    HALT_SECCOMP,
    HALT_CALL_EXIT,
    HALT_EVENT,
    HALT_EXIT,
};

/* The stops that a thread is to make before it runs on, in this order. */
enum due_stop {
    DUE_SECCOMP = 1,
    DUE_EXEC = 2,
    DUE_VFORK_DONE = 4,
    DUE_CALL_EXIT = 8,
    DUE_HANDLER = 16, /* It has entered one, which ends a step. */
    DUE_INTERRUPT = 32,
    DUE_CONTINUED = 64,
    DUE_DEBUG_TRAP = 128,
    DUE_EXEC_SIGTRAP = 256,
    DUE_SIGSTOP = 512,
};

/* A request that no kernel has. Inside a recording ptrace returns it. */
enum { RECORDER_PROBE = 0x52455052 };

/* What a wait reports. */
struct child_news {
    pid_t id, group; /* As the waiter knows them. */
    pid_t real_id;
    uid_t user;
    int code, status; /* As in a siginfo. */
};

enum { DEBUG_STATUS = 6, DEBUG_CONTROL = 7, DEBUG_REGISTERS };

struct tracing {
    /* As a tracer. */
    VEC(struct thread *) tracees;
    VEC(struct child_news) deaths; /* That it has not waited for. */

    /* As a tracee. */
    struct thread *tracer;  /* Or NULL. */
    struct child_news news; /* Its status is 0 unless there is a stop to wait for. */
    bool is_seized, is_listening;
    bool has_left_group_stop; /* Its tracer has let it run, while its process is stopped. */
    bool parent_reaps;        /* The kernel will tell the tracer of its death. */
    bool has_shown_exit;
    unsigned options, due;
    int pace;                    /* The request that last let it go. */
    int64_t call_number;         /* For orig_rax: the call that it has not run since, or -1. */
    pid_t own_id, sender_id;     /* It and its tracer, in its own pid namespace. */
    pid_t last_child, former_id; /* For the messages of events. */
    size_t tracer_depth;         /* In pid namespaces. */

    /* Its last stop, until its next turn. */
    enum halt halt;
    bool is_halted;
    bool is_legacy_call, skips_call;
    int signal; /* To go on with. */
    siginfo_t info;
    uint64_t message;
    struct user_regs_struct registers, halted_registers; /* As the tracer has set and found them. */
    VEC(uint8_t) vector_state;                           /* Empty unless it has set that. */

    /* These outlast a tracer. */
    uint64_t debug_registers[DEBUG_REGISTERS];
    struct traps traps;       /* What those ask for. */
    bool passes_breakpoint;   /* The resume flag. */
    bool has_trap_flag;       /* The program's own, which the engine never gets. */
    int trap_code, stop_code; /* The si_code for DUE_DEBUG_TRAP, and for DUE_SIGSTOP. */
};
