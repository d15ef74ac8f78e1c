#include "translate/strand.h"

#include <sys/param.h>

#include "base/debug.h"
#include "runtime/runtime.h"

/* Shares of a block's runs: to fall into it, and to have it as one's own. */
#define FALLING_SHARE 0.35F
#define OWNING_SHARE 0.9F
/* Shares that must stay in a copy: of a function until it returns, and of a loop for a pass. */
#define INLINED_SHARE 0.7F
#define UNROLLED_SHARE 0.9F

enum {
    MOST_COOLING = 64, /* What is so much colder than a strand's start belongs elsewhere. */
    LOOKAHEAD_BLOCKS = 24,

    /* Copies, in instructions. A place earns them by its share of all the blocks that run. */
    COPIES_FOR_ALL_RUNS = 400000,
    ALWAYS_COPIED = 8,
    MOST_INLINED = 160,
    MOST_UNROLLED = 64,

    MOST_DEPTH = 6,
    MOST_PASSES = 4,
};

bool strand_would_own(const struct node *node, float runs) {
    return !node->is_placed && runs >= OWNING_SHARE * node->left;
}

static struct step *add_step(struct strand *strand, struct node *node, float runs) {
    strand->instructions += node->block.count;
    vec_push(&strand->steps, (struct step){node, runs, false, false, node->likely, node->unlikely});
    return &strand->steps.items[strand->steps.count - 1];
}

static struct step *last_step(const struct strand *strand) {
    return &strand->steps.items[strand->steps.count - 1];
}

/* loop and jrcxz cannot be turned round. */
static bool is_rigid(const struct node *node) {
    return block_last(&node->block)->kind == INSTRUCTION_COUNT_BRANCH;
}

/* Adds the likely way from the last step's call to its return. False if that is not to be had. */
static bool add_callee(struct strand *strand, size_t most_instructions, float least_share) {
    struct node *returns[MOST_DEPTH];
    size_t depth = 0;
    float share = 1;
    for (struct step *step = last_step(strand);;) {
        const struct instruction *last = block_last(&step->node->block);
        if (instruction_is_call(last)) {
            if (depth == MOST_DEPTH || !step->node->after_call)
                return false;
            returns[depth++] = step->node->after_call;
        } else if (last->kind == INSTRUCTION_RETURN) {
            ASSERT(depth > 0);
            depth--;
            step->onward = (struct way){returns[depth]->block.instructions->pc, returns[depth], 1};
            if (depth == 0)
                return true;
        }
        struct way way = step->onward;
        share *= way.share;
        if (!way.node || is_rigid(way.node) || share < least_share ||
            strand->instructions + way.node->block.count > most_instructions)
            return false;
        step = add_step(strand, way.node, step->runs * way.share);
    }
}

/* How many instructions may be copied for the sake of the last step. */
static size_t allowance(const struct strand *strand, const struct flow *flow, size_t most) {
    float runs = last_step(strand)->runs;
    float earned = ALWAYS_COPIED + runs / flow->total * COPIES_FOR_ALL_RUNS;
    most = MIN(most, REGION_MAX_INSTRUCTIONS - strand->instructions);
    return runs < FLOW_WARM ? 0 : (size_t)MIN(earned, (float)most);
}

static bool try_inlining(struct strand *strand, const struct flow *flow) {
    size_t count = strand->steps.count, instructions = strand->instructions;
    if (!add_callee(strand, instructions + allowance(strand, flow, MOST_INLINED),
                    flow->is_wide ? FLOW_SURE_SHARE : INLINED_SHARE)) {
        strand->steps.count = count;
        strand->instructions = instructions;
        return false;
    }
    for (struct step *step = strand->steps.items + count; step <= last_step(strand); step++)
        step->node->left = MAX(0, step->node->left - step->runs);
    return true;
}

static void turn(struct step *step) {
    struct way onward = step->onward;
    step->onward = step->aside;
    step->aside = onward;
}

