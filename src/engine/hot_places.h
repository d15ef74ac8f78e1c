/* hot_places.h: spares the stops of instructions that keep touching outside memory.
 *
 * Such a place is translated again, by translate/redirect.h. The runtime reaches the memory, or
 * replay's copy, through a window: a second mapping of it, which has rights. */
#pragma once

#include "engine/engine.h"

/* The instruction at the task's pc has faulted on outside memory at `address`. Returns whether the
 * task should have a window on that. */
bool hot_places_note_fault(struct engine *engine, struct task *task, tracee_address address);

/* A recorder opens them while the views have their rights, and closes them for every system call.
 */
int hot_places_open_windows(struct task *task);
int hot_places_close_windows(struct task *task);

/* What a TRACEFMT_OPERAND event tells. */
struct operand {
    tracee_address address;
    uint64_t size;
    const void *bytes; /* NULL for a store. */
};

/* False if the event makes no sense. */
bool operand_of_event(const struct tracefmt_event *event, struct operand *operand);

/* Runs the instruction at the task's pc on replay's copy of the memory, which gets the bytes first.
 * If it faults, the task stays where it is. */
int operand_replay(struct engine *engine, struct task *task, struct operand operand);
