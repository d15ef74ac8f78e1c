/* sites.h: the instructions that a replay has met, and what their files say of them. */
#pragma once

#include "report/profile/binary.h"
#include "report/races/roles.h"
#include "report/races/sources.h"
#include "tracee/space.h"
#include "translate/decode.h"

enum code_kind {
    CODE_PROGRAM,
    CODE_STRIPPED,  /* It has no debug information, so its reads are not remembered. */
    CODE_RUNTIME,   /* Only its synchronisation counts, and what it calls. */
    CODE_C_LIBRARY, /* Nor do its calls, or the locks in its own data. */
    CODE_FOREIGN,   /* It has a scheduler or a memory model of its own. */
};

/* Whether its accesses go into the shadow. */
static inline bool code_is_checked(enum code_kind kind) {
    return kind <= CODE_STRIPPED;
}

struct code_file {
    struct binary *binary;
    enum code_kind kind;
    bool uses_asan, was_left_out;
    uint64_t end;            /* Of its image, at link time. */
    struct map sites, roles; /* By address. */
};

enum site_verdict {
    SITE_UNJUDGED,
    SITE_PLAIN,
    SITE_ATOMIC,
    SITE_UNCLEAR, /* Its source does not tell. */
    SITE_UNKNOWN, /* It has no debug information. */
};

struct site {
    uint32_t number;
    uint8_t kind; /* Its file's. */
    bool is_stub;
    uint8_t locked_ways;       /* For site_locked_ways, or 0. */
    struct code_file *file;    /* NULL for generated code. */
    uint64_t address;          /* At link time. */
    const struct role *role;   /* Of the function that starts here, or NULL. */
    const struct role *callee; /* The latest that it has called. */
    enum site_verdict verdict;
    char *doubt;        /* Why it is unclear or unknown. */
    bool is_in_library; /* Its own function is, by its source. */
};

/* The first site stands for accesses that are no longer told apart, and the second for all
 * generated code. */
enum { SITE_BLURRED, SITE_GENERATED };

struct race_sites {
    struct tracefmt_reader *reader;
    struct sources sources;
    VEC(struct site *) all; /* By number. */
    VEC(struct code_file *) files;
    struct map by_object; /* 1 for one that is no ELF file. */
};

void race_sites_start(struct race_sites *sites, struct tracefmt_reader *reader, const char *trace);
void race_sites_free(struct race_sites *sites);

struct site *race_sites_find(struct race_sites *sites, struct space *space, tracee_address pc);

/* Leaves the instruction empty if the `code_file` has no code there. */
void code_file_decode(void *file, tracee_address address, struct instruction *instruction);

/* Whether its locked instruction acquires as well as releases, as a set of `conduct`. */
unsigned site_locked_ways(struct site *site);

/* atomics.c. A load or a store of an atomic is a plain move, so only the source tells. */
enum site_verdict site_judge(struct race_sites *sites, struct site *site);
