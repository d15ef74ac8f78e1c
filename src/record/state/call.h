/* call.h: the system call that a thread is in, or was last in.
 *
 *  BUFFERED <-> OVER -> ENTERED ---------> IN_KERNEL --------> RETURNED -----> OVER
 *                        ^   |    issued    |     ^  more to    |  ^  |
 *                        |   |              v     '--transfer---'  |  |<-> FETCHING
 *                        |   |           SPAWNED ------------------|  |
 *                        |   '--skipped, or made by the engine-----'  | by a signal
 *                        |                                            v
 *                        '--------- RESTARTING <-------------> INTERRUPTED --> OVER
 *                                       no handler ran, or one is about to
 *
 * A call that sleeps in the engine goes from OVER to AWAY, and then back, or on from there.
 *
 * A handler's entry, a buffered event and the thread's end also lead to OVER. The program's
 * tracer can set a thread from there to INTERRUPTED.
 *
 * A call is one event if no other thread runs before it is over. Otherwise its entry is logged
 * first, and its return is an event of its own. */
#pragma once

#include "syscall/plan.h"
#include "tracee/descriptors.h"
#include "tracee/space.h"

enum call_phase {
    CALL_OVER,
    CALL_BUFFERED, /* The engine has made it, and more since. Its hook must not look at the task. */
    CALL_AWAY,     /* The engine has it: see calls/away.h. */
    CALL_ENTERED,  /* Its hook may still change what the kernel gets. */
    CALL_IN_KERNEL,
    CALL_SPAWNED,     /* Still there, and its child is in the trace. */
    CALL_RETURNED,    /* `made.result` is set. */
    CALL_FETCHING,    /* It waits for a copy of what it has mapped: see files/served.h. */
    CALL_INTERRUPTED, /* It is in the trace, and returned for a signal that is yet to be seen. */
    CALL_RESTARTING,  /* The thread has been set back to make it again. */
    CALL_PHASES
};

/* What the kernel gets. */
enum call_course {
    COURSE_ISSUED,
    COURSE_SKIPPED,   /* Nothing. */
    COURSE_POSTPONED, /* A wait, after which the program makes its call again. */
};

struct call {
    enum call_phase phase;
    enum call_course course;
    struct syscall_call made;   /* As the program made it. */
    struct syscall_call issued; /* As the kernel gets it. */
    struct syscall_plan plan;
    uint64_t shown_number; /* For the trace: restart_syscall's, while that resumes `made`. */
    uint32_t verdict;      /* Of the thread's seccomp filters. */
    bool may_block;
    bool has_passed_filter; /* The tracer that the filter asked for has seen it. */
    bool is_judged;         /* Natively it would be past the filters, and never made again. */
    bool exclusive;         /* No other thread may run until it returns. */
    bool names_no_file;     /* It would change one, but we found none at its entry. */
    bool is_aside; /* It may take long, and other lanes go on meanwhile. Its entry is logged. */
    bool woken;    /* By us, or by a SIGCONT. */
    uint64_t guardings;        /* Its space's, when it went into the kernel. */
    bool was_stopped;          /* By job control, which interrupts it natively too. */
    unsigned needless_signals; /* Its process's count, when it was issued. */

    /* Monotonic times. */
    uint64_t entered_ns, returned_ns;
    uint64_t wait_start_ns; /* When it was first made, if a needless waking has restarted it. */
    uint64_t deadline_ns;   /* When to wake it, since the kernel has started its timeout anew. */

    uint64_t restart_pc, restart_ticks;      /* For CALL_RESTARTING. */
    uint64_t mapped_object;                  /* By a buffered mmap. */
    int stream;                              /* That it writes to, or waits for. Or 0. */
    bool can_give_way, gives_way, has_tried; /* See files/streams.h. */
    uint64_t logged_output;                  /* How many of its bytes the trace has already. */
    uint64_t muffled, own_mask; /* The signals that muffle.h has blocked, and the program's. */
    uint64_t hushed;            /* Ignored signals that it is to block too: see ignored.h. */
    int64_t transferred;        /* Of `whole`, while remainder.h has pieces issued for it. */
    struct syscall_call whole;
    uint64_t piece_size;
    struct fetch *fetch;     /* For served.h, or NULL. */
    struct range scratch;    /* Lent to a hook. */
    struct range relocation; /* Where its buffers are, if they have been moved. */
    int kept_fd; /* A descriptor of ours that a hook keeps until the call returns, or -1. */
};

struct thread;

/* The only way to change the phase. */
void call_set_phase(struct thread *thread, enum call_phase phase);

/* For a call that has been entered. The second has the kernel make the call `wait` instead. */
int call_skip(struct thread *thread, int64_t result);
int call_postpone(struct thread *thread, struct syscall_call wait);

/* For one that has returned: replaces the kernel's result. */
int call_return(struct thread *thread, int64_t result);
bool call_failed(const struct thread *thread);

/* Interrupts one that is in the kernel, in a way that the program will not notice. */
void call_wake(struct thread *thread);

/* Whether something may have woken it that natively it would not have noticed. */
bool call_was_disturbed(const struct thread *thread);
void call_forget_disturbance(struct thread *thread);

/* Whether the thread is in a call with that hook. */
bool call_is(const struct thread *thread, enum syscall_hook hook);

/* Whether another thread could watch the kernel fill the call's buffers where they are. */
bool call_is_watched(const struct thread *thread);

/* Whether the thread may sleep in the call while another runs whose snapshots include it. */
bool call_may_be_in_snapshot(const struct thread *thread);

/* Reads an input of the call. Unlike our other reads, it fails where the kernel's would. */
bool call_read(const struct thread *thread, tracee_address address, void *bytes, size_t size);

struct syscall_memory call_memory(const struct thread *thread);
struct descriptor call_descriptor(struct thread *thread, uint64_t fd);
