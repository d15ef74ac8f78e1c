/* place.h: a point in a recording, as users type and see it. No form needs quoting in a shell.
 *
 *     4711             just after that event
 *     12.5s  -1m30s    just after the last event by that time, from the start or the end
 *     4711+120+3@4107  after event 4711, when the next event's thread has made 120 more ticks and
 *                      then 3 more instructions, with thread 4107 selected
 *     4711+end@4107    the same, when only the next event's effects are still to come
 *
 * A pass of a loop that has no tick counts as one. An exact place depends only on the trace. */
#pragma once

#include <tracefmt.h>

#include "outline/times.h"

enum place_kind { PLACE_EVENT, PLACE_TIME, PLACE_TIME_LEFT, PLACE_EXACT };

struct place {
    enum place_kind kind;
    uint64_t event; /* The last that is done. */
    uint64_t ns;    /* For the times. */
    uint64_t ticks, steps;
    bool arrived;
    uint32_t thread;
};

/* Blanks around it do not count. */
int place_parse(const char *text, struct place *place);

/* The caller frees it. */
char *place_text(const struct place *place);

/* Turns a time into an event, and fails if the trace does not last so long. Moves the reader. */
int place_resolve(struct place *place, const struct times *times, struct tracefmt_reader *reader);
