/* notes.h: what passes between a crew's leader and its hands.
 * A hand gets the index of each piece on its socket, and answers with notes. When the leader has
 * no more, it sends its result and exits with 0. It gives up by exiting in any other way. */
#pragma once

#include "base/tally.h"
#include "replay/echo.h"

enum note_kind {
    NOTE_OUTPUT,
    NOTE_MESSAGE,    /* Lines for standard error. */
    NOTE_DIVERGENCE, /* The same, and the hand's last. */
    NOTE_DONE,       /* The piece has matched. */
};

/* `text.size` bytes follow it. */
struct note {
    enum note_kind kind;
    struct utterance text;
};

/* Memory that a hand shares with the leader. */
struct slate {
    _Alignas(64) _Atomic uint64_t reached; /* Earlier events have matched, and had their notes. */
    /* Set before it exits. */
    uint64_t doubted_event;
    struct tally_share tallies;
    char failure[256];
};
