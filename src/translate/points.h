/* points.h: switch points, the instructions ahead of which a chaos recording can stop a thread.
 *
 * Each has a 32-bit countdown in the process's memory, which every arrival lowers. Code leaves the
 * cache instead of lowering it from 1, so 0 is as good as never. Points may share a slot. */
#pragma once

#include "runtime/runtime.h"
#include "translate/instrument.h"

enum point_kind {
    POINT_SYSCALL,
    POINT_LOCK, /* An atomic operation in a language's runtime library. */
    POINT_ATOMIC,
    POINT_STORE,
    POINT_LOAD,
    POINT_CALL,
    POINT_KINDS
};

enum { POINT_SLOTS_PER_KIND = 1 << 14, POINT_SLOTS = POINT_KINDS * POINT_SLOTS_PER_KIND };

#define POINT_COUNTDOWN(slot) LOW(USUAL_POINTS + sizeof(uint32_t) * (slot))
#define POINT_LAST_SLOT POINT_COUNTDOWN(POINT_SLOTS) /* That of the point where code last left. */

_Static_assert(USUAL_POINTS + sizeof(uint32_t) * POINT_SLOTS < USUAL_SPARE,
               "the countdowns are engine data");

/* A language's runtime library gets only the first two kinds. */
extern const struct instrument switch_points;
