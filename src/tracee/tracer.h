/* tracer.h: the set of traced tasks. It owns them, and is the one place that waits for them.
 * A periodic timer cuts every wait short, so that the owner can look at the clock.
 *
 * 1. A task stays TASK_RUNNING from its resumption until the tracer takes its next report.
 * 2. A space lives while a task or another user counts itself in `users`.
 * 3. Only a live task enters a call for the supervisor, and only a replayed one is forked by it.
 * 4. Each thread that traces has a tracer of its own. These siblings work under one common lock. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "tracee/leads.h"
#include "tracee/task.h"

enum { TRACER_PERIOD_MS = 5, TRACER_PERIOD_MASK = 0x3fffffff };
enum { TRACER_MANY_TASKS = 128 }; /* From here on a wait is slow without leads.h. */

/* For the gate. */
#define TRACER_OPTIONS                                                                             \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK)

struct tracer {
    struct map tasks; /* By thread id, until they are dead. */
    bool is_live;     /* Calls and signals are real. In replay no task has a handler or a mask. */
    /* Tasks can run freely and still stop at STUB_LEAVE, and a branch in a stub is no tick. */
    bool batches;
    bool uses_beacon;         /* For that, in place of a seccomp filter: see beacon.h. */
    bool has_foreign_filters; /* A task has come with one that lets through only what it must. */
    /* Called once a period while the program's code runs: should it be stopped? */
    bool (*should_interrupt)(void *context);
    void *context;
    void (*note_report)(struct task *task); /* Or NULL. The task may have no owner yet. */
    uint64_t reports;                       /* How many have been taken. */
    unsigned watchdog_periods;              /* If not 0, code is also stopped this often. */
    unsigned period_seen;
    struct tracer *sibling; /* The next in a ring, or NULL. */
    pthread_t thread;
    timer_t timer;
    bool has_timer, is_nudged;
    struct leads leads;     /* Once there have been many tasks. */
    uint64_t next_sweep_ns; /* Until then, a poll among many follows only the leads. */
    bool may_use_leads;     /* The owner can do without SIGCHLD, and with a late report. */
    /* The ends of a socket that takes descriptors to sandboxed tasks, if `local` is not 0. */
    struct {
        int local, remote;
    } courier;
};

/* Starts the timer, and binds the caller to `cpu`: a stop costs five times as much across CPUs.
 * Children made afterwards inherit what it changes. */
int tracer_start(struct tracer *tracer, unsigned cpu);

/* For a tracer whose `thread` has been started, with SIGALRM open. That calls the second. */
void tracer_add_sibling(struct tracer *first, struct tracer *tracer);
int tracer_start_timer(struct tracer *tracer);

/* Kills and frees every task that is left, and stops the timer. */
void tracer_finish(struct tracer *tracer);

/* For whoever replaces the handler of SIGALRM to call. Returns whether the signal was ours. */
bool tracer_take_alarm(const siginfo_t *info);

/* From another thread: cuts its wait short, and has it ask whether to interrupt. */
void tracer_nudge(struct tracer *tracer);

/* What its tasks are traced with. */
uintptr_t tracer_options(const struct tracer *tracer);

/* A living task of its own or of a sibling's, or NULL. */
struct task *tracer_find(const struct tracer *tracer, pid_t tid);

/* For transfer.h. */
void tracer_give(struct task *task, struct tracer *to);

int tracer_bind(const struct task *task, unsigned cpu);

/* How many periods have passed, within the mask. */
unsigned tracer_periods(void);

static inline unsigned tracer_periods_since(unsigned start) {
    return (tracer_periods() - start) & TRACER_PERIOD_MASK;
}

bool tracer_wants_interrupt(struct tracer *tracer);

/* Takes charge of the child of a gate, before its release. */
struct task *tracer_adopt(struct tracer *tracer, pid_t pid);

/* Brings that child from its exec stop to the end of the call, and binds it to `cpu`. */
int tracer_finish_launch(struct task *task, unsigned cpu);

/* Waits for the first stop of the child that `parent`, in TASK_SPAWNED, has made. While
 * recording, the parent may also have been killed since it made one. */
int tracer_await_child(struct task *parent, struct task **child);

/* Call it before the task's exec, and with a `leader_tid` of 0 if that fails. */
void tracer_expect_exec(struct task *task, pid_t leader_tid);

/* Whether the task's id is no longer that of a tracee, although no end was reported for it. */
bool tracer_has_lost(const struct task *task);

/* Takes such a task to have ended with that wait status. */
void tracer_give_up(struct task *task, int status);

/* Waits for one report from `task`, or from any if NULL, or for the timer. */
int tracer_wait(struct tracer *tracer, struct task *task);

/* The same, but siblings can work meanwhile. */
int tracer_wait_aside(struct tracer *tracer, struct task *task);

/* The same for any, where this one is running the program's code. Among many that is quicker. */
int tracer_wait_beside(struct task *busy);

/* Takes the reports that are ready. Among many tasks, a few may be left for a later poll. */
int tracer_poll(struct tracer *tracer);
void tracer_poll_task(struct task *task);

/* Frees the task, after killing and reaping its process if it is not dead. */
void tracer_remove(struct task *task);
