#include "record/scheduling/spinners.h"

#include <sys/param.h>

#include "base/error.h"
#include "record/chaos/spin.h"

enum { PREEMPTIONS_FOR_A_LOOK = 8, RUNS_AFTER_A_SPIN = 32 };

void spinners_note_preemption(struct thread *thread) {
    thread->spinning.watched_runs = thread->spinning.preemptions++ % PREEMPTIONS_FOR_A_LOOK == 0 &&
                                    engine_offers(thread->lane->engine, OFFERS_CHEAP_PAUSES);
}

int spinners_run(struct thread *thread, uint64_t tick_limit, struct stop *stop) {
    struct engine *engine = thread->lane->engine;
    struct task *task = thread->task;
    if (!thread->spinning.watched_runs || tick_limit == NO_TICK_LIMIT)
        return engine_run(engine, task, tick_limit, stop);
    struct spin_watch watch;
    bool moved = false, looks, spins;
    spin_watch_start(&watch, task);
    do {
        uint64_t limit = MIN(tick_limit, watch.next_look);
        TRY(engine_run_to_tick(engine, task, limit, stop));
        moved |= stop->moved;
        looks = stop->kind == STOP_PAUSED && !stop->at_point && !stop->watched.length &&
                task->ticks == limit && limit < tick_limit;
        spins = looks && spin_watch_look(&watch, task);
    } while (looks && !spins);
    stop->moved = moved;
    stop->at_point |= spins;
    thread->spinning.watched_runs = spins ? RUNS_AFTER_A_SPIN : thread->spinning.watched_runs - 1;
    if (spins)
        thread->spinning.preemptions = 0;
    return 0;
}
