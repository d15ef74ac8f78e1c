/* listing.h: writes lines in the order in which they began, each once it has its end.
 * What waits behind a long call goes to a temporary file, so memory is only for the open ones. */
#pragma once

#include <stdio.h>

#include "report/calls/value.h"

struct listing {
    FILE *out;
    const char *separator; /* Between two lines. */
    const char *unended;   /* Ends a line that has got no other end. */

    uint64_t written;
    struct map open;           /* Lines, by id. */
    struct line *first, *last; /* In memory. They follow those in the spool. */
    size_t held_bytes;
    FILE *spool;
    off_t spool_read, spool_end;
    struct line *awaited; /* It has been read from the spool, and is open. */
    text_buffer unwritten;
    uint64_t flushed_ns;
};

int listing_begin(struct listing *listing, uint64_t id, const char *text, size_t size,
                  bool is_whole);

/* An id that is not open is ignored. */
int listing_end(struct listing *listing, uint64_t id, const char *text, size_t size);

/* Writes all that is left, and frees it. */
int listing_finish(struct listing *listing);
