#include "record/scheduling/scheduler.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/error.h"
#include "record/calls/buffered.h"
#include "record/calls/calls.h"
#include "record/chaos/chaos.h"
#include "record/events/draft.h"
#include "record/events/observer.h"
#include "record/events/position.h"
#include "record/events/timing.h"
#include "record/files/served.h"
#include "record/files/streams.h"
#include "record/life/exits.h"
#include "record/life/unrecorded.h"
#include "record/scheduling/timeout.h"
#include "record/signals/delivery.h"
#include "record/signals/muffle.h"
#include "record/signals/relay.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

enum {
    SLICE_PERIODS = 2,
    LONG_SLICE_PERIODS = 50,
    SLICE_TICKS = 1 << 23, /* At most: each slice draws its own length. */
    FLUSH_MS = 250,
    FLUSH_PERIODS = FLUSH_MS / TRACER_PERIOD_MS,
    SPIN_SECONDS = 5,
    LONGEST_DISK_WAIT_PERIODS = 5000 / TRACER_PERIOD_MS,
};

static unsigned periods_since(unsigned start) {
    return (tracer_periods() - start) & TRACER_PERIOD_MASK;
}

bool scheduler_has_work(const struct thread *thread) {
    return task_is_ending(thread->task) ||
           (thread->state < THREAD_DYING && thread->task->stop != TASK_RUNNING &&
            !thread->inspector && !served_is_fetching(thread));
}

static bool others_have_work(const struct recorder *recorder) {
    vec_each (thread, &recorder->threads)
        if (*thread != recorder->current && scheduler_has_work(*thread))
            return true;
    return false;
}

/* What must be done now and then, whatever the program is doing. */
static int do_chores(struct recorder *recorder) {
    if (periods_since(recorder->last_chores) == 0)
        return 0;
    recorder->last_chores = tracer_periods();
    relay_forward(recorder);
    timeout_check(recorder);
    muffle_review(recorder);
    unrecorded_follow_execs(recorder);
    struct tracefmt_error error;
    /* By the clock, since periods go uncounted while a busy machine runs something else. */
    uint64_t now_ns = clock_now_ns();
    if (now_ns - recorder->last_flush_ns >= FLUSH_MS * 1000000ULL) {
        recorder->last_flush_ns = now_ns;
        recorder->flushes_in_run++;
        observer_note_time(recorder);
        streams_follow_closing(recorder);
        if (recorder->writer && tracefmt_writer_flush(recorder->writer, &error) < 0)
            return error_set(error.code, "%s", error.message);
    }
    return tracer_poll(&recorder->tracer);
}

static bool slice_has_timed_out(const struct recorder *recorder) {
    bool is_long =
        recorder->chaos && recorder_has_ticks(recorder) && chaos_trusts_ticks(recorder->current);
    return periods_since(recorder->slice_start) >= (is_long ? LONG_SLICE_PERIODS : SLICE_PERIODS);
}

static bool turn_is_over(const struct recorder *recorder) {
    if (recorder->is_overdue || (recorder->chaos && chaos_wants_switch(recorder->chaos)))
        return true;
    return (recorder->slice_given_up || slice_has_timed_out(recorder)) &&
           others_have_work(recorder);
}

/* With no ticks a running thread cannot be left, so it is stopped only to be given up on. */
static bool spins_in_the_way(const struct recorder *recorder) {
    return periods_since(recorder->run_start) >= SPIN_SECONDS * 1000 / TRACER_PERIOD_MS &&
           (recorder->current->signal_waits || others_have_work(recorder));
}

