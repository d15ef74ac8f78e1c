/* detour_calls.h: answers the system calls of a function that a debugger has called. No answer is
 * the trace's, and none touches anything outside but reprise's own output. */
#pragma once

#include "replay/history.h"

/* What the calls of one detour share. */
struct detour {
    struct history *history;
    uint64_t began_ns, slept_ns;
    struct map clocks; /* By their number plus 1: what each read as the detour began, plus 1. */
    uint64_t signal_mask;
};

/* `detour` is all zeros, or has been ended. */
void detour_calls_begin(struct detour *detour, struct history *history);
void detour_calls_end(struct detour *detour);

/* For a thread that is just past a `syscall` instruction. Returns the result. */
int64_t detour_calls_answer(struct detour *detour, struct replayed_thread *thread);
