#include "record/scheduling/scheduler.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/error.h"
#include "record/aio/contexts.h"
#include "record/calls/away.h"
#include "record/calls/buffered.h"
#include "record/calls/calls.h"
#include "record/chaos/chaos.h"
#include "record/events/draft.h"
#include "record/events/position.h"
#include "record/events/timing.h"
#include "record/files/guards.h"
#include "record/files/outsiders.h"
#include "record/files/ring.h"
#include "record/files/snapshots.h"
#include "record/life/exits.h"
#include "record/scheduling/balance.h"
#include "record/scheduling/spinners.h"
#include "record/scheduling/team.h"
#include "record/scheduling/timeout.h"
#include "record/scheduling/traced.h"
#include "record/scheduling/waits.h"
#include "record/signals/delivery.h"
#include "record/signals/muffle.h"
#include "record/signals/relay.h"
#include "record/signals/sequences.h"
#include "record/state/affinity.h"
#include "record/state/debug_traps.h"
#include "record/state/queue.h"
#include "tracee/shield.h"

enum {
    LONG_SLICE_PERIODS = 50,
    SLICE_TICKS = 1 << 23, /* At most: each slice draws its own length. */
    SPIN_SECONDS = 5,
};

static bool slice_has_timed_out(const struct lane *lane) {
    const struct recorder *recorder = lane->recorder;
    bool is_long =
        recorder->chaos && recorder_has_ticks(recorder) && chaos_trusts_ticks(lane->current);
    return tracer_periods_since(lane->slice_start) >=
           (is_long ? LONG_SLICE_PERIODS : SLICE_PERIODS);
}

static bool turn_is_over(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    if (recorder->is_overdue || (recorder->chaos && chaos_wants_switch(recorder->chaos)) ||
        balance_wants_pause(lane))
        return true;
    if (lane->slice_given_up || slice_has_timed_out(lane))
        return waits_for_others(lane);
    return !recorder->chaos && recorder_has_ticks(recorder) && queue_has(lane, RANK_WOKEN) &&
           clock_now_ns() - lane->turn_ns >= SHORTEST_SLICE_NS;
}

static void begin_slice(struct lane *lane, uint64_t now_ns) {
    lane->turn_ns = now_ns;
    lane->slice_start = tracer_periods();
    lane->slice_given_up = false;
}

/* With no ticks a running thread cannot be left, so it is stopped only to be given up on. */
static bool spins_in_the_way(struct lane *lane) {
    return tracer_periods_since(lane->run_start) >= SPIN_SECONDS * 1000 / TRACER_PERIOD_MS &&
           (lane->current->signal_waits || waits_for_others(lane));
}

static bool should_interrupt(void *context) {
    struct lane *lane = context;
    struct recorder *recorder = lane->recorder;
    waits_do_chores(lane); /* A failed write fails again at the next event. */
    if (!recorder_has_ticks(recorder))
        return recorder->is_overdue || recorder->failure || spins_in_the_way(lane);
    uint32_t turns = shortcut_turns(lane->engine);
    if (turns > 1 && turns != lane->turns_seen)
        begin_slice(lane, clock_now_ns() - (turns == lane->turns_seen + 1 ? SHORTEST_SLICE_NS : 0));
    lane->turns_seen = turns;
    /* Buffered events reach the disk only after a stop. */
    return turn_is_over(lane) || lane->in_respite ||
           recorder->flushes - lane->flushes_before_run >= 2 || aio_has_news(lane->current) ||
           outsiders_have_news(recorder);
}

static int record_instruction(struct thread *thread, struct stop *stop) {
    if (stop->instruction.modrm) /* Its operand may be in outside memory. */
        TRY(guards_lift(thread));
    draft_begin(thread, TRACEFMT_EVENT_INSTRUCTION, TRACEFMT_REACH_STOP)->code =
        stop->instruction.intercepted;
    TRY(engine_run_intercepted(thread->lane->engine, thread->task, stop));
    if (stop->kind == STOP_FAULT)
        return signals_record(thread, stop);
    affinity_follow_instruction(thread, &stop->instruction);
    draft_registers(thread);
    if (stop->instruction.intercepted == TRACEFMT_APPROXIMATION)
        TRY(draft_vector_state(thread));
    traced_note_instruction(thread, stop);
    return draft_commit(thread->recorder);
}

static int record_access(struct thread *thread, struct stop *stop) {
    TRY(guards_record_access(thread, stop));
    if (stop->kind == STOP_FAULT)
        return signals_record(thread, stop);
    traced_note_instruction(thread, stop);
    return 0;
}

static int record_pause(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct lane *lane = thread->lane;
    if (!recorder_has_ticks(recorder) && spins_in_the_way(lane))
        return error_hint(
            error_set(ETIME,
                      "thread %d has run for %d s without a system call while %s waits, and "
                      "'--counter none' can switch only at system calls",
                      thread->id, SPIN_SECONDS,
                      thread->signal_waits ? "a signal" : "another thread"),
            "record with '--counter soft'");
    if (!recorder_has_ticks(recorder) || !thread->adrift)
        return 0;
    lane->slice_given_up = true;
    spinners_note_preemption(thread);
    TRY(position_settle(thread, TRACEFMT_EVENT_PREEMPTION));
    if (aio_is_pending(thread))
        TRY(guards_lift(thread));
    TRY(aio_follow(thread)); /* It may be spinning on the ring. */
    return draft_commit(recorder);
}

