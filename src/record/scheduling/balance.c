#include "record/scheduling/balance.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/scheduling/moves.h"
#include "record/scheduling/team.h"
#include "record/state/queue.h"

enum {
    QUIET_NS = 2000000, /* After this long with no other lane at work, one runs alone. */
    CLAIM_NS = 10000000,
    TIES_REVIEW_NS = 5000000,
    RETRY_NS = 50000000, /* For a process that has to stay. */

    /* So many stops, in less than this time and these ticks, are chatter. */
    CHATTER_CALLS = 256,
    CHATTER_NS = 250000000,
    CHATTER_TICKS = CHATTER_CALLS * 50000,
    FIRST_STAY_NS = 100000000,
    MOST_DOUBLINGS = 6,
};

void balance_note_call(struct thread *thread) {
    struct process *process = thread->process;
    if (lane_is_alone(thread->lane) || !thread->lane->tracer.batches ||
        thread->chatter.calls++ % CHATTER_CALLS != 0)
        return;
    uint64_t now_ns = clock_now_ns();
    if (now_ns - thread->chatter.since_ns < CHATTER_NS &&
        thread->task->ticks - thread->chatter.ticks < CHATTER_TICKS &&
        now_ns >= process->chatty_until_ns) {
        process->chatty_until_ns = now_ns + ((uint64_t)FIRST_STAY_NS << process->chats);
        process->chats += process->chats < MOST_DOUBLINGS;
        thread->lane->chatter.process = process;
    }
    thread->chatter.since_ns = now_ns;
    thread->chatter.ticks = thread->task->ticks;
}

/* ---- Standings ---- */

static bool has_ties(const struct recorder *recorder) {
    vec_each (file, &recorder->objects) {
        const struct object *object = &(*file)->object;
        const struct mapping *view = object->is_mutable ? LIST_FIRST(&object->all_views) : NULL;
        if (view && lane_shares_object(recorder->lanes.items[view->space->lane], object, false))
            return true;
    }
    vec_each (thread, &recorder->threads)
        if ((*thread)->tracing.tracer && (*thread)->tracing.tracer->lane != (*thread)->lane)
            return true;
    return false;
}

static bool must_be_alone(const struct lane *lane) {
    const struct recorder *recorder = lane->recorder;
    return recorder->lanes_are_tied || recorder->is_overdue || lane->owes_head ||
           outsiders_await_review(recorder);
}

static bool claims_time(const struct lane *lane, uint64_t now_ns) {
    return lane->chatter.process && now_ns < lane->chatter.process->chatty_until_ns &&
           now_ns >= lane->chatter.next_claim_ns;
}

static bool wants_to_be_alone(const struct lane *lane, uint64_t now_ns) {
    return must_be_alone(lane) || claims_time(lane, now_ns) ||
           lane_has_had_quiet(lane, now_ns - QUIET_NS);
}

bool balance_wants_pause(const struct lane *lane) {
    return lane->recorder->lanes.count > 1 &&
           (lane->recorder->failure || lane_must_give_way(lane) || moves_are_late(lane) ||
            (!lane_is_alone(lane) && wants_to_be_alone(lane, clock_now_ns())));
}

int balance_stand(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    if (recorder->lanes.count == 1)
        return lane->standing == STANDING_ALONE ? 0 : lane_stand(lane, STANDING_ALONE, 0);
    uint64_t now_ns = clock_now_ns();
    bool gives_way = lane->slice_given_up ? lane_is_in_the_way(lane) : lane_must_give_way(lane);
    bool is_alone = wants_to_be_alone(lane, now_ns);
    if (!gives_way &&
        (lane->standing == STANDING_ALONE || (lane->standing == STANDING_BESIDE && !is_alone)))
        return 0;
    if (must_be_alone(lane) || !is_alone)
        return lane_stand(lane, is_alone ? STANDING_ALONE : STANDING_BESIDE, SHORTEST_SLICE_NS);
    if (!claims_time(lane, now_ns))
        return lane_stand(lane, STANDING_ALONE, 0);
    /* Each of the lanes that this holds up then gets as long. */
    size_t shares = 1;
    vec_each (other, &recorder->lanes)
        shares += *other != lane && (*other)->standing != STANDING_RESTING;
    TRY(lane_stand(lane, STANDING_ALONE, CLAIM_NS));
    lane->chatter.next_claim_ns = clock_now_ns() + shares * CLAIM_NS;
    return 0;
}