static bool should_interrupt(void *context) {
    struct recorder *recorder = context;
    do_chores(recorder); /* A failed write fails again at the next event. */
    if (!recorder_has_ticks(recorder))
        return recorder->is_overdue || spins_in_the_way(recorder);
    /* Buffered events reach the disk only after a stop. */
    return turn_is_over(recorder) || recorder->in_respite || recorder->flushes_in_run >= 2;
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

/* A call that must run alone may be waiting for another thread, such as the holder of a lease. If
 * it can be, it is interrupted, and tried again in its next turn. Otherwise a race is better than a
 * deadlock: this returns whether others should run. */
static bool stands_in_the_way(struct thread *thread, unsigned waited) {
    if (waited < SLICE_PERIODS || !others_have_work(thread->recorder))
        return false;
    char state = procfs_state(thread->task->tid);
    if (state == 'S' && thread->call.may_block && !thread->call.woken) {
        call_wake(thread);
        thread->recorder->slice_given_up = true;
        return false;
    }
    return state == 'S' || (state == 'D' && waited >= LONGEST_DISK_WAIT_PERIODS);
}

int scheduler_await_call(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct task *task = thread->task;
    unsigned start = tracer_periods();
    while (task->stop == TASK_RUNNING) {
        unsigned waited = periods_since(start);
        if (recorder->is_overdue && waited >= FLUSH_PERIODS)
            return 0;
        if (thread->call.exclusive && stands_in_the_way(thread, waited))
            return 0;
        if (thread->call.exclusive || (!thread->call.may_block && waited < SLICE_PERIODS)) {
            TRY(tracer_wait(&recorder->tracer, task));
        } else if (waited >= FLUSH_PERIODS || recorder->is_overdue) {
            return 0; /* So that the trace on disk shows where the program waits. */
        } else if (!others_have_work(recorder)) {
            TRY(tracer_wait(&recorder->tracer, NULL));
        } else {
            /* Once it sleeps, the kernel has done all that it does on the way in. */
            sched_yield();
            TRY(tracer_poll(&recorder->tracer));
            if (task->stop == TASK_RUNNING &&
                (enters_unseen(thread) || !strchr("Rt", procfs_state(task->tid))))
                return 0;
        }
        TRY(do_chores(recorder));
    }
    return 1;
}

static int record_instruction(struct thread *thread, struct stop *stop) {
    draft_begin(thread, TRACEFMT_EVENT_INSTRUCTION, TRACEFMT_REACH_STOP)->code =
        stop->instruction.intercepted;
    TRY(engine_run_intercepted(thread->recorder->engine, thread->task, stop));
    if (stop->kind == STOP_FAULT)
        return signals_record(thread, stop);
    draft_registers(thread);
    if (stop->instruction.intercepted == TRACEFMT_APPROXIMATION)
        TRY(draft_vector_state(thread));
    return draft_commit(thread->recorder);
}

static int record_pause(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    if (!recorder_has_ticks(recorder) && spins_in_the_way(recorder))
        return error_set(ETIME,
                         "thread %d has run for %d s without a system call while %s waits, and "
                         "'--counter none' can switch only at system calls; record with "
                         "'--counter soft'",
                         thread->id, SPIN_SECONDS,
                         thread->signal_waits ? "a signal" : "another thread");
    if (!recorder_has_ticks(recorder) || !thread->adrift)
        return 0;
    recorder->slice_given_up = true;
    TRY(position_settle(thread, TRACEFMT_EVENT_PREEMPTION));
    return draft_commit(recorder);
}

/* The engine has seen to it that this is the first arrival here. */
static int record_switch_point(struct thread *thread) {
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_ARRIVAL)->arrivals = 1;
    TRY(draft_commit(thread->recorder));
    chaos_note_point(thread->recorder->chaos, thread);
    return 0;
}

static int note_call(struct thread *thread) {
    struct chaos *chaos = thread->recorder->chaos;
    return chaos && thread->state == THREAD_READY ? chaos_note_call(chaos, thread) : 0;
}

static int run_engine(struct thread *thread, uint64_t tick_limit, struct stop *stop) {
    struct recorder *recorder = thread->recorder;
    AUTO_SHIELD(shield);
    uint64_t held = thread->signal_waits ? SHIELD_HOLDING_SIGNALS : muffle_respite(thread);
    if (held)
        TRY(shield_raise(&shield, thread->task, held));
    recorder->in_respite = held && recorder_has_ticks(recorder);
    if (recorder->in_respite)
        tick_limit = MIN(tick_limit, thread->respite.end_ticks);
    if (!thread->adrift) {
        recorder->run_start = tracer_periods();
        recorder->flushes_in_run = 0;
    }
    TRY(buffered_prepare(thread));
    TRY(recorder->chaos ? chaos_run(recorder->chaos, thread, tick_limit, stop)
                        : engine_run(recorder->engine, thread->task, tick_limit, stop));
    thread->adrift |= stop->moved;
    return 0;
}

