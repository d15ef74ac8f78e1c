/* profile.h: what a replay ran, counted exactly, and the formats that it can be written in. */
#pragma once

#include <stdio.h>

#include "outline/codec.h"
#include "outline/outline.h"
#include "replay/replay.h"
#include "report/profile/passage.h"
#include "report/profile/perf_map.h"

struct profile;

struct profile_format {
    const char *name;
    uint32_t exact_depth;  /* See call_tree.h. */
    bool counts_transfers; /* It needs the targets of indirect calls and jumps. */
    bool takes_one_binary;
    int (*write)(struct profile *profile, FILE *out);
};

extern const struct profile_format text_format, folded_format, lcov_format, bolt_format;

struct profile_options {
    struct replay_options replay; /* Without an observer. */
    const struct profile_format *format;
    const struct outline *outline; /* Of the whole trace. */
    struct process_choice process;
    uint64_t from_event, to_event; /* What ran after the one, up to the other, counts. */
    const char *binary;            /* As the user named it, or NULL for all. */
    const char *program;           /* The path of the last that the process, or the first, ran. */
    size_t row_limit;              /* For text: how many functions, or 0 for all. */
};

struct profile {
    const struct profile_options *options;
    VEC(struct binary *) binaries;
    struct functions functions;
    struct call_tree tree;
    uint64_t instructions, ticks; /* In all binaries. */

    /* For passage.c. */
    struct map passages;    /* By hash. */
    struct map generated;   /* Binaries, by process. */
    struct map other_files; /* The ids of objects that are no ELF files. */
    struct perf_maps *perf_maps;
};

/* Replays the trace from its start, and returns the verdict. Only with REPLAY_MATCHED is the
 * profile whole. Call profile_free afterwards, even on failure. */
int profile_collect(const struct profile_options *options, struct profile *profile);
void profile_free(struct profile *profile);

/* follow.c */

/* One replay, into an empty profile. `ticks` is what the trace has for the part that counts. */
int profile_follow_replay(struct profile *profile, uint64_t *ticks);

/* Of the call stacks in the program with that name. */
struct call_node *profile_root_for(struct profile *profile, const char *program);

/* merge.c */

/* The second adds to a profile what the first has saved of another, from the same trace. Neither
 * may have been added up. */
void profile_save(const struct profile *profile, struct codec *codec);
int profile_merge(struct profile *profile, struct codec *codec);

/* names.c */

/* Gives each function a name that is safe to print, and says which binaries lack symbols. */
void names_assign(struct profile *profile);

/* Replaces each of the strings that is a C++ or Rust symbol. Any may be NULL. */
void names_demangle(char **const *names, size_t count);
