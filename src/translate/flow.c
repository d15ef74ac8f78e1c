#include "translate/flow.h"

#include <sys/param.h>

#define USUAL_SHARE 0.8F
/* A flow is wide if this share of its calls comes from beyond the busiest sites. */
#define WIDE_SHARE 0.2F
enum { BUSY_SITES = 1024 };

static tracee_address widen(const struct source *source, uint32_t low) {
    return source->start + (uint32_t)(low - source->start);
}

static struct node *find(const struct flow *flow, const struct map *places, tracee_address pc) {
    size_t found = map_get(places, pc);
    return found ? &flow->nodes.items[found - 1] : NULL;
}

static void add_node(struct flow *flow, const struct unit *unit, const struct source *source,
                     const struct heat_record *record) {
    const uint8_t *bytes = (const uint8_t *)(record + 1);
    tracee_address pc = widen(source, record->pc);
    const struct unit_entry *entry = unit_find_entry(unit, pc);
    struct node node = {.has_pad = entry && entry->pad, .is_resumed = entry != NULL};
    struct instruction *last;
    size_t done = 0;
    do {
        last = vec_extend(&flow->instructions, 1);
        instruction_decode(last, pc + done, bytes + done, record->size - done);
        variance_restrict(last, source->variances);
        last->spins = node.block.count++ == 0 ? record->spins : 0;
        done += last->length;
    } while (done < record->size && !instruction_ends_block(last));
    if (record->linkage_size)
        instruction_decode(&node.block.linkage, last->target + record->linkage_skip,
                           bytes + record->size, record->linkage_size);
    vec_push(&flow->nodes, node);
}

static void read_records(struct flow *flow, struct map *places, const struct unit *unit,
                         const struct source *source) {
    for (size_t at = 0; at < unit->annex.count;) {
        const struct heat_record *record = (const void *)(unit->annex.items + at);
        at += sizeof *record + record->size + record->linkage_size;
        struct heat heat = heat_of(unit, record);
        tracee_address pc = widen(source, record->pc);
        if (!heat.count)
            continue;
        if (!map_get(places, pc)) {
            add_node(flow, unit, source, record);
            map_put(places, pc, flow->nodes.count);
        }
        struct node *node = find(flow, places, pc);
        node->heat = heat_sum(node->heat, heat);
    }
    const struct instruction *next = flow->instructions.items;
    vec_each (node, &flow->nodes) {
        node->block.instructions = next;
        next += node->block.count;
        node->inflow = node->left = (float)node->heat.count;
        flow->total += node->left;
    }
}

static bool is_wide(const struct flow *flow) {
    float calls = 0, scattered = 0;
    vec_each (node, &flow->nodes)
        calls += node->after_call ? (float)node->heat.count : 0;
    vec_each (node, &flow->nodes)
        if (node->after_call && (float)node->heat.count * BUSY_SITES < calls)
            scattered += (float)node->heat.count;
    return calls >= FLOW_WARM * BUSY_SITES && scattered > WIDE_SHARE * calls;
}

/* Calls between units are not paired, since each side is arranged alone. */
static bool can_pair(const struct node *node, const struct node *target) {
    if (block_last(&node->block)->kind == INSTRUCTION_RETURN)
        return target && target->follows_call;
    return node->after_call && target;
}

static void connect(struct flow *flow, const struct map *places, const struct source *source,
                    struct node *node) {
    const struct instruction *last = block_last(&node->block);
    float count = (float)node->heat.count;
    tracee_address end = instruction_end(last);
    if (block_dispatches(&node->block)) {
        struct node *usual = find(flow, places, widen(source, node->heat.target));
        float share = usual ? MIN(count - node->heat.changes, usual->heat.count) / count : 0;
        node->is_paired = flow->is_wide && can_pair(node, usual);
        if (count >= FLOW_WARM && share >= (node->is_paired ? FLOW_SURE_SHARE : USUAL_SHARE) &&
            !(node->is_paired && last->kind == INSTRUCTION_RETURN))
            node->likely = (struct way){widen(source, node->heat.target), usual, share};
    } else if (instruction_falls_through(last)) {
        node->likely = (struct way){end, find(flow, places, end), 1};
    } else if (last->kind == INSTRUCTION_JUMP || last->kind == INSTRUCTION_CALL) {
        node->likely = (struct way){last->target, find(flow, places, last->target), 1};
        node->is_paired = flow->is_wide && can_pair(node, node->likely.node);
    }
    if (node->is_paired && node->likely.node)
        node->likely.node->is_called = true;
    if (instruction_ticks(last))
        node->unlikely = (struct way){last->target, find(flow, places, last->target), 0};
}

