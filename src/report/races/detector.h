/* detector.h: the state of one replay in search of races, and what its parts call of each other.
 *
 * Wherever it is in doubt, it takes accesses as ordered. That can hide a race, but makes none up.
 */
#pragma once

#include "engine/access_log.h"
#include "report/races/races.h"
#include "report/races/read_filter.h"
#include "report/races/shadow.h"
#include "report/races/sites.h"

enum { RECENT_SITES = 1 << 15, RECENT_OWNERS = 8 };

/* An instruction, at one time that it ran. */
struct occasion {
    struct site *site;
    const struct actor *actor;
    uint64_t time;
};

struct heap_block {
    tracee_address start;
    uint64_t size, serial;
    struct occasion allocation;
    bool is_freed;
};

struct loaded_file {
    const struct code_file *file;
    uint64_t bias;
};

/* An address space. */
struct view {
    unsigned users;
    bool has_company;             /* Until then there is nothing to check. */
    struct vector_clock departed; /* The ends of its threads. */
    VEC(struct heap_block) blocks;
    struct map blocks_by_start; /* Their indexes, plus one. */
    struct map stack_owners;    /* The latest actor with each thread pointer. */
    VEC(struct loaded_file) files;
    struct recent_site {
        tracee_address pc;
        struct site *site;
    } recent[RECENT_SITES];
    struct shadow shadow;
};

/* A call of a function that has a role, or of a signal handler, which has not returned yet. */
struct open_call {
    const struct role *role;
    tracee_address stack; /* Where its return address is. */
    uint64_t arguments[3];
    uint64_t inner_result;  /* Of the latest call that it has made. */
    struct occasion caller; /* Its site is NULL if that was the C library. */
};

/* A living thread. */
struct runner {
    struct actor *actor;
    struct view *view;
    unsigned conduct;
    unsigned read_locks; /* How many it is known to hold. */
    bool exits_alone;
    bool sleeps; /* Its latest system call does no more than that. */
    uint64_t first_ticks;
    uint64_t turn_start; /* No other thread has run since this time. */
    VEC(struct open_call) calls;
    struct open_call latest_call; /* From the program's own code. */
    tracee_address stack;         /* Some address in it. */
    /* What it will have heard from when its system call returns. */
    bool awaits_kernel;
    tracee_address awaited_futex;
};

/* A variable, a heap block, or a page of other memory. */
struct owner {
    tracee_address start;
    uint64_t size, hash;
};

struct detector {
    const struct race_options *options;
    struct races *races;
    struct race_sites *sites;
    struct map *atomic_words; /* That an earlier replay has found too late, by address. */
    bool must_repeat;         /* This one has added to those. */

    uint64_t head_end; /* The outline's. */
    bool has_met_debug_info;
    struct slots slots;
    struct map runners; /* By id. */
    struct runner *runner, *last_runner;
    struct task *task;
    struct shadow_pool pool;
    struct read_filter *filter;
    struct vector_clock kernel; /* All that threads have told each other through it. */
    struct map raced_pairs;
    struct map raced_words; /* The owner's hash for each address that has had a race. */
    struct owner owners[RECENT_OWNERS];
    size_t owners_found;
    uint64_t allocations;
};

/* follow.c. Returns the verdict of the family's replay. */
int detector_follow(struct detector *detector, const struct replay_options *options,
                    const struct family *family);

/* check.c. All these are for the detector's runner. */

int check_notes(void *context, const struct access_notes *notes);
struct site *check_find_site(struct detector *detector, tracee_address pc);

enum range_use { RANGE_READ, RANGE_WRITTEN, RANGE_FREED };
void check_range(struct detector *detector, struct occasion occasion, tracee_address start,
                 uint64_t size, enum range_use use);

/* Makes the 4 bytes there a word that synchronises, if they are not yet. */
struct sync_word *check_sync_word(struct detector *detector, tracee_address address);
struct vector_clock *check_sync_clock(struct detector *detector, tracee_address address);

/* Whether that is one of the C library's own locks, and orders nothing of the program's. */
static inline bool check_is_private_lock(const struct runner *runner, const struct site *site,
                                         tracee_address pc, tracee_address address) {
    return site->kind == CODE_C_LIBRARY && !(runner->conduct & CONDUCT_SHOWS_LOCKS) &&
           address - (pc - site->address) < site->file->end;
}

/* library.c */

void library_call(struct detector *detector, const struct access_note *note);
void library_return(struct detector *detector, const struct access_note *note);
void library_enter_handler(struct runner *runner, tracee_address stack);

/* kernel.c */

void kernel_enter(struct detector *detector, const struct access_note *note);
void kernel_return(struct detector *detector);

/* findings.c */

struct conflict {
    struct occasion occasions[2]; /* The earlier first. */
    bool writes[2];
    tracee_address address;
};

/* Notes a race, or what is left out. Returns true if the word is to be taken as atomic. */
bool findings_judge(struct detector *detector, const struct conflict *conflict);

/* A word has turned out to be atomic, or a heap block has gone. */
void findings_revise(struct detector *detector, tracee_address address);
void findings_forget(struct detector *detector, tracee_address start, uint64_t size);

static inline size_t recent_site_index(tracee_address pc) {
    return (pc / 2 + (pc >> 29) * 0x2f1b) % RECENT_SITES; /* Files start at round addresses. */
}

static inline struct site *detector_site(struct detector *detector, struct view *view,
                                         tracee_address pc) {
    const struct recent_site *recent = &view->recent[recent_site_index(pc)];
    return __builtin_expect(recent->pc == pc && recent->site, true) ? recent->site
                                                                    : check_find_site(detector, pc);
}