/* ---- Moves ---- */

static bool is_idle(const struct lane *lane) {
    vec_each (other, &lane->recorder->lanes)
        if ((*other)->departure.process && (*other)->departure.to == lane)
            return false;
    return lane->standing == STANDING_RESTING && lane->wanted == STANDING_RESTING &&
           !queue_has((struct lane *)lane, RANK_BUSY);
}

static struct lane *find_idle_lane(const struct lane *busy) {
    struct lane *found = NULL;
    vec_each (lane, &busy->recorder->lanes)
        if (*lane != busy && is_idle(*lane) && (!found || (*lane)->changed_ns < found->changed_ns))
            found = *lane;
    return found;
}

/* For tests: every process moves as often as it can. */
static struct lane *draw_lane(struct recorder *recorder) {
    return team_start_lane(recorder)
               ?: recorder->lanes.items[nrand48(recorder->random_state) % recorder->lanes.count];
}

/* Returns a busy process that has now waited for others long enough to be worth a move, or NULL. */
static struct process *note_turn(struct thread *last, uint64_t ns) {
    enum { NOTABLE_WAIT_NS = 500000, LEAST_WORK_NS = 8000000, WORK_NS_PER_TRANSFER = 150000 };
    struct thread *other;
    last->process->work_ns += ns;
    last->process->is_busy = ns >= SHORTEST_SLICE_NS && last->state == THREAD_READY &&
                             last->process->work_ns >= MAX(LEAST_WORK_NS, last->process->transfers *
                                                                              WORK_NS_PER_TRANSFER);
    last->process->waited_ns = 0;
    TAILQ_FOREACH(other, &last->lane->queues[RANK_BUSY], in_queue) {
        struct process *process = other->process;
        if (process != last->process && process->is_busy)
            return (process->waited_ns += ns) >= NOTABLE_WAIT_NS ? process : NULL;
    }
    return NULL;
}

static void consider_move(struct process *process, bool is_crowded) {
    struct lane *lane = process_lane(process);
    struct recorder *recorder = lane->recorder;
    uint64_t now_ns = clock_now_ns();
    if (lane->departure.process || now_ns < process->stays_until_ns)
        return;
    bool is_chatty = now_ns < process->chatty_until_ns, is_restless = failpoint("restless_lanes");
    bool needs_first_lane = is_chatty || process->threads.count >= TRACER_MANY_TASKS;
    is_crowded &= !needs_first_lane;
    struct lane *to = is_crowded ? find_idle_lane(lane) : NULL;
    if (needs_first_lane && lane->number > 0)
        to = recorder_first_lane(recorder);
    bool starts_lane = is_crowded && !to && team_can_grow(recorder);
    if (!to && !starts_lane && !is_restless && !recorder->lanes_are_tied)
        return;
    struct lane *home = moves_find_home(process);
    if (home && home != lane)
        to = home;
    else if (home && is_restless)
        to = draw_lane(recorder);
    else if (home && starts_lane)
        to = team_start_lane(recorder);
    if (!home || !to || to == lane) {
        process->stays_until_ns = now_ns + (is_restless ? 0 : RETRY_NS);
        return;
    }
    if (is_chatty)
        to->chatter.process = process;
    moves_begin(process, to);
}

int balance_review(struct lane *lane, struct thread *last, uint64_t began_ns) {
    struct recorder *recorder = lane->recorder;
    if (recorder->lanes.count == 1 && !team_can_grow(recorder))
        return 0;
    struct process *waiting = last ? note_turn(last, clock_now_ns() - began_ns) : NULL;
    if (waiting)
        consider_move(waiting, true);
    if (last)
        consider_move(last->process, waiting && last->process->is_busy);
    TRY(moves_follow(lane));
    if (lane->chatter.process && process_lane(lane->chatter.process) != lane &&
        process_lane(lane->chatter.process)->departure.process != lane->chatter.process)
        lane->chatter.process = NULL;
    if (recorder->lanes_are_tied && clock_now_ns() - recorder->ties_seen_ns >= TIES_REVIEW_NS) {
        recorder->lanes_are_tied = has_ties(recorder);
        recorder->ties_seen_ns = clock_now_ns();
    }
    return 0;
}
