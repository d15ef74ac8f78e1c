/* order.h: takes the notes of all pieces as they come, and shows them in the order of their events.
 * A note waits until every piece has matched up to its event. */
#pragma once

#include "replay/spread/crew.h"
#include "replay/spread/notes.h"
#include "replay/spread/plan.h"

struct queue {
    VEC(char) bytes;
    size_t shown, whole; /* Up to there, its notes have been shown, and have come in full. */
    uint64_t reached;    /* It has no more to say about earlier events. */
    bool is_done, has_diverged;
};

struct order {
    const struct plan *plan;
    const struct replay_options *options;
    const struct crew_job *job;
    struct shown *shown;
    struct echo echo;
    uint64_t said_event;  /* The last whose messages an earlier attempt has shown. */
    struct queue *queues; /* One for each piece. */
    VEC(size_t) open; /* The pieces that have begun by the last event shown, and are not over. */
    size_t opened;
    size_t awaited; /* The piece that holds up the others. */
    size_t held_bytes;
};

void order_start(struct order *order, const struct plan *plan, const struct replay_options *options,
                 const struct crew_job *job, struct shown *shown);
void order_free(struct order *order);

void order_add(struct order *order, size_t piece, const void *bytes, size_t size);

/* Shows all that can be. Returns 1 once that has ended with a divergence. */
int order_show(struct order *order);

static inline bool order_is_over(const struct order *order) {
    return order->opened == order->plan->pieces.count && order->open.count == 0;
}

static inline bool queue_has_note(const struct queue *queue) {
    return queue->shown < queue->whole;
}
