/* echo.h: shows the replayed program's output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What one call wrote, or a part of that. */
struct utterance {
    uint64_t event;
    uint32_t process, size;
    uint8_t fd;   /* Standard output or error. */
    bool goes_on; /* It is not the first part. */
};

/* How much of a replay has been shown, so that another can take over and repeat nothing. */
struct shown {
    uint64_t bytes; /* Of output. */
    uint64_t event; /* The last that had a message. */
};

/* All zeros is at the start of the output. */
struct echo {
    uint64_t bytes;
    bool mid_line[3]; /* For each stream. */
};

/* Leaves out what `shown` has had, and adds the rest to it. That may be NULL. */
int echo_show(struct echo *echo, struct shown *shown, bool marks, struct utterance utterance,
              const char *bytes);
