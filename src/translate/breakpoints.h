/* breakpoints.h: the instruments that stop a replay: at a pc, or at a pc in some state. */
#pragma once

#include "translate/instrument.h"
#include "translate/unit.h"

/* Each includes those before it. The last two have the code of watch.h. */
enum precision { PRECISE, PRECISE_WITH_WRITES, PRECISE_WITH_ACCESSES };

/* Drops the unit's code, unless it is that precise already. From then on each instruction has its
 * own spot and code, and runs exactly once. */
void breakpoints_make_precise(struct unit *unit, enum precision precision);

/* Drops its code if it is more precise than that. */
void breakpoints_relax(struct unit *unit, enum precision precision);

/* In a precise unit, puts an int3 wherever the translation of one of the `pcs` starts. They stay
 * for as long as one task runs it. */
void breakpoints_plant(struct unit *unit, const tracee_address *pcs, size_t count);
void breakpoints_lift(struct unit *unit);

/* The `size` bytes at `address` equal `value`. */
struct probe_condition {
    tracee_address address;
    uint64_t value;
    unsigned size;
};

struct probe {
    struct instrument instrument;
    const struct probe_condition *conditions;
    size_t condition_count;
};

/* Makes code leave the cache at `pc` when all the conditions are met, or when it has counted
 * RUNTIME_ARRIVALS_LEFT down to 0. They can test a register at its RUNTIME_SPILL address. */
struct probe probe_at(tracee_address pc, const struct probe_condition *conditions, size_t count);
