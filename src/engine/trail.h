/* trail.h: tells a reader of every instruction that a replay runs, in order, as stretches of
 * straight-line code. Under `soft` they come from the notes of translate/trail.h, and under `step`
 * one instruction at a time. By the time an engine's call returns, the reader has had them all. */
#pragma once

#include "engine/engine.h"
#include "translate/trail.h"

/* Instructions that ran one after another. Any branch but the last was not taken. */
struct stretch {
    tracee_address pc;
    const uint8_t *shapes;
    size_t count;
    enum stretch_exit exit;
    tracee_address target; /* Of a direct branch, jump or call. */
};

/* What the reader has made of one unit's stretches. */
struct trail_table {
    void **items;
    size_t count;
};

struct trail_notes {
    struct task *task;
    size_t count;
    const uint32_t *ids;
    const tracee_address *stacks; /* For each id whose stretch's exit has one, rsp before that. */
    struct trail *trail;
    const struct trail_table *tables; /* By tag. */
    uint64_t dialect; /* Where this is the same, the same id has the same description. */
};

/* Its functions may be called from another thread, while the caller's waits for the task. */
struct trail_reader {
    void *context;
    /* Returns what stands for the stretch from now on, in every process that has this code here. */
    void *(*describe)(void *context, struct task *task, const struct stretch *stretch);
    void (*follow)(void *context, const struct trail_notes *notes);
};

/* Call it before the tracer starts. `reader` must outlive the engine. */
void engine_leave_trail(struct engine *engine, const struct trail_reader *reader);

/* What `describe` has returned for the stretch, or NULL if trail_describe must be called first. */
static inline void *trail_look_up(const struct trail_table *tables, uint32_t id) {
    const struct trail_table *table = &tables[id >> TRAIL_INDEX_BITS];
    uint32_t index = id % (1 << TRAIL_INDEX_BITS);
    return __builtin_expect(index < table->count, true) ? table->items[index] : NULL;
}

/* Returns false if the program has damaged the trail. */
bool trail_describe(const struct trail_notes *notes, uint32_t id);
