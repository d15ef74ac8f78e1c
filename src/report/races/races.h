/* races.h: the data races of a recording. docs/internals/races.md says how they are found. */
#pragma once

#include <stdio.h>

#include "base/clock.h"
#include "outline/place.h"
#include "replay/replay.h"

/* Any of the strings may be NULL. */
struct race_frame {
    char *function, *file, *module;
    int line;
    tracee_address pc;
};

enum race_kind { RACE_READ, RACE_WRITE, RACE_FREE, RACE_ALLOCATE };

struct race_access {
    enum race_kind kind;
    uint32_t thread, process; /* The first is 0 if there is no such access. */
    /* How to find it again: from the thread's birth so many ticks, and on to that instruction. */
    uint64_t birth_event, ticks;
    uint64_t pc_in_page;
    /* Once it has been found. */
    struct place place;
    VEC(struct race_frame) frames;
    bool is_idle;     /* A read whose value may never be used, as if it were not in the source. */
    size_t own_frame; /* The first that is in the user's code, or 0. */
};

struct race {
    struct race_access accesses[2]; /* In the order in which they ran. */
    struct race_access allocation;  /* Of the heap block. */
    tracee_address address;         /* As the second has it. */
    uint64_t write_bytes; /* Of the first write, or 0 for a call or a string instruction. */
    char *variable;       /* Or NULL. */
    char *memory;         /* Such as "8 bytes into a heap block of 64". */
    uint64_t identity; /* A hash of the instructions and the memory, the same in every process. */
};

struct races {
    VEC(struct race) found;
    VEC(char *) left_out; /* Each is a phrase. */
    size_t suppressed;
    bool was_cut_short; /* By the deadline. */
};

struct suppressions {
    VEC(struct suppression {
        char *pattern;
        bool is_for_top; /* Only for the innermost frame. */
    })
    rules;
};

struct race_options {
    struct replay_options replay; /* With an outline, and without an observer. */
    struct process_choice process;
    struct suppressions suppressions;
    bool is_silent;       /* It shows no progress. */
    uint64_t deadline_ns; /* Then it stops searching, and locates what it has. 0 is none. */
};

static inline bool races_are_overdue(const struct race_options *options) {
    return options->deadline_ns && clock_now_ns() > options->deadline_ns;
}

/* Chooses the engine for `options->reader`, or says why the trace will not do. */
int races_prepare(struct replay_options *options);

/* Returns the replay's verdict. Call races_free afterwards, even on failure. */
int races_find(const struct race_options *options, struct races *races);
void races_free(struct races *races);

void race_free(struct race *race);
void races_leave_out(struct races *races, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* families.c: finds the races, without their places and frames. Returns a verdict. */
int races_search(const struct race_options *options, struct races *races);

/* locate.c: gives each access its place and frames. */
int races_locate(const struct replay_options *options, struct races *races);

/* Whether it is in the user's code. */
bool race_frame_is_own(const struct race_frame *frame);

/* suppressions.c */

/* Adds the rules of a file in ThreadSanitizer's format. */
int suppressions_read(struct suppressions *suppressions, const char *path);

/* The same for the file that TSAN_OPTIONS names, if any. */
int suppressions_read_default(struct suppressions *suppressions);
bool suppressions_match(const struct suppressions *suppressions, const struct race *race);
void suppressions_free(struct suppressions *suppressions);

/* text.c */

const char *race_kind_name(enum race_kind kind);

/* The caller frees it. `trace` is as the user would type it. */
char *race_debug_command(const struct race_access *access, const char *trace);
void race_print(FILE *out, const struct race *race, const char *trace);
