/* follow.h: replays with taps, and pairs each call with its end. */
#pragma once

#include "replay/bounds.h"
#include "report/calls/callees.h"

struct call {
    uint64_t id; /* The same in any replay that starts at the same place. */
    const struct callee *callee;
    struct place place;
    const struct outline_process *process;
    uint64_t words[4];       /* The first arguments, if it stops at its entry. */
    uint64_t return_address; /* Or 0, if it is inlined. */
    uint64_t bias;

    /* For follow.c. */
    struct call *outer; /* The one that made it by a tail call. */
    bool is_listed;
    bool has_faulted; /* At its first instruction, which may then run again. */
};

struct call_end {
    uint64_t event;              /* The next. */
    const struct tap_note *note; /* NULL if it was left without a return. */
    size_t size;                 /* Of the part of the note that is as the callee planned it. */
    bool has_result;             /* Otherwise the note may not have it. */
};

/* A failure ends the replay. A call that is inlined has no end, nor has one that is still under way
 * when its program ends, nor one whose slot cannot be watched. */
struct call_watcher {
    void *context;
    int (*begin)(void *context, const struct call *call, const struct tap_note *note, bool may_end);
    int (*end)(void *context, const struct call *call, const struct call_end *end);
};

struct call_question {
    struct replay_options replay; /* With an outline, and with `soft`. */
    struct callees *callees;
    struct process_choice process;
    bool has_ancestors;    /* What they did before the fork counts as well. */
    struct bound from, to; /* All zeros for none. */
};

/* Returns the verdict. `replay` is the question's, or a hand's. */
int calls_follow(const struct call_question *question, const struct replay_options *replay,
                 const struct call_watcher *watcher);
