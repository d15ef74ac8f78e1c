/* state.h: a family as a snapshot takes it, from the recorder or the replayer.
 * No thread has run since its last event, and nothing that the trace has yet to log has changed the
 * family's memory. To read a snapshot back, see tracefmt_snapshot_next in tracefmt.h. */
#pragma once

#include "tracee/space.h"
#include "tracee/task.h"

struct snapshot_thread {
    uint32_t id, process; /* As in the trace. */
    struct task *task;    /* For its space and its memory. It may be asleep in a call. */
    bool can_inject;      /* It is stopped where inject.h can use it. */
    /* As replay has them after its last event. The ticks are the sum of all its events'. */
    struct tracefmt_registers registers;
    uint64_t ticks;
    void *vector_state; /* From portable_get_vector_state. The state owns it. */
    size_t vector_size;
    uint64_t serial; /* From the recorder, for a ring. */
};

struct snapshot_object {
    const struct object *object;
    int shelved; /* The shelf's handle for its content, or -1 to read it where it is mapped. */
    bool is_anonymous; /* It is not in the trace, and counts only if the family maps it. */
};

struct snapshot_state {
    uint64_t event; /* The last whose effects have been applied. */
    VEC(struct snapshot_thread) threads;
    VEC(struct snapshot_object) objects; /* All its mutable ones, whether mapped or not. */
};

void snapshot_state_free(struct snapshot_state *state);
