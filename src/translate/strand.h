/* strand.h: chooses blocks that are likely to run one after the other, through calls and returns.
 *
 * Other code can branch only to an entry. Between entries the blocks are the strand's own copies,
 * so ticks can be charged ahead and registers can stay where they are. */
#pragma once

#include "translate/flow.h"

struct step {
    struct node *node;
    float runs;
    bool is_entry;
    bool is_paired;    /* A paired call goes onward to where it returns. */
    struct way onward; /* Where its code falls through to. The next step, if any, is there. */
    struct way aside;  /* Where its tick branches off to. */
};

struct strand {
    VEC(struct step) steps;
    size_t instructions; /* At most REGION_MAX_INSTRUCTIONS. */
};

/* Replaces the strand with one that comes to `first` about `runs` times. */
void strand_choose(struct strand *strand, const struct flow *flow, struct node *first, float runs,
                   bool must_enter);

/* Whether a strand that came to the node so many times would have it as its own. */
bool strand_would_own(const struct node *node, float runs);

/* The registers that all branches to the node must park. The first to ask brings `arrival`. */
unsigned strand_parking(struct node *node, struct parking arrival);
