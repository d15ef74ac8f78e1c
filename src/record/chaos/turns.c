/* Who runs under chaos, and for how long. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/error.h"
#include "record/chaos/state.h"
#include "tracee/procfs.h"

enum {
    NS_PER_EVENT = 5000,
    SLICES_PER_DOUBLING = 12,
    MOST_LOOKS = 8000,          /* At sleepers, under one temper. */
    LONGEST_TURN_NS = 50000000, /* That counts: a longer one was mostly alone. */
    LEAST_STARVATION_NS = 1000000,
    MOST_YIELDS = 50,
    YIELDING_TICKS = 200, /* A turn this short that ends in a yield has only waited. */
    IDLE_YIELDS = 8,      /* Fewer may be all that a loop waits. */
};

static void move_to(struct chaos *chaos, struct contender *contender, size_t index) {
    vec_take_out(&chaos->order, contender);
    *vec_make_room(&chaos->order, index, 1) = contender;
}

void chaos_move_anywhere(struct chaos *chaos, struct contender *contender) {
    move_to(chaos, contender, nrand48(chaos->random_state) % chaos->order.count);
}

static bool may_run(const struct thread *thread) {
    return thread_has_work(thread) && !thread->is_held;
}

/* The thread ahead may be polling for this one, and would keep it waiting at every step. */
static void end_starvation(struct chaos *chaos, struct contender *contender) {
    move_to(chaos, contender, 0);
    contender->ready_since_ns = 0;
    chaos->temper.starvation_ns = MAX(chaos->temper.starvation_ns / 2, LEAST_STARVATION_NS);
}

void chaos_catch_up(struct chaos *chaos) {
    uint64_t work = (chaos->recorder->event_count - chaos->counted_events) * NS_PER_EVENT;
    chaos->counted_events = chaos->recorder->event_count;
    vec_each (each, &chaos->order) {
        work += ((*each)->thread->task->ticks - (*each)->counted_ticks) * NS_PER_TICK;
        (*each)->counted_ticks = (*each)->thread->task->ticks;
    }
    holds_count_work(&chaos->holds, work);
    for (struct thread *thread; (thread = holds_release_due(&chaos->holds));)
        chaos_move_anywhere(chaos, thread->contender);

    uint64_t now = chaos->holds.clock_ns;
    for (size_t i = 0; i < chaos->order.count; i++) {
        struct contender *contender = chaos->order.items[i];
        if (contender->thread == recorder_first_lane(chaos->recorder)->current ||
            !may_run(contender->thread))
            contender->ready_since_ns = 0;
        else if (!contender->ready_since_ns)
            contender->ready_since_ns = now;
        else if (now - contender->ready_since_ns > chaos->temper.starvation_ns)
            end_starvation(chaos, contender);
    }
}

int chaos_let_sleepers_wake(struct chaos *chaos) {
    struct recorder *recorder = chaos->recorder;
    bool has_sleepers = false;
    int yields = 0;
    chaos->settled_events = recorder->event_count;
    vec_each (thread, &recorder->threads) {
        const struct task *task = (*thread)->task;
        if (task->stop != TASK_RUNNING)
            continue;
        has_sleepers = true;
        if (chaos->looks++ > MOST_LOOKS)
            break;
        while (procfs_state(task->tid) == 'R' && yields++ < MOST_YIELDS)
            sched_yield();
    }
    return has_sleepers ? tracer_poll(&recorder_first_lane(recorder)->tracer) : 0;
}

int chaos_look_around(struct chaos *chaos) {
    if (chaos->recorder->event_count != chaos->settled_events)
        TRY(chaos_let_sleepers_wake(chaos));
    chaos_catch_up(chaos);
    return 0;
}

struct thread *chaos_pick(struct chaos *chaos) {
    vec_each (contender, &chaos->order)
        if (may_run((*contender)->thread))
            return (*contender)->thread;
    return NULL;
}

int chaos_wait(struct chaos *chaos) {
    return holds_idle(&chaos->holds);
}

bool chaos_wants_switch(struct chaos *chaos) {
    const struct thread *current = recorder_first_lane(chaos->recorder)->current;
    chaos_catch_up(chaos);
    /* What a program's start takes, in ticks and in time, differs from run to run. */
    if (chaos->turn_began_alone && chaos->order.count > 1)
        return true;
    vec_each (contender, &chaos->order) {
        if ((*contender)->thread == current)
            break;
        if (may_run((*contender)->thread))
            return true;
    }
    return current->is_held;
}

