/* task.h: one traced thread, and the kinds of ptrace stop.
 *
 * While a task is stopped, `registers` and `ticks` are the program's own. What the kernel holds
 * for it may be anything (a code-cache address, an injected call), and is loaded anew on each run.
 * SIGKILL can take a task out of any stop, so every call here may return -ESRCH. The task then
 * comes to its exit stop, unless the kill fell just ahead of a resumption. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/types.h>

#include "tracee/debug_registers.h"
#include "tracee/layout.h"
#include "tracee/registers.h"

enum task_stop {
    TASK_RUNNING,
    TASK_CALL_ENTRY,   /* The kernel is about to run a system call. */
    TASK_CALL_SKIPPED, /* The same, but it will not run it. */
    TASK_CALL_EXIT,
    TASK_SIGNALLED, /* Resuming can deliver a signal. */
    TASK_TRAPPED,   /* A first stop, an interrupt, a group-stop or its end, a handler's entry. */
    TASK_SPAWNED,   /* Inside a clone that has made its child. */
    TASK_EXECED,    /* Inside an exec that has replaced the image. */
    TASK_EXITING,   /* It still has its memory. */
    TASK_DEAD,
};

enum task_run_mode {
    RUN_TO_CALL = PTRACE_SYSCALL,
    RUN_SKIPPING_CALL = PTRACE_SYSEMU,
    RUN_ONE_INSTRUCTION = PTRACE_SYSEMU_SINGLESTEP,
    RUN_FREELY = PTRACE_CONT,
    RUN_UNTRACED = PTRACE_DETACH,
};

/* A bit for each system call number. */
struct call_set {
    uint8_t bits[64];
};

struct task {
    struct tracer *tracer;
    struct space *space;
    pid_t tid;
    struct tracefmt_registers registers;
    uint64_t ticks;

    enum task_stop stop;
    enum task_stop next_call_stop; /* Entry and exit stops look alike, so this follows them. */
    int status;                    /* As waitpid gave it. */
    uint64_t reported_ns;          /* When it did, by the monotonic clock. */
    bool group_stopped;            /* Its process is in a job-control stop. */
    int stop_signal;               /* That began the last such stop. */
    unsigned traps;                /* How often it has been TASK_TRAPPED. */
    enum task_run_mode mode;       /* Of its last resumption. */
    enum { BEACON_DARK, BEACON_OWED, BEACON_SEEN } beacon; /* See beacon.h. */
    bool has_left;                                         /* It is past its exit stop. */
    bool moved;        /* The last task_run reached user mode. */
    pid_t exec_tid;    /* Its leader's id, while it is in an exec that will take that. */
    bool is_contested; /* Another thread's `exec_tid` has named it. */
    struct user_regs_struct kernel; /* As of the last task_run or task_fetch_registers. */
    siginfo_t signal;               /* After a task_run that ended in TASK_SIGNALLED. */
    uint64_t shielded, swallowed;   /* See shield.h. */
    siginfo_t swallowed_info[7];
    struct watchpoint watched[DEBUG_SLOTS];

    /* If not NULL, it is called at each stop as soon as that is reported, and resumes the task. */
    void (*attend)(struct task *task);
    void *engine_state;
    bool rdtsc_is_free; /* For the engine: it has stopped trapping that, ahead of an exec. */
    const struct call_set *stopping_calls; /* For the engine: never buffer these. Or NULL. */
    bool next_call_stops;                  /* For the engine: do not buffer it. */
    bool mask_may_be_ours;                 /* For the engine: nor any that meets the signal mask. */
    uint16_t seat;                         /* For the engine: see engine/baton.h. Or 0. */
    bool is_away;
    void *owner; /* The recorder's or the replayer's own record. */
};

static inline bool task_is_ending(const struct task *task) {
    return task->stop == TASK_EXITING || task->stop == TASK_DEAD;
}

/* Where a place of the low range is in the task. */
tracee_address task_low(const struct task *task, struct low_address address);

/* ptrace, from whichever thread. */
long task_request(const struct task *task, int request, uint64_t address, void *data);

/* The same, with its failure described. */
int task_ptrace(const struct task *task, int request, uint64_t address, void *data);

int task_fetch_registers(struct task *task);

/* Gives the kernel `registers`. `call` is the system call that it should take the task to be in,
 * or -1. */
int task_load_registers(struct task *task, const struct tracefmt_registers *registers,
                        int64_t call);

/* Resumes from the state that the kernel holds, and does not wait. */
int task_resume(struct task *task, enum task_run_mode mode, int signal);

/* The same for a long run, on the tracer's own thread. Its siblings can work meanwhile. */
int task_resume_aside(struct task *task, enum task_run_mode mode);

/* The only way on from TASK_EXITING. */
void task_let_exit(struct task *task);

/* Waits for the task's next stop. */
int task_wait(struct task *task);

/* After an -ESRCH: waits for TASK_EXITING, and fetches the registers. Fails if it is past that. */
int task_await_exit_stop(struct task *task);

/* Ends a system call that the task has entered, without running it. */
int task_cancel_call(struct task *task);

/* Runs the task from `registers` to its next stop, dropping any signal that it is stopped for. If
 * `interruptible`, the tracer's timer may stop it (TASK_TRAPPED), and its siblings can work
 * meanwhile. */
int task_run(struct task *task, const struct tracefmt_registers *registers, enum task_run_mode mode,
             bool interruptible);

/* The two halves of task_run, for a caller that waits for more than this task in between. */
int task_set_going(struct task *task, const struct tracefmt_registers *registers,
                   enum task_run_mode mode, bool steps_aside);
int task_finish_run(struct task *task, enum task_run_mode mode, bool interruptible,
                    bool was_interrupted);

/* Stops a task that is away. In replay every call here does that first, and ends its absence. */
int task_recall(struct task *task);

/* Whether the CPU raised this signal for an instruction, rather than someone sending it. */
bool signal_is_fault(const siginfo_t *info);

/* Whether such a signal is queued for the thread itself. */
bool task_has_pending(const struct task *task, bool (*matches)(const siginfo_t *));

/* The x87, SSE and AVX state, as an XSAVE area in standard form. `size` goes in as the room. */
int task_get_vector_state(const struct task *task, void *area, size_t *size);
int task_set_vector_state(const struct task *task, const void *area, size_t size);
enum { VECTOR_STATE_ROOM = 16384 };