/* If the last step branches back to the last entry, adds passes, which can then share a charge. */
static void try_unrolling(struct strand *strand, const struct flow *flow) {
    size_t last = strand->steps.count - 1, first = last;
    struct step closing = *last_step(strand);
    size_t size = closing.node->block.count, ticks = 1;
    float share = closing.aside.share;
    while (first > 0 && !strand->steps.items[first].is_entry) {
        const struct step *step = &strand->steps.items[--first];
        share *= step->onward.share;
        size += step->node->block.count;
        ticks += instruction_ticks(block_last(&step->node->block));
    }
    const struct step *head = &strand->steps.items[first];
    if (!head->is_entry || closing.aside.node != head->node || share < UNROLLED_SHARE)
        return;
    size_t passes = MIN(MOST_CHARGED_TICKS / ticks, allowance(strand, flow, MOST_UNROLLED) / size);
    for (size_t pass = 1; pass < passes && pass < MOST_PASSES; pass++) {
        turn(last_step(strand));
        for (size_t i = first; i <= last; i++) {
            struct step step = i < last ? strand->steps.items[i] : closing;
            step.is_entry = false;
            *add_step(strand, step.node, step.runs) = step;
        }
    }
}

static bool can_fall(const struct strand *strand, struct way way) {
    float runs = last_step(strand)->runs * way.share;
    return way.node && !way.node->has_entry &&
           strand->instructions + way.node->block.count <= REGION_MAX_INSTRUCTIONS &&
           runs >= FALLING_SHARE * way.node->left &&
           runs * MOST_COOLING >= strand->steps.items->runs;
}

/* Settles where the last step goes onward. That may add copies, of which the last then does. */
static void choose_way(struct strand *strand, const struct flow *flow) {
    struct step *step = last_step(strand);
    const struct node *node = step->node;
    const struct instruction *last = block_last(&node->block);
    if (is_rigid(node)) {
        if (step->onward.pc != instruction_end(last))
            turn(step);
    } else if (instruction_ticks(last)) {
        /* With neither way to fall into, the likelier takes one jump and the other takes two. */
        if (!can_fall(strand, step->onward))
            turn(step);
        try_unrolling(strand, flow);
    } else if (!(instruction_is_call(last) && try_inlining(strand, flow)) && node->is_paired) {
        last_step(strand)->is_paired = true;
        last_step(strand)->onward = (struct way){instruction_end(last), node->after_call, 1};
    }
}

void strand_choose(struct strand *strand, const struct flow *flow, struct node *first, float runs,
                   bool must_enter) {
    strand->steps.count = strand->instructions = 0;
    for (struct node *node = first;;) {
        bool is_entry = must_enter || !strand_would_own(node, runs);
        struct step *step = add_step(strand, node, is_entry ? MAX(runs, node->left) : runs);
        node->has_entry = step->is_entry = is_entry;
        node->is_placed = true;
        node->left = MAX(0, node->left - step->runs);
        choose_way(strand, flow);
        step = last_step(strand);
        if (!can_fall(strand, step->onward))
            return;
        node = step->onward.node;
        runs = step->runs * step->onward.share;
        must_enter = step->is_paired; /* That costs nothing there, and a dispatch may come too. */
    }
}

unsigned strand_parking(struct node *node, struct parking arrival) {
    if (node->has_parking)
        return node->block.parked;
    unsigned read = 0, written = 0;
    const struct node *next = node;
    for (int i = 0; next && i < LOOKAHEAD_BLOCKS && (i == 0 || next != node); i++) {
        const struct instruction *last = block_last(&next->block);
        for (const struct instruction *at = next->block.instructions; at <= last; at++) {
            read |= at->reads & ~written;
            written |= at->writes;
        }
        next =
            instruction_is_call(last) || block_dispatches(&next->block) ? NULL : next->likely.node;
    }
    /* A loop keeps what it writes in place. Otherwise what is not needed stays as it comes. */
    unsigned in_place = next == node ? written : ~arrival.saved & DISPATCH_REGISTERS;
    in_place |= read | (written & ~arrival.parked);
    in_place &= ~(node->is_called << R11); /* That brings rsp. */
    node->has_parking = true;
    return node->block.parked = PARKABLE & ~in_place;
}
