/* excursion.h: one run of a task in the code cache, from the program's state back to it. */
#pragma once

#include "engine/backend.h"
#include "runtime/runtime.h"
#include "translate/unit.h"

/* Beside the EXIT_ reasons: the task was stopped from outside, or faulted. */
enum { EXIT_NONE = 1 << EXIT_REASON_BITS };

struct excursion {
    struct cache_address address;     /* Where to enter. */
    int64_t budgets[RUNTIME_BUDGETS]; /* What it may count; afterwards, what it did. */
    bool may_pass;                    /* The baton. Afterwards: it has been passed. */
    uint64_t cursor; /* For NEEDS_CURSOR: what it starts with, and then ends with. */

    int reason;
    struct unit *unit; /* For the reasons that have one. */
    unsigned generation;
    uint32_t offset;
    struct unit_link link;
    /* For EXIT_BUDGET. */
    int empty_budget;
    uint32_t wanted_ticks;
};

/* Returns 1 if it has filled in `stop` for the engine's caller, or 0 if the engine must act.
 * Either is for `stop->task`. */
int excursion_run(struct engine *engine, struct task *task, struct excursion *excursion,
                  struct stop *stop);