/* The engine has seen to it that this is the first arrival here. */
static int record_switch_point(struct thread *thread) {
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_ARRIVAL)->arrivals = 1;
    TRY(draft_commit(thread->recorder));
    if (thread->recorder->chaos)
        chaos_note_point(thread->recorder->chaos, thread);
    else
        thread->lane->slice_given_up = true;
    return 0;
}

static int note_call(struct thread *thread) {
    struct chaos *chaos = thread->recorder->chaos;
    return chaos && thread->state == THREAD_READY ? chaos_note_call(chaos, thread) : 0;
}

static int run_engine(struct thread *thread, uint64_t tick_limit, struct stop *stop) {
    struct recorder *recorder = thread->recorder;
    struct lane *lane = thread->lane;
    ASSERT(thread == lane->current && !recorder->draft.thread);
    AUTO_SHIELD(shield);
    uint64_t blocked = thread->signal_waits ? SHIELD_ALL_SIGNALS : muffle_respite(thread);
    TRY(guards_enforce(thread));
    if (blocked || guards_are_in_force(thread))
        TRY(shield_raise(&shield, thread->task, blocked));
    lane->in_respite = blocked && recorder_has_ticks(recorder);
    if (lane->in_respite)
        tick_limit = MIN(tick_limit, thread->respite.end_ticks);
    if (!thread->adrift) {
        lane->run_start = tracer_periods();
        lane->flushes_before_run = recorder->flushes;
    }
    TRY(buffered_prepare(thread));
    TRY(recorder->chaos ? chaos_run(recorder->chaos, thread, tick_limit, stop)
                        : spinners_run(thread, tick_limit, stop));
    if (!stop->task)
        return 0;
    thread = stop->task->owner;
    thread->adrift |= stop->moved;
    debug_traps_note_stop(thread, stop);
    outsiders_follow_run(thread, stop->kind == STOP_SYSCALL && stop->was_made, false);
    return 0;
}

static int note_arriving(const struct task *task) {
    struct thread *thread = task ? task->owner : NULL;
    if (thread && thread->call.phase == CALL_AWAY) {
        thread->lane->next = thread;
        thread->stores_lost |= task_is_ending(task);
    }
    return 0;
}

static int run_to_event(struct thread *thread, uint64_t tick_limit) {
    struct stop stop;
    engine_set_traps(thread->lane->engine, debug_traps_of(thread));
    int is_logged = traced_steps(thread) && !thread->adrift ? traced_step(thread, &stop)
                                                            : run_engine(thread, tick_limit, &stop);
    if (is_logged)
        return is_logged < 0 ? is_logged : 0;
    if (stop.kind == STOP_AWAY)
        return note_arriving(stop.arriving);
    thread = thread->lane->current;
    thread->signal_waits &= stop.kind == STOP_PAUSED || stop.kind == STOP_SIGNAL;
    switch (stop.kind) {
    case STOP_SYSCALL:
        balance_note_call(thread);
        TRY(traced_enter_call(thread, &stop));
        TRY(waits_for_call(thread));
        stop.kind = STOP_SIGNAL;
        if (stop.signal.si_signo)
            TRY(signals_record(thread, &stop));
        return note_call(thread);
    case STOP_INSTRUCTION:
        return record_instruction(thread, &stop);
    case STOP_PAUSED:
        return stop.at_point ? record_switch_point(thread) : record_pause(thread);
    case STOP_BREAKPOINT: /* Its trap is due. */
        return 0;
    default:
        return guards_explain(thread, &stop) ? record_access(thread, &stop)
                                             : signals_record(thread, &stop);
    }
}

static uint64_t draw_slice(struct recorder *recorder) {
    return recorder->chaos ? chaos_draw_slice(recorder->chaos)
                           : 1 + (uint64_t)nrand48(recorder->random_state) % SLICE_TICKS;
}

static int claim(struct thread *thread) {
    struct stop stop;
    TRY(away_claim(thread, &stop));
    return stop.kind == STOP_SIGNAL ? signals_record(thread, &stop) : 0;
}

