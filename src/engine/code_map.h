/* code_map.h: which unit translates which code, in one address space.
 *
 * A file's untouched code at its stable address has a shared unit. All other code goes into a unit
 * of the space's own. While
 * seals are used a second such unit takes its place, and while a probe is set a third stands in for
 * them all. */
#pragma once

#include "engine/backend.h"
#include "engine/seals.h"
#include "translate/region.h"

/* Gives a new image its map. */
void code_map_start(struct task *task);

/* Gives a forked child a copy of its parent's. */
void code_map_inherit(struct task *child, const struct task *parent);

struct seals *code_map_seals(const struct task *task);

/* Decides whether the task runs with seals, and drops code that trusted a broken one. Call it
 * before code_map_resolve. */
int code_map_check_seals(struct task *task, bool allowed);

/* Finds the unit for `pc`, mapping it into the task if need be, and describes the code around `pc`.
 * `*unit` is NULL if the program cannot execute there. */
int code_map_resolve(struct engine *engine, struct task *task, tracee_address pc,
                     struct unit **unit, struct source *source);

/* Maps the counters of the units that count. That may clear one, so call it before translating. */
int code_map_add_counters(struct engine *engine, struct task *task);

/* Brings the runtime's tables up to date. Call it last before the task runs. */
int code_map_publish(struct task *task);

/* A number for the units as last published. No other task's space has it, and it changes whenever a
 * unit comes, goes or is cleared. */
uint64_t code_map_edition(const struct task *task);

/* The unit that contains the cache address, or NULL. */
struct unit *code_map_unit_at(const struct task *task, struct cache_address address);

/* After EXIT_STALE from the block at `offset`. */
void code_map_note_stale(struct task *task, const struct unit *unit, uint32_t offset);

/* `probe` must live until it is replaced by NULL. */
void code_map_set_probe(struct task *task, const struct instrument *probe);

/* Makes precise each unit that the engine's traps concern. Call it before translating. */
int code_map_follow_traps(struct engine *engine, struct task *task);

/* Puts the breakpoints into those units, and takes them out again after the task's run. */
void code_map_plant(struct task *task, const struct traps *traps);
void code_map_lift(struct task *task);

/* The unit that translates the pc, or NULL. */
struct unit *code_map_unit_for(const struct task *task, tracee_address pc);
