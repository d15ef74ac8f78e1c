/* trail.h: the notes in which a translation can say what it has run, for profiles.
 *
 * Such a translation is made of runs: blocks that fall into each other, and that no branch enters
 * but at the first. Each way out of a run is a stretch, and appends that stretch's id to the trail.
 * A call, return or indirect jump is noted before it runs, and with rsp. */
#pragma once

#include "runtime/runtime.h"
#include "tracee/layout.h"
#include "translate/instrument.h"
#include "translate/unit.h"

/* The trail lies in the spare part of the low range, usually at these addresses. Ids go into one
 * of two halves, each of which ends in a page that faults. For each id there is a word in
 * TRAIL_STACKS. The cursor takes the place of the first budget, and so is mostly in r10: in memory
 * each note would wait for the last. */
enum {
    TRAIL_IDS = USUAL_END - (8 << 20),
    TRAIL_HALF_BYTES = 1 << 20,
    TRAIL_STACKS = TRAIL_IDS + 2 * TRAIL_HALF_BYTES,
    TRAIL_END = TRAIL_STACKS + 4 * TRAIL_HALF_BYTES,
};

_Static_assert(USUAL_BATON + RUNTIME_BATON_BYTES <= TRAIL_IDS &&
                   TRAIL_END <= USUAL_END - RUNTIME_FILES_BYTES,
               "it lies between those");

/* An id is a unit's tag, above an index in that unit's stretches. */
enum { TRAIL_INDEX_BITS = 21, TRAIL_LOW_TAG = ZONE_SLOTS, TRAIL_UNIT_TAGS };

static inline unsigned trail_tag_of(struct cache_address base) {
    if (layout_block_of(base))
        return base.value % LAYOUT_BLOCK_BYTES / UNIT_ALIGNMENT;
    return base.value == USUAL_UNIT ? TRAIL_LOW_TAG : (base.value - ZONE_START) / ZONE_STRIDE;
}

static inline struct cache_address trail_unit_base(tracee_address block, unsigned tag) {
    if (block)
        return (struct cache_address){block + (uint64_t)tag * UNIT_ALIGNMENT};
    return (struct cache_address){tag == TRAIL_LOW_TAG ? USUAL_UNIT : zone_slot_start(tag)};
}

extern const struct instrument trail_instrument;

/* One way out of a run. All but the pcs are offsets in its unit. */
struct unit_stretch {
    tracee_address pc, target;
    uint32_t start, end; /* Of the run's code. */
    uint32_t noted;      /* Just past its note. */
    uint32_t shapes;
    uint16_t count;
    uint8_t exit;
};

/* A view of a unit's annex. They are in order of `start`. */
struct unit_stretches {
    struct unit_stretch *items;
    size_t count;
};

static inline struct unit_stretches trail_stretches(const struct unit *unit) {
    return (struct unit_stretches){(void *)unit->annex.items,
                                   unit->annex.count / sizeof(struct unit_stretch)};
}

/* What a stretch's last instruction does. */
enum stretch_exit {
    STRETCH_FALLS_THROUGH,
    STRETCH_TAKES_BRANCH,
    STRETCH_JUMPS,
    /* These are noted with rsp. */
    STRETCH_CALLS,
    STRETCH_CALLS_INDIRECTLY,
    STRETCH_JUMPS_INDIRECTLY,
    STRETCH_RETURNS,
};

static inline bool stretch_exit_has_stack(enum stretch_exit exit) {
    return exit >= STRETCH_CALLS;
}

/* For a conditional branch, when it is taken. */
enum stretch_exit stretch_exit_of(const struct instruction *instruction);

/* A stretch describes each of its instructions in one byte. */
enum { SHAPE_LENGTH = 0x0f, SHAPE_TICKS = 0x80 };

static inline uint8_t shape_of(const struct instruction *instruction) {
    return instruction->length | (instruction_ticks(instruction) ? SHAPE_TICKS : 0);
}
