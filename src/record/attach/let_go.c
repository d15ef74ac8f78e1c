#include "record/attach/let_go.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/shortcut.h"
#include "record/aio/contexts.h"
#include "record/attach/restore.h"
#include "record/attach/sleepers.h"
#include "record/calls/away.h"
#include "record/events/draft.h"
#include "record/life/exits.h"
#include "record/scheduling/traced.h"
#include "record/scheduling/waits.h"
#include "record/signals/delivery.h"
#include "record/tracing/relation.h"

/* Those that have stopped wait no longer than this for one that is in an uninterruptible call. */
enum { PATIENCE_NS = 200000000 };

static bool is_settled(const struct thread *thread) {
    const struct task *task = thread->task;
    return task->stop != TASK_RUNNING && !task_is_ending(task) && !task->is_away &&
           (thread->state == THREAD_READY || thread->state == THREAD_UNRECORDED);
}

/* The kernel lets go of such a task by itself, when reprise exits. */
static bool is_out_of_reach(const struct thread *thread) {
    return thread->state == THREAD_FREE || thread->state == THREAD_LEFT_EARLY;
}

/* Takes one step towards a stop, and waits for nothing that may take long. */
static int settle(struct thread *thread) {
    struct task *task = thread->task;
    if (task_is_ending(task))
        return waits_for_end(thread);
    if (thread->state == THREAD_UNRECORDED || thread->state == THREAD_STOPPED) {
        task->attend = NULL;
        if (task->stop == TASK_RUNNING)
            return task_ptrace(task, PTRACE_INTERRUPT, 0, NULL);
        thread->state = thread->state == THREAD_STOPPED ? THREAD_READY : thread->state;
        return 0;
    }
    if (thread->state >= THREAD_DYING)
        return 0;
    if (task->is_away && task->stop == TASK_RUNNING)
        return task_ptrace(task, PTRACE_INTERRUPT, 0, NULL);
    if (task->is_away) {
        struct stop stop;
        TRY(away_claim(thread, &stop));
        if (stop.kind == STOP_SIGNAL)
            TRY(signals_record(thread, &stop));
    }
    if (thread->tracing.halt)
        TRY(traced_go_on(thread));
    while (thread->state == THREAD_IN_CALL && !task_is_ending(task)) {
        bool must_wait = task->stop == TASK_RUNNING || thread->call.phase == CALL_FETCHING;
        TRY(sleepers_wake(thread));
        if (must_wait)
            break;
    }
    if (!is_settled(thread) || !aio_is_pending(thread))
        return 0;
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
    return aio_follow(thread);
}

static void warn(const struct thread *thread, int status) {
    if (status < 0 && status != -ESRCH)
        log_message("warning: thread %d may not go on as it should: %s", thread->id,
                    error_message());
}

/* Returns whether all have settled. */
static bool settle_all(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    bool have_all = true;
    for (size_t i = recorder->threads.count; i > 0; i = MIN(i - 1, recorder->threads.count)) {
        struct thread *thread = recorder->threads.items[i - 1];
        if (thread->lane != lane)
            continue;
        lane->current = thread;
        if (is_out_of_reach(thread)) {
            thread_forget(thread);
            continue;
        }
        bool ends = task_is_ending(thread->task);
        int status = settle(thread);
        if (status == -ESRCH && !ends) {
            exit_note_killed(thread);
        } else if (status < 0 && ends) {
            thread_forget(thread);
        } else if (status < 0) {
            warn(thread, status);
            thread->state = THREAD_READY;
        }
        recorder->draft.thread = NULL;
        /* The parent of a vfork comes back only once its child has been let go. */
        have_all &= !ends && !aio_is_pending(thread) &&
                    (is_settled(thread) || thread->call.phase == CALL_SPAWNED);
    }
    return have_all;
}

/* The kernel looks at an interrupted call only on its way out of such a stop. */
static int trap(struct task *task, bool passes_signals) {
    do {
        bool has_signal = passes_signals && task->stop == TASK_SIGNALLED;
        TRY(task_ptrace(task, PTRACE_INTERRUPT, 0, NULL));
        TRY(task_resume(task, RUN_FREELY, has_signal ? WSTOPSIG(task->status) : 0));
        TRY(task_wait(task));
    } while (task->stop != TASK_TRAPPED);
    return 0;
}

struct departure {
    struct thread *thread;
    int64_t call; /* For the kernel to restart, or -1. */
};

static int detach(struct departure departure) {
    struct task *task = departure.thread->task;
    bool is_recorded = departure.thread->state != THREAD_UNRECORDED;
    if (task->stop != TASK_TRAPPED)
        TRY(trap(task, !is_recorded));
    if (is_recorded)
        TRY(task_load_registers(task, &task->registers, departure.call));
    return task_ptrace(task, PTRACE_DETACH, 0, NULL);
}

/* Nobody runs until all is undone, so nobody can map anything where reprise's memory is. */
static void release_settled(struct lane *lane) {
    VEC(struct departure) departures = {0};
    struct map prepared = {0}; /* How many threads of each space. */
    vec_each (each, &lane->recorder->threads) {
        struct thread *thread = *each;
        struct space *space = thread->task->space;
        struct departure departure = {thread, -1};
        if (thread->lane != lane || !is_settled(thread))
            continue;
        uint64_t count = map_get(&prepared, (uintptr_t)space) + 1;
        map_put(&prepared, (uintptr_t)space, count);
        if (thread->state != THREAD_UNRECORDED) {
            warn(thread, sleepers_hand_over(thread, &departure.call));
            warn(thread, restore_thread(thread, count == 1, count == space->users));
        }
        vec_push(&departures, departure);
    }
    vec_each (departure, &departures) {
        warn(departure->thread, detach(*departure));
        thread_forget(departure->thread);
    }
    vec_free(&departures);
    map_free(&prepared);
}

static size_t count_threads(const struct lane *lane) {
    size_t count = 0;
    vec_each (thread, &lane->recorder->threads)
        count += (*thread)->lane == lane;
    return count;
}

static void close_the_books(struct recorder *recorder) {
    recorder->parting.writer = recorder->writer;
    recorder->parting.cut_short_by = recorder->cut_short_by;
    recorder->writer = NULL;
    recorder->draft.thread = NULL;
    recorder->is_leaving = recorder->defers_failures = true;
    vec_each (thread, &recorder->threads)
        relation_release_tracees(*thread);
}

static void reopen_the_books(struct recorder *recorder) {
    if (recorder->cut_short_by != recorder->parting.cut_short_by)
        free(recorder->cut_short_by);
    recorder->cut_short_by = recorder->parting.cut_short_by;
    recorder->writer = recorder->parting.writer;
}

void let_go(struct lane *lane) {
    AUTO_KEEP_ERROR;
    struct recorder *recorder = lane->recorder;
    if (recorder->parting.lanes++ == 0)
        close_the_books(recorder);
    shortcut_hold_back(lane->engine, NULL);
    uint64_t start_ns = clock_now_ns();
    for (size_t count; (count = count_threads(lane)) > 0;) {
        waits_do_chores(lane);
        tracer_poll(&lane->tracer);
        uint64_t reports = lane->tracer.reports;
        if (settle_all(lane) || clock_now_ns() - start_ns > PATIENCE_NS)
            release_settled(lane);
        lane->current = NULL;
        lane_rest(lane);
        if (count == count_threads(lane) && reports == lane->tracer.reports)
            tracer_wait_aside(&lane->tracer, NULL);
    }
    if (--recorder->parting.lanes == 0)
        reopen_the_books(recorder);
}
