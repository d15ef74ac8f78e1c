/* watching.h: watchpoints that debug registers cannot hold. A step finds from its operands what it
 * has touched. Translated code looks at tables, and leaves any instruction that may touch a watched
 * byte to be stepped: see translate/watch.h. */
#pragma once

#include "engine/engine.h"

/* What a space's tables hold, as hashes. All zeros stands for empty ones. */
struct watch_tables {
    uint64_t filter, lists;
};

/* `traps` may be NULL. */
int watching_publish(struct watch_tables *tables, struct task *task, const struct traps *traps);

/* Whether the task's next instruction is sure to touch a watchpoint, and to go on to `next`. It
 * serves for those in debug registers too. */
bool watching_foresees(const struct traps *traps, struct task *task, tracee_address next);

/* Watched bytes that an instruction may touch. */
struct watched_piece {
    struct watchpoint bytes;
    bool must_change; /* It may leave them alone, as a masked store does. */
    uint64_t hash;
};

struct watched_step {
    struct tracefmt_registers before;
    VEC(struct watched_piece) pieces;
};

/* Call these around a step, and then free the pieces. The second sets `stop->watched`. */
int watching_begin_step(struct watched_step *step, const struct traps *traps, struct task *task,
                        const struct instruction *instruction);
void watching_end_step(struct watched_step *step, const struct traps *traps, struct task *task,
                       struct stop *stop);