static size_t count_ready(const struct chaos *chaos) {
    size_t count = 0;
    vec_each (contender, &chaos->order)
        count += may_run((*contender)->thread);
    return count;
}

/* Slices grow, or a long run would never end, but there are always some short ones. */
uint64_t chaos_draw_slice(struct chaos *chaos) {
    uint64_t bits = chaos->temper.slice_bits + chaos->slices / SLICES_PER_DOUBLING;
    double most = (double)(1 << MIN(bits, MOST_SLICE_BITS));
    double least = chaos->temper.is_fair ? most : chance(chaos, 0.25) ? 1 : MAX(most / 16, 1);
    uint64_t ticks = (uint64_t)draw_magnitude(chaos->random_state, least, most);
    const struct task *task = recorder_first_lane(chaos->recorder)->current->task;
    chaos->turn_start_ns = clock_now_ns();
    chaos->turn_start_ticks = task->ticks;
    chaos->turn_spins = chaos->turn_yields = false;
    chaos->turn_began_alone = chaos->order.count == 1;
    spin_watch_start(&chaos->watch, task);
    return MIN(ticks, holds_work_to_first_end(&chaos->holds) / NS_PER_TICK + 1);
}

bool chaos_trusts_ticks(const struct thread *thread) {
    return !thread->contender->is_slow;
}

/* Each switch may hand such a thread another turn, so switches are dearer than they were. */
static void note_slow_turn(struct chaos *chaos, struct contender *contender) {
    uint64_t length = MIN(clock_now_ns() - chaos->turn_start_ns, LONGEST_TURN_NS);
    contender->is_slow = true;
    holds_count_work(&chaos->holds, length);
    chaos->lottery.stops += chaos->holds.active.count > 0 ? length / NS_PER_STOP : 0;
    chaos->slices += SLICES_PER_DOUBLING / 2;
}

void chaos_end_turn(struct chaos *chaos, struct thread *thread, bool timed_out) {
    if (chaos->turn_began_alone)
        return;
    bool gave_up = recorder_first_lane(chaos->recorder)->slice_given_up;
    bool waits = chaos->turn_spins || chaos->turn_yields;
    if (timed_out && gave_up)
        note_slow_turn(chaos, thread->contender);
    chaos->slices += gave_up && !waits;
    if (timed_out || waits || (gave_up && !chance(chaos, chaos->temper.keeps_priority)))
        move_to(chaos, thread->contender, chaos->order.count - 1);
    else if (chance(chaos, 0.05))
        chaos_move_anywhere(chaos, thread->contender);

    /* Threads that only spin are as good as asleep. */
    bool was_idle =
        chaos->turn_spins ||
        (chaos->turn_yields && thread->task->ticks - chaos->turn_start_ticks < YIELDING_TICKS);
    chaos->spinning_turns = was_idle ? chaos->spinning_turns + 1 : 0;
    if (!was_idle ||
        chaos->spinning_turns < count_ready(chaos) * (chaos->turn_spins ? 1 : IDLE_YIELDS))
        return;
    if (holds_give_way(&chaos->holds))
        chaos->spinning_turns = 0;
    else if (chaos->holds.active.count > 0)
        holds_count_wait(&chaos->holds, clock_now_ns() - chaos->turn_start_ns);
}

int chaos_run_watching(struct chaos *chaos, struct thread *thread, uint64_t tick_limit,
                       struct stop *stop) {
    struct task *task = thread->task;
    bool watches =
        tick_limit != NO_TICK_LIMIT && engine_offers(chaos->recorder->engine, OFFERS_CHEAP_PAUSES);
    bool moved = false, looks;
    do {
        if (task->ticks >= chaos->watch.next_look)
            spin_watch_start(&chaos->watch, task);
        uint64_t limit = watches ? MIN(tick_limit, chaos->watch.next_look) : tick_limit;
        TRY(lottery_run(&chaos->lottery, chaos->recorder->engine, task, &thread->contender->visit,
                        limit, stop));
        moved |= stop->moved;
        looks = stop->kind == STOP_PAUSED && !stop->at_point && !stop->watched.length &&
                task->ticks == limit && limit < tick_limit;
        chaos->turn_spins = looks && spin_watch_look(&chaos->watch, task);
    } while (looks && !chaos->turn_spins);
    stop->moved = moved;
    return 0;
}