/* The turn can pass to other threads in the engine. It ends with the one that is then current. */
static int take_turn(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct lane *lane = thread->lane;
    struct task *task = thread->task;
    debug_place.thread = thread->id;
    DEBUG_LOG("a turn begins, in state %d", thread->state);
    begin_slice(lane, clock_now_ns());
    timing_note_turn(lane, lane->turn_ns);
    uint64_t slice_end = task->ticks + draw_slice(recorder);
    engine_set_traps(lane->engine, NULL);
    shortcut_hold_back(lane->engine, task);
    TRY(sequences_begin_turn(thread));
    if (task->is_away)
        TRY(claim(thread));
    if (thread->tracing.halt)
        TRY(traced_go_on(thread));
    if (thread->state == THREAD_IN_CALL) {
        TRY(waits_for_call(thread));
        TRY(note_call(thread));
    } else if (thread->state == THREAD_STOPPED) {
        thread->state = THREAD_READY;
    }
    while (thread->state == THREAD_READY && !thread->tracing.is_halted && !task->is_away) {
        TRY(waits_do_chores(lane));
        if (thread->adrift && outsiders_await_review(recorder))
            TRY(record_pause(thread));
        if (!thread->adrift) {
            TRY(outsiders_review(thread));
            TRY(guards_review(thread));
            TRY(snapshots_consider(thread, SNAPSHOT_IN_PASSING));
        }
        lane->slice_given_up |= recorder_has_ticks(recorder) && task->ticks >= slice_end;
        /* With no ticks there is no event to wait for, and the run is about to be killed. */
        if (thread->adrift
                ? (recorder->is_overdue || recorder->failure) && !recorder_has_ticks(recorder)
                : turn_is_over(lane) || thread_awaits_move(thread))
            break;
        lane->ran_from_ns = clock_now_ns();
        if (thread->tracing.due)
            TRY(traced_make_due_stop(thread));
        else if (!thread->adrift && traced_meets_group_stop(thread))
            TRY(traced_join_group_stop(thread));
        else if (thread->call.phase == CALL_INTERRUPTED)
            TRY(signals_settle_interruption(thread));
        else if (task->ticks < slice_end && waits_for_others(lane))
            TRY(run_to_event(thread, slice_end));
        else
            TRY(run_to_event(thread, NO_TICK_LIMIT));
        if (thread != lane->current) {
            thread = lane->current;
            task = thread->task;
            slice_end = task->ticks + draw_slice(recorder);
        }
        if (!task->is_away)
            snapshots_note_run(thread, clock_now_ns());
    }
    if (recorder->chaos)
        chaos_end_turn(recorder->chaos, thread, slice_has_timed_out(lane));
    return guards_end_turn(thread);
}

static int end_turn(struct lane *lane, uint64_t began_ns) {
    struct thread *last = lane->current;
    lane->current = NULL;
    if (last)
        queue_remove(last); /* Its own stops have put it there. */
    if (last && thread_has_work(last))
        queue_add(last, last->state == THREAD_READY ? RANK_BUSY : RANK_WOKEN);
    return balance_review(lane, last, began_ns);
}

/* What is urgent may have changed memory, and must be in the trace before the lane rests. */
static int prepare_turn(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    bool is_urgent = lane->next || queue_first_ending(lane);
    if (is_urgent ? lane->standing == STANDING_RESTING
                  : recorder->is_overdue || queue_has(lane, RANK_BUSY) || recorder->chaos ||
                        lane->owes_head)
        TRY(balance_stand(lane));
    if (recorder->is_overdue && !recorder->is_leaving && lane_is_alone(lane))
        timeout_end_program(recorder);
    return recorder->chaos ? chaos_look_around(recorder->chaos) : 0;
}

static struct thread *pick_next(struct lane *lane) {
    struct chaos *chaos = lane->recorder->chaos;
    if (lane->standing == STANDING_RESTING)
        return NULL;
    struct thread *urgent = lane->next ?: queue_first_ending(lane);
    lane->next = NULL;
    return urgent ?: chaos ? chaos_pick(chaos) : queue_take(lane);
}

static int idle(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    lane_rest(lane);
    if (lane->number == 0 && lane_has_had_quiet(lane, UINT64_MAX))
        relay_follow_stop(recorder);
    if (recorder->chaos)
        return chaos_wait(recorder->chaos);
    return queue_has(lane, RANK_BUSY) || lane->owes_head ? 0
                                                         : tracer_wait_aside(&lane->tracer, NULL);
}

static void note_report(struct task *task) {
    if (task->owner)
        queue_add(task->owner, RANK_WOKEN);
}

static int run_lane(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    lane->tracer.should_interrupt = should_interrupt;
    lane->tracer.context = lane;
    while (recorder->threads.count > 0 && !recorder->failure) {
        TRY(waits_do_chores(lane));
        TRY(prepare_turn(lane));
        if (recorder->is_leaving)
            break;
        TRY(lane->next ? 0 : ring_review(lane)); /* That may have changed memory. */
        uint64_t began_ns = clock_now_ns();
        struct thread *thread = lane->current = pick_next(lane);
        if (!thread) {
            TRY(idle(lane));
        } else if (task_is_ending(thread->task)) {
            TRY(waits_for_end(thread));
        } else {
            int status = take_turn(thread);
            TRY(status == -ESRCH ? exit_note_killed(lane->current) : status);
        }
        TRY(end_turn(lane, began_ns));
    }
    return 0;
}

int scheduler_run(struct recorder *recorder, team_parting *part) {
    recorder_first_lane(recorder)->tracer.note_report = note_report;
    recorder->last_flush_ns = clock_now_ns();
    return team_run(recorder, run_lane, part);
}
