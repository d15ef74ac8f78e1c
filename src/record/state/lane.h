/* lane.h: a supervisor thread, its CPU, and the threads that it traces and gives turns to.
 * Whatever a lane does, it does under the recorder's common lock. It steps aside from that only
 * with no draft open: while the program's code runs or is translated, and to wait.
 *
 * A lane needs a standing to begin a turn, and gets it in the order of asking:
 *
 * - RESTING: all that its threads have done is in the trace.
 * - BESIDE: other lanes may be running too. Its calls stop if another process could see what they
 *   do, so that a cause is logged before its effect.
 * - ALONE: all others rest. Only so may it touch their threads, or memory that those can see. */
#pragma once

#include "engine/engine.h"
#include "record/state/thread.h"
#include "tracee/tracer.h"

enum standing { STANDING_RESTING, STANDING_BESIDE, STANDING_ALONE };

enum { SHORTEST_SLICE_NS = 2000000 }; /* When another is waiting. A preemption costs 5% of this. */

struct lane {
    struct recorder *recorder;
    unsigned number, cpu;
    struct tracer tracer;
    struct engine *engine;

    enum standing standing, wanted; /* The second while it waits for that. */
    uint64_t changed_ns;            /* When its standing last did. */
    uint64_t kept_ns;               /* For how long from then others must wait. */

    /* scheduling/ */
    struct thread *current, *next; /* The next only if it must be. */
    struct thread_queue queues[QUEUE_RANKS];
    uint64_t
        busy_passed_ns;   /* Since when woken threads have been going ahead of busy ones, or 0. */
    uint64_t turn_ns;     /* When the current turn began, */
    uint64_t ran_from_ns; /* and how far snapshots have been told of it. */
    uint32_t turns_seen;  /* Of shortcut_turns. */
    unsigned slice_start, run_start, last_chores; /* In the tracer's periods. */
    unsigned flushes_before_run;
    bool slice_given_up;
    bool in_respite; /* The thread that runs has signals blocked until the period ends. */
    struct {
        struct process *process; /* Or NULL. */
        struct lane *to;
        uint64_t began_ns;
    } departure; /* See scheduling/moves.h. */
    struct {
        const struct process *process; /* Or NULL. */
        uint64_t next_claim_ns;
    } chatter; /* See scheduling/balance.h. */

    bool owes_head; /* The snapshots of a ring's lap, which it can take only alone. */

    /* events/ */
    uint64_t stamped_ns, late_turn_ns;
};

/* Adds one to the recorder's. The caller gives it an engine and a thread. */
struct lane *lane_add(struct recorder *recorder, unsigned cpu);

/* Rests, and then waits for the standing. Others will have to wait `kept_ns` for it to give way.
 * It fails once another lane has. */
int lane_stand(struct lane *lane, enum standing standing, uint64_t kept_ns);
void lane_rest(struct lane *lane);

bool lane_is_alone(const struct lane *lane);

/* Whether another waits for it to rest, and whether that has waited long enough. */
bool lane_is_in_the_way(const struct lane *lane);
bool lane_must_give_way(const struct lane *lane);

/* Whether any other has a task. */
bool lane_has_neighbours(const struct lane *lane);

/* Whether all others have been resting since then, and want nothing. */
bool lane_has_had_quiet(const struct lane *lane, uint64_t since_ns);

/* Whether a space of another lane shows the object. With `runs`, only one that may be running. */
bool lane_shares_object(const struct lane *lane, const struct object *object, bool runs);