static void explain(const struct node *from, struct way way) {
    if (way.node)
        way.node->inflow = MAX(0, way.node->inflow - way.share * (float)from->heat.count);
}

static bool is_open(const struct node *node) {
    return node->likely.node && node->unlikely.node && node->unlikely.share == 0 &&
           node->likely.share == 1;
}

/* Whether all that is left of its runs must come by the one way that is still open. */
static bool is_settled(const struct node *node) {
    return node->open_ways == 1 && !node->has_pad;
}

/* Only blocks are counted, so a branch's shares follow from the counts of its targets. */
static void split(struct node *node, bool must_guess) {
    struct node *onward = node->likely.node, *taken = node->unlikely.node;
    float count = (float)node->heat.count, share;
    float most = MIN(1, taken->inflow / count), least = 1 - MIN(1, onward->inflow / count);
    if (is_settled(onward) || is_settled(taken))
        share = is_settled(onward) ? least : most;
    else if (must_guess)
        share = most / MAX(most + 1 - least, 1e-9F);
    else
        return;
    node->unlikely.share = MAX(share, 1e-9F);
    node->likely.share = 1 - share;
    onward->open_ways--;
    taken->open_ways--;
    explain(node, node->likely);
    explain(node, node->unlikely);
}

static void estimate_shares(struct flow *flow) {
    enum { PASSES = 4 };
    vec_each (node, &flow->nodes) {
        if (is_open(node)) {
            node->likely.node->open_ways++;
            node->unlikely.node->open_ways++;
            continue;
        }
        if (node->unlikely.node) {
            node->unlikely.share = 1;
            node->likely.share = 0;
        }
        explain(node, node->likely);
        explain(node, node->unlikely);
    }
    for (int pass = 1; pass <= PASSES; pass++)
        vec_each (node, &flow->nodes)
            if (is_open(node))
                split(node, pass == PASSES);
}

static void feed(struct node *from, struct node *to, float share) {
    const struct instruction *last = block_last(&from->block);
    if (to && share * (float)from->heat.count >= USUAL_SHARE * (float)to->heat.count &&
        last->kind != INSTRUCTION_RETURN &&
        (instruction_is_call(last) || to->block.instructions->pc > last->pc))
        to->feeder = from;
}

void flow_find(struct flow *flow, const struct unit *unit, const struct source *source,
               bool must_pair) {
    struct map places = {0};
    *flow = (struct flow){0};
    read_records(flow, &places, unit, source);
    vec_each (node, &flow->nodes) {
        const struct instruction *last = block_last(&node->block);
        if (instruction_is_call(last) &&
            (node->after_call = find(flow, &places, instruction_end(last))))
            node->after_call->follows_call = true;
    }
    flow->is_wide = must_pair || is_wide(flow);
    vec_each (node, &flow->nodes)
        connect(flow, &places, source, node);
    map_free(&places);
    estimate_shares(flow);
    vec_each (node, &flow->nodes) {
        struct way first = node->likely;
        if (node->unlikely.share > first.share) {
            node->likely = node->unlikely;
            node->unlikely = first;
        }
        feed(node, node->is_paired ? NULL : node->likely.node, node->likely.share);
        feed(node, node->unlikely.node, node->unlikely.share);
        feed(node, node->after_call, 1);
    }
}

void flow_free(struct flow *flow) {
    vec_free(&flow->instructions);
    vec_free(&flow->nodes);
}
