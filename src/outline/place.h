/* place.h: a point in a recording, as users type and see it. No form needs quoting in a shell.
 *
 *     4711             just after that event
 *     12.5s  -1m30s    just after the last event by that time, from the start or the end
 *     4711+120+3@4107  after event 4711, when the next event's thread has made 120 more ticks and
 *                      then 3 more instructions, with thread 4107 selected
 *     4711+end@4107    the same, when only the next event's effects are still to come
 *     4711+120+0x401136.2@4107
 *                      in place of the instructions: when it comes to that pc for the second time.
 *                      The first time needs no number
 *     4711+120+0x401136:5be1f00d.2@4107
 *                      the same, but only times count when its registers have that hash
 *     4711+120+0x401136i2@4107
 *                      inside two inlined functions, which a debugger would hide at their start
 *
 * A pass of a loop that has no tick counts as one. An exact place depends only on the trace. */
#pragma once

#include <tracefmt.h>

#include "outline/outline.h"

enum place_kind { PLACE_EVENT, PLACE_TIME, PLACE_TIME_LEFT, PLACE_EXACT };

struct place {
    enum place_kind kind;
    uint64_t event; /* The last that is done. */
    uint64_t ns;    /* For the times. */
    uint64_t ticks, steps;
    bool arrived;
    uint32_t thread;
    uint64_t pc;   /* Unless 0, `steps` counts the earlier arrivals here. */
    uint32_t hash; /* Unless 0, only those with this place_hash. */
    uint64_t inlined;
};

/* Never 0. */
static inline uint32_t place_hash(const struct tracefmt_registers *registers) {
    return (uint32_t)tracefmt_register_hash(registers) ?: 1;
}

/* Whether a point with these registers is one of those that the place's `steps` count. */
static inline bool place_counts(const struct place *place,
                                const struct tracefmt_registers *registers) {
    return !place->pc ||
           (place->pc == registers->pc && (!place->hash || place->hash == place_hash(registers)));
}

/* Blanks around it do not count. */
int place_parse(const char *text, struct place *place);

/* The caller frees it. */
char *place_text(const struct place *place);

/* Turns a time into an event, and fails if the trace does not last so long. Moves the reader. */
int place_resolve(struct place *place, const struct times *times, struct tracefmt_reader *reader);

/* The same for an end of a stretch, which must be in the trace. If that `is_start`, the last hour
 * of a shorter trace is all of it. */
int place_settle(struct place *place, const struct outline *outline, struct tracefmt_reader *reader,
                 bool is_start);
