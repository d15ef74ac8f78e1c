/* traps.h: the breakpoints and watchpoints of a debugger. All zeros is an empty set.
 * The same one can be added several times, and must then be removed as often. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "tracee/debug_registers.h"

struct traps {
    VEC(tracee_address) breakpoints;
    VEC(struct watchpoint) watchpoints;
};

void traps_add_breakpoint(struct traps *traps, tracee_address pc);
void traps_remove_breakpoint(struct traps *traps, tracee_address pc);

/* `traps` may be NULL. */
bool traps_has_breakpoint(const struct traps *traps, tracee_address pc);

/* There can be any number, of any size. Both fail only for a range that no program can have. */
int watchpoint_check(struct watchpoint watchpoint);
int traps_add_watchpoint(struct traps *traps, struct watchpoint watchpoint);

/* Returns the first watchpoint that overlaps the range, or NULL. */
const struct watchpoint *traps_find_watchpoint(const struct traps *traps, tracee_address address,
                                               uint64_t length);

/* Returns the watchpoint that a stop's `watched` is part of, or NULL if that is empty. */
const struct watchpoint *traps_find_slot(const struct traps *traps, struct watchpoint slot);

/* Splits the watchpoints into what debug registers can watch, and says if they all fit. */
bool traps_fill_slots(const struct traps *traps, struct watchpoint slots[DEBUG_SLOTS]);

void traps_free(struct traps *traps);
