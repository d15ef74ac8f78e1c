#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "record/chaos/state.h"

enum {
    LEAST_ALLOWANCE_NS = 200000000,
    STOPS_PER_ROUND = 1000, /* Then the rates fall, so that a large program is not crippled. */
    RATE_FALL = 4,
    LEAST_TEMPER_NS = 1000000000,
    TEMPER_COSTS = 8, /* A temper lasts at least this many times what it has cost. */
};

static void start_round(struct chaos *chaos) {
    uint64_t seed = nrand48(chaos->random_state);
    lottery_start(&chaos->lottery, &chaos->temper.odds, XXH3_64bits(&seed, sizeof seed));
    chaos->round_start_stops = chaos->lottery.stops;
}

static void change_temper(struct chaos *chaos) {
    chaos->temper = temper_draw(chaos->random_state);
    chaos->temper_start_ns = chaos->holds.clock_ns;
    chaos->temper_start_stops = chaos->lottery.stops;
    chaos->has_tired = false;
    vec_each (contender, &chaos->order)
        (*contender)->luck = erand48(chaos->random_state);
    chaos->slices = chaos->looks = 0;
    map_free(&chaos->calls_made);
    start_round(chaos);
}

/* A long run is many experiments, and none may cost much more than the program's own work. */
void chaos_review_temper(struct chaos *chaos) {
    uint64_t stops = chaos->lottery.stops - chaos->temper_start_stops;
    uint64_t age = chaos->holds.clock_ns - chaos->temper_start_ns;
    if (age > MAX(LEAST_TEMPER_NS, stops * NS_PER_STOP * TEMPER_COSTS)) {
        change_temper(chaos);
    } else if (chaos->lottery.stops - chaos->round_start_stops > STOPS_PER_ROUND) {
        for (int kind = 0; kind < POINT_KINDS; kind++)
            chaos->temper.odds.rates[kind] /= RATE_FALL;
        chaos->has_tired = true;
        start_round(chaos);
    }
}

static bool is_vfork(const struct syscall_call *call) {
    return call->number == SYS_vfork ||
           (call->number == SYS_clone && (call->arguments[0] & CLONE_VFORK));
}

static void add_thread(struct thread *thread, const struct thread *parent) {
    struct chaos *chaos = thread->recorder->chaos;
    struct contender *contender = thread->contender = alloc_zeroed(sizeof *contender);
    contender->thread = thread;
    contender->luck = erand48(chaos->random_state);
    vec_push(&chaos->order, contender);
    chaos_move_anywhere(chaos, contender);
    if (!parent || is_vfork(&parent->call.made))
        return;
    /* What came before a process's first thread may have been only a launcher. */
    bool shares_memory =
        parent->call.made.number == SYS_clone && (parent->call.made.arguments[0] & CLONE_VM);
    if (shares_memory && parent->task->space->users == 1 && chaos->has_tired)
        change_temper(chaos);
    contender->is_exposed = parent->contender->is_exposed = true;
    chaos->newborn = contender;
}

static void remove_thread(struct thread *thread) {
    struct chaos *chaos = thread->recorder->chaos;
    chaos->settled_events = 0; /* Its end may wake a parent. */
    if (!thread->contender)
        return;
    holds_release(&chaos->holds, thread);
    if (chaos->newborn == thread->contender)
        chaos->newborn = NULL;
    vec_take_out(&chaos->order, thread->contender);
    free(thread->contender);
    thread->contender = NULL;
}

struct chaos *chaos_create(struct recorder *recorder) {
    struct chaos *chaos = alloc_zeroed(sizeof *chaos);
    uint64_t mixed = XXH3_64bits(&recorder->options->seed, sizeof recorder->options->seed);
    chaos->recorder = chaos->holds.recorder = recorder;
    recorder->thread_started = add_thread;
    recorder->thread_ended = remove_thread;
    chaos->holds.temper = &chaos->temper;
    chaos->random_state = memcpy(recorder->random_state, &mixed, sizeof recorder->random_state);
    /* Points slow the program's own code, which can hide a race with the clock. */
    chaos->has_points = engine_offers(recorder->engine, OFFERS_INSTRUMENTS) && chance(chaos, 0.95);
    if (chaos->has_points)
        lottery_add_points(recorder->engine);
    change_temper(chaos);
    chaos->holds.allowance_ns =
        MIN(MAX(8 * chaos->temper.longest_hold_ns, LEAST_ALLOWANCE_NS), LONGEST_HOLD_NS);
    return chaos;
}

void chaos_destroy(struct chaos *chaos) {
    if (!chaos)
        return;
    vec_each (contender, &chaos->order)
        free(*contender);
    vec_free(&chaos->order);
    holds_finish(&chaos->holds);
    lottery_free(&chaos->lottery);
    map_free(&chaos->calls_made);
    free(chaos);
}

uint64_t chaos_delay_ns(const struct chaos *chaos) {
    return holds_real_time(&chaos->holds) + chaos->lottery.stops * NS_PER_STOP;
}
