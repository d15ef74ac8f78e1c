/* flow.h: the blocks of a unit that have run, and how control went between them.
 * The blocks are exact. All else is an estimate, and may only decide what is faster. */
#pragma once

#include "translate/heat.h"

enum { FLOW_WARM = 256 }; /* Fewer runs than this tell little, and cost little. */

/* A call or a return that misses its pair spoils the prediction of many more, so where they are
 * paired only such a share is relied on. */
#define FLOW_SURE_SHARE 0.98F

struct way {
    tracee_address pc; /* 0 if there is none, or it is not known. */
    struct node *node; /* NULL if that has never run. */
    float share;
};

struct node {
    struct block block;
    struct heat heat;
    /* A call goes to its callee, and a dispatch to its usual target. Only a tick has the second. */
    struct way likely, unlikely;
    struct node *after_call;
    struct node *feeder; /* The one from which nearly all its runs come, other than round a loop. */
    bool is_paired;      /* Its call or return is to be a real one, unless that is inlined. */
    bool is_called, follows_call;
    bool has_pad, is_resumed; /* What the unit's table had for it. */
    /* The runs that are not yet explained, and the branches that may explain them. */
    float inflow;
    unsigned open_ways;

    /* For arrange.c. */
    float left; /* The runs that no copy has taken yet. */
    bool is_placed, has_entry, has_parking, has_new_pad, has_record;
    size_t heaviest_edge; /* 1 + its index. */
};

struct flow {
    VEC(struct instruction) instructions;
    VEC(struct node) nodes;
    float total; /* Of all their counts. */
    /* Calls come from so many places that the CPU would mispredict the dispatches of returns. */
    bool is_wide;
};

/* `source` need not be readable. */
void flow_find(struct flow *flow, const struct unit *unit, const struct source *source,
               bool must_pair);
void flow_free(struct flow *flow);
