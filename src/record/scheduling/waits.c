#include "record/scheduling/waits.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/error.h"
#include "record/calls/calls.h"
#include "record/events/indexer.h"
#include "record/events/observer.h"
#include "record/files/outsiders.h"
#include "record/files/served.h"
#include "record/files/streams.h"
#include "record/life/exits.h"
#include "record/life/unrecorded.h"
#include "record/scheduling/leaving.h"
#include "record/scheduling/timeout.h"
#include "record/scheduling/traced.h"
#include "record/signals/muffle.h"
#include "record/signals/relay.h"
#include "record/state/queue.h"
#include "tracee/procfs.h"

enum {
    FLUSH_MS = 250,
    FLUSH_PERIODS = FLUSH_MS / TRACER_PERIOD_MS,
    LONGEST_DISK_WAIT_PERIODS = 5000 / TRACER_PERIOD_MS,
};

bool waits_for_others(struct lane *lane) {
    return queue_has(lane, RANK_BUSY) || lane_is_in_the_way(lane);
}

/* While we stay with a call, other lanes cannot even tell us that they have work. */
static bool may_hold_up_others(struct lane *lane) {
    return waits_for_others(lane) || lane_has_neighbours(lane);
}

int waits_do_chores(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    if (tracer_periods_since(lane->last_chores) == 0)
        return 0;
    lane->last_chores = tracer_periods();
    if (lane->number == 0) /* Its thread gets the signals. */
        relay_forward(recorder);
    timeout_check(recorder);
    leaving_review(recorder);
    outsiders_listen(recorder);
    threads_end_needless_tending(recorder);
    vec_each (thread, &recorder->tended) {
        if ((*thread)->lane != lane)
            continue;
        muffle_review(*thread);
        served_review(*thread);
        streams_review(*thread);
        unrecorded_review(*thread);
    }
    /* By the clock, since periods go uncounted while a busy machine runs something else. */
    uint64_t now_ns = clock_now_ns();
    if (now_ns - recorder->last_flush_ns >= FLUSH_MS * 1000000ULL) {
        recorder->last_flush_ns = now_ns;
        recorder->flushes++;
        observer_note_time(recorder);
        streams_follow_closing(recorder);
        TRY(draft_flush(recorder));
        indexer_review(recorder);
    }
    return tracer_poll(&lane->tracer);
}

/* Whether no other thread can tell how far the kernel has got with the call. That spares a read of
 * /proc for each full or empty pipe. Chaos wants the same turns from the same seed. */
static bool enters_unseen(const struct thread *thread) {
    const struct call *call = &thread->call;
    return call->may_block && thread->task->space->users == 1 && !thread->recorder->chaos &&
           !call->stream &&
           (call->made.number == SYS_read || call->made.number == SYS_write ||
            call->made.number == SYS_wait4);
}

/* A call that must run alone may be waiting for another thread, such as the sharer of a lease. If
 * it can be, it is interrupted, and tried again in its next turn. Otherwise a race is better than a
 * deadlock: this returns whether others should run. */
static bool stands_in_the_way(struct thread *thread, unsigned waited) {
    if (waited < SLICE_PERIODS || !may_hold_up_others(thread->lane))
        return false;
    char state = procfs_state(thread->task->tid);
    if (state == 'S' && thread->call.may_block && !thread->call.woken) {
        call_wake(thread);
        thread->lane->slice_given_up = true;
        return false;
    }
    return state == 'S' || (state == 'D' && waited >= LONGEST_DISK_WAIT_PERIODS);
}

/* Returns 1 once the task has stopped, or 0 if others should run first. */
static int await_stop(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct lane *lane = thread->lane;
    struct task *task = thread->task;
    unsigned start = tracer_periods();
    while (task->stop == TASK_RUNNING) {
        unsigned waited = tracer_periods_since(start);
        if (recorder->is_overdue && waited >= FLUSH_PERIODS)
            return 0;
        if (thread->call.exclusive && stands_in_the_way(thread, waited))
            return 0;
        if (thread->call.is_aside && waited < SLICE_PERIODS) {
            TRY(tracer_wait_aside(&lane->tracer, task));
        } else if (thread->call.exclusive || (!thread->call.may_block && waited < SLICE_PERIODS)) {
            TRY(tracer_wait(&lane->tracer, task));
        } else if (waited >= FLUSH_PERIODS || recorder->is_overdue) {
            return 0; /* So that the trace on disk shows where the program waits. */
        } else if (!may_hold_up_others(lane)) {
            TRY(tracer_wait(&lane->tracer, NULL));
        } else {
            /* Once it sleeps, the kernel has done all that it does on the way in. */
            sched_yield();
            tracer_poll_task(task);
            TRY(tracer_poll(&lane->tracer));
            if (task->stop == TASK_RUNNING &&
                (enters_unseen(thread) || !strchr("Rt", procfs_state(task->tid))))
                return 0;
        }
        TRY(waits_do_chores(lane));
    }
    return 1;
}

static int follow_call(struct thread *thread) {
    while (thread->state == THREAD_IN_CALL && !thread->tracing.is_halted) {
        int stopped = await_stop(thread);
        TRY(stopped);
        if (!stopped || task_is_ending(thread->task) || thread->call.phase == CALL_FETCHING)
            return call_log_entry(thread);
        TRY(call_continue(thread));
    }
    return 0;
}

/* A waiter writes, on waking, to a lock that it inherits from the thread. */
static int await_heirs(struct thread *thread) {
    bool has_heirs = false;
    vec_each (other, &thread->recorder->tended)
        has_heirs |= thread_awaits_inherited_lock(*other);
    if (!has_heirs)
        return 0;
    vec_each (other, &thread->recorder->threads) {
        if (!thread_awaits_inherited_lock(*other) ||
            ((*other)->lane != thread->lane && !lane_is_alone(thread->lane)))
            continue;
        TRY(exit_await_rest(thread->task));
        TRY(exit_await_rest((*other)->task));
        int status = (*other)->task->stop == TASK_CALL_EXIT ? follow_call(*other) : 0;
        TRY(status == -ESRCH ? exit_note_killed(*other) : status);
    }
    return 0;
}

int waits_for_call(struct thread *thread) {
    bool frees_locks = call_is(thread, HOOK_EXEC) && thread->parting_writes.count > 0;
    TRY(follow_call(thread));
    return frees_locks && thread->state == THREAD_READY ? await_heirs(thread) : 0;
}

int waits_for_end(struct thread *thread) {
    struct ending ending;
    TRY(exit_begin(thread, &ending));
    TRY(call_abandon(thread));
    if (thread->task->stop == TASK_DEAD)
        return exit_record_death(thread);
    int has_halted = traced_halt_at_exit(thread, ending.status);
    if (has_halted)
        return has_halted < 0 ? has_halted : 0;
    thread_release_others(thread); /* While chaos can still see where it was. */
    TRY(exit_pass_stop(thread, ending));
    if (thread->parting_writes.count > 0) /* No thread may run while the kernel is writing. */
        TRY(exit_await_rest(thread->task));
    return await_heirs(thread);
}
