/* thread.h: a recorded thread. It owns its task. */
#pragma once

#include <sched.h>
#include <sys/queue.h>

#include "record/state/call.h"
#include "record/state/process.h"
#include "record/state/tracing.h"

enum thread_state {
    THREAD_READY,
    THREAD_IN_CALL,
    THREAD_STOPPED, /* By job control. */
    THREAD_DYING,
    THREAD_UNRECORDED, /* See life/unrecorded.h. Only its end is to come. */
    THREAD_LEFT_EARLY, /* A leader that has exited alone. Its process's status is yet to come. */
    THREAD_ENDED,      /* Its exit is in the trace, and it waits to be reaped. */
    THREAD_FREE,       /* It runs natively, and is yet to be stopped for attaching. */
};

/* A word that the kernel writes when a thread leaves its address space, by exit or by exec. */
struct parting_write {
    tracee_address address;
    uint32_t value;
};

/* Time that a thread gets to itself in a storm of signals. See signals/muffle.h. */
struct respite {
    unsigned in_a_row; /* Signals that left it no time. */
    uint64_t signals, start_ticks, end_ticks;
    uint64_t ns_in_calls, issued_ns; /* Since `start_ticks`, and when the last of them began. */
    unsigned period;
    bool in_handler;
};

/* See signals/sequences.h. */
enum { GET_RSEQ_CONFIGURATION = 0x420f }; /* The ptrace request that gives the next. */

struct rseq_report {
    uint64_t address;
    uint32_t size, signature, flags, padding;
};

struct rseq_area {
    tracee_address address; /* Or 0. */
    uint32_t size, signature;
    bool is_in_kernel;
};

enum { MOST_LEVELS = 33 };

/* A task's ids, from our pid namespace down to its own. */
struct ids {
    pid_t at[MOST_LEVELS];
    size_t depth;
};

enum queue_rank { RANK_ENDING, RANK_WOKEN, RANK_BUSY, QUEUE_RANKS }; /* See queue.h. */
TAILQ_HEAD(thread_queue, thread);

struct thread {
    struct recorder *recorder;
    struct lane *lane;
    struct process *process;
    struct task *task;
    pid_t id;       /* As in the trace. */
    struct ids ids; /* As identity.c last read them, or zeros. */
    enum thread_state state;
    struct thread_queue *queue; /* Or NULL. */
    TAILQ_ENTRY(thread) in_queue;
    struct call call;
    bool is_tended;
    struct range room;                   /* Scratch memory for a call that it goes away in. */
    struct descriptors *own_descriptors; /* NULL while it uses its process's. */
    struct contender *contender;         /* Under chaos, */
    bool is_held;                        /* which may keep it back. */
    uint64_t logged_ticks;
    struct {
        unsigned watched_runs, preemptions;
    } spinning; /* See scheduling/spinners.h. */
    struct {
        unsigned calls;
        uint64_t since_ns, ticks;
    } chatter;         /* See scheduling/balance.h. */
    bool adrift;       /* It has run since its last event. */
    bool stores_lost;  /* It has run past its last event, and will never come to another. */
    bool signal_waits; /* Without ticks: signals are blocked until its next event. */
    struct respite respite;
    /* What the kernel knows of it but will not tell, and what we only pretend to have set. */
    uint64_t clear_tid_address;
    cpu_set_t affinity;
    struct rseq_area rseq;
    uint64_t next_ignored_traps;   /* If its sigaction works. */
    bool no_new_privs;             /* The kernel's may have been set for our filter. */
    bool is_strict;                /* In strict seccomp mode, of which the kernel knows nothing. */
    struct seccomp_stack *filters; /* Those that the program has installed. */
    struct {
        uint64_t file;
        char *text;
    } edited; /* The file of /proc that it has last read, as hooks/proc_views.h showed it. */
    struct tracing tracing;
    uint64_t sleeps;          /* For attach/bedtime.h. */
    struct syscall_call rest; /* Of a transfer that it is let go in. Its result is the part done. */
    VEC(struct parting_write) parting_writes;
    const struct outline_space *eldest_kin; /* Its family's, when it last ran. */
    uint64_t serial;                        /* Names it in snapshots, from its first on. */
    VEC(uint8_t) vector_state; /* For a snapshot while it is in the kernel, or empty. */
};

/* `parent` is NULL for the first, and `flags` are clone's. The caller gives its task a space. */
struct thread *thread_add(struct recorder *recorder, struct task *task, struct thread *parent,
                          uint64_t flags);

/* Frees it, and its process if it is the last. The task is the caller's. */
void thread_remove(struct thread *thread);

/* The same with its task, which is no longer ours, and is not killed. */
void thread_forget(struct thread *thread);

/* Returns NULL unless `id` is a living thread of the recording. */
struct thread *thread_find(const struct recorder *recorder, pid_t id);

/* Whether it is in a call that the recorder may have to act on before that returns. Only such
 * threads are looked at in every period, and when another ends. Most sleepers are not. */
bool thread_needs_tending(const struct thread *thread);

/* Puts it among the recorder's `tended`, for as long as it needs that. */
void thread_tend(struct thread *thread);
void threads_end_needless_tending(struct recorder *recorder);

/* Whether what the runtime has been told for it is true of all others in its space. */
bool thread_is_like_its_space(const struct thread *thread);

/* For the current thread, when all that it has done is in the trace. */
int thread_wait_to_be_alone(struct thread *thread);

/* Whether it is ready to go to another lane, where its process is about to. */
bool thread_awaits_move(const struct thread *thread);

bool thread_awaits_inherited_lock(const struct thread *thread);

/* Whether it could run, or has an end to be logged. */
bool thread_has_work(const struct thread *thread);

/* Whether it has an end to be logged. */
bool thread_is_ending(const struct thread *thread);

/* Call it when it gains or loses a tracer, which is to see every call. */
void thread_choose_stopping_calls(struct thread *thread);

/* Stops those of the space's threads that are away, ahead of a change that their way back would
 * not survive, and takes back the room of the rest. */
int thread_recall_siblings(struct thread *thread);

/* Keeps one that is ending from being run again. */
void thread_doom(struct thread *thread);

/* Call it while an ending thread still has its memory, if it can be. A second call does nothing. */
void thread_release_others(struct thread *thread);

/* Its address space as the trace has it, or NULL if no trace is being written. */
const struct outline_space *thread_traced_space(const struct thread *thread);

struct descriptors *thread_descriptors(const struct thread *thread);

/* Gives it a copy of its table. After an exec that becomes its process's. */
void thread_unshare_descriptors(struct thread *thread, bool has_execed);

/* The text of its status in /proc, for the caller to free, or NULL. */
char *thread_read_status(const struct thread *thread);

/* Whether it is effective, in the thread's own user namespace. */
bool thread_has_capability(const struct thread *thread, int capability);

/* How many seccomp filters it would have without reprise, by the text of its status. */
uint64_t thread_count_filters(const struct thread *thread, const char *status);