static int run_to_event(struct thread *thread, uint64_t tick_limit) {
    struct stop stop;
    TRY(run_engine(thread, tick_limit, &stop));
    thread->signal_waits &= stop.kind == STOP_PAUSED || stop.kind == STOP_SIGNAL;
    switch (stop.kind) {
    case STOP_SYSCALL:
        TRY(call_record(thread, &stop));
        stop.kind = STOP_SIGNAL;
        if (stop.signal.si_signo)
            TRY(signals_record(thread, &stop));
        return note_call(thread);
    case STOP_INSTRUCTION:
        return record_instruction(thread, &stop);
    case STOP_PAUSED:
        return stop.at_point ? record_switch_point(thread) : record_pause(thread);
    default:
        return signals_record(thread, &stop);
    }
}

static uint64_t draw_slice(struct recorder *recorder) {
    return recorder->chaos ? chaos_draw_slice(recorder->chaos)
                           : 1 + (uint64_t)nrand48(recorder->random_state) % SLICE_TICKS;
}

static int take_turn(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct task *task = thread->task;
    timing_note_turn(recorder);
    recorder->slice_start = tracer_periods();
    recorder->slice_given_up = false;
    uint64_t slice_end = task->ticks + draw_slice(recorder);
    if (thread->state == THREAD_IN_CALL) {
        TRY(call_continue(thread));
        TRY(note_call(thread));
    } else {
        thread->state = THREAD_READY;
    }
    while (thread->state == THREAD_READY) {
        TRY(do_chores(recorder));
        recorder->slice_given_up |= recorder_has_ticks(recorder) && task->ticks >= slice_end;
        /* With no ticks there is no event to wait for, and the run is about to be killed. */
        if (thread->adrift ? recorder->is_overdue && !recorder_has_ticks(recorder)
                           : turn_is_over(recorder))
            break;
        if (!thread->adrift && task->group_stopped)
            TRY(signals_join_group_stop(thread));
        else if (thread->call.interrupted)
            TRY(signals_settle_interruption(thread));
        else if (task->ticks < slice_end && others_have_work(recorder))
            TRY(run_to_event(thread, slice_end));
        else
            TRY(run_to_event(thread, NO_TICK_LIMIT));
    }
    if (recorder->chaos)
        chaos_end_turn(recorder->chaos, thread, slice_has_timed_out(recorder));
    return 0;
}

/* Exits come first: an exec or a core dump may be waiting for them. */
static struct thread *pick_next(struct recorder *recorder) {
    vec_each (thread, &recorder->threads)
        if (task_is_ending((*thread)->task))
            return *thread;
    if (recorder->chaos)
        return chaos_pick(recorder->chaos);
    for (size_t i = 0; i < recorder->threads.count; i++) {
        size_t index = (recorder->next_turn + i) % recorder->threads.count;
        if (scheduler_has_work(recorder->threads.items[index])) {
            recorder->next_turn = index + 1;
            return recorder->threads.items[index];
        }
    }
    return NULL;
}

int scheduler_run(struct recorder *recorder) {
    recorder->tracer.should_interrupt = should_interrupt;
    recorder->tracer.context = recorder;
    recorder->last_flush_ns = clock_now_ns();
    while (recorder->threads.count > 0) {
        TRY(do_chores(recorder));
        if (recorder->is_overdue)
            timeout_end_program(recorder);
        if (recorder->chaos)
            TRY(chaos_look_around(recorder->chaos));
        struct thread *thread = recorder->current = pick_next(recorder);
        if (!thread) {
            relay_follow_stop(recorder);
            TRY(recorder->chaos ? chaos_wait(recorder->chaos)
                                : tracer_wait(&recorder->tracer, NULL));
        } else if (task_is_ending(thread->task)) {
            TRY(call_abandon(thread));
            TRY(exit_record(thread));
        } else {
            int status = take_turn(thread);
            TRY(status == -ESRCH ? exit_note_killed(thread) : status);
        }
    }
    return 0;
}
