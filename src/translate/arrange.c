/* Emits strands, and links them. A branch that leaves a strand is an edge, and notes the state in
 * which it does. Its target either takes that state over, or a detour adapts it. */
#include "translate/arrange.h"

#include <sys/param.h>

#include "base/debug.h"
#include "base/tally.h"
#include "runtime/runtime.h"
#include "translate/marks.h"
#include "translate/spin.h"
#include "translate/strand.h"

#define HEAVY_SHARE 0.2F /* A way that is taken so often is spared a detour. */

struct edge {
    struct branch branch; /* Its site is 0 once it leads somewhere. */
    struct node *to;
    struct credit credit;
    float runs;
    bool is_call; /* A paired one. It has rsp in r11, or with no target in rcx for a dispatch. */
};

struct arranger {
    struct emitter emitter; /* First, so that a hook can find the rest. */
    struct flow flow;
    struct strand strand;
    const struct step *step; /* The one being emitted. */
    VEC(struct edge) edges;
    bool is_full;
};

static void add_edge(struct arranger *arranger, uint32_t site, struct way way, float runs,
                     bool is_call) {
    struct emitter *emitter = &arranger->emitter;
    struct unit_link link = {way.pc, site, emitter->parking};
    struct branch branch = {link, way.node ? &way.node->block : NULL, emitter->block};
    vec_push(&arranger->edges, (struct edge){branch, way.node, emitter->credit, runs, is_call});
    size_t *heaviest = way.node && !is_call ? &way.node->heaviest_edge : NULL;
    if (heaviest && (!*heaviest || arranger->edges.items[*heaviest - 1].runs < runs))
        *heaviest = arranger->edges.count;
}

static bool is_heavy(const struct step *step) {
    return step->aside.node && step->aside.share >= HEAVY_SHARE &&
           !strand_would_own(step->aside.node, step->runs * step->aside.share);
}

static void emit_tick(struct arranger *arranger, const struct instruction *branch) {
    struct emitter *emitter = &arranger->emitter;
    const struct step *step = arranger->step;
    emit_spot_at(emitter, branch->pc);
    if (is_heavy(step)) {
        unsigned parked = strand_parking(step->aside.node, emitter->parking);
        if (step->aside.share < step->onward.share) /* Moving r10 there and back costs more. */
            parked = (parked & DISPATCH_REGISTERS) | (emitter->parking.parked & BUDGET_REGISTER);
        parking_prepare(&emitter->parking, emitter->hot, parked);
    }
    emitter->credit.ticks--;
    int condition = (branch->opcode & 0xf) ^ (step->aside.pc != branch->target);
    add_edge(arranger, put_jump(emitter->hot, condition), step->aside,
             step->runs * step->aside.share, false);
}

/* Falls through if the pc in r11 is the usual one. */
static void emit_guard(struct emitter *emitter, tracee_address usual) {
    struct parking parking = emitter->parking;
    unit_patch(emitter->unit, put_jump_unless_r11(emitter->hot, usual), *emitter->cold.end);
    put_refund(emitter->cold, &parking, emitter->credit);
    parking_park(&parking, emitter->cold, BUDGET_REGISTER);
    put_dispatch(emitter->cold);
}

static void emit_paired_call(struct arranger *arranger, const struct instruction *call) {
    struct emitter *emitter = &arranger->emitter;
    struct code hot = emitter->hot;
    struct way callee = arranger->step->node->likely;
    if (emit_departure(emitter, call) && callee.node)
        emit_guard(emitter, callee.pc);
    unsigned parked = callee.node ? strand_parking(callee.node, parking_only(PARKABLE)) : PARKABLE;
    parking_prepare(&emitter->parking, hot, parked);
    add_edge(arranger, put_paired_call(hot, instruction_end(call), callee.node ? R11 : RCX), callee,
             arranger->step->runs, true);
    put_move(hot, RSP, RCX);
    unit_patch(emitter->unit, put_jump_unless_r11(hot, instruction_end(call)), UNIT_FIRST_CODE);
    emitter->parking = parking_only(PARKABLE);
}

static void emit_paired_return(struct emitter *emitter, const struct instruction *instruction) {
    emit_departure(emitter, instruction);
    parking_park(&emitter->parking, emitter->hot, BUDGET_REGISTER);
    put_paired_return(emitter->hot);
}

/* Whether the block's end can leave credit for the next. Otherwise it is emitted as usual. */
static bool carries_credit(const struct step *step) {
    enum instruction_kind kind = block_last(&step->node->block)->kind;
    return kind != INSTRUCTION_COUNT_BRANCH && kind <= INSTRUCTION_RETURN && !step->is_paired &&
           (step->onward.node || !block_dispatches(&step->node->block));
}

static void emit_end(struct emitter *emitter, const struct instruction *last) {
    struct arranger *arranger = (struct arranger *)emitter;
    if (last->kind == INSTRUCTION_BRANCH)
        emit_tick(arranger, last);
    else if (arranger->step->is_paired && instruction_is_call(last))
        emit_paired_call(arranger, last);
    else if (arranger->step->is_paired)
        emit_paired_return(emitter, last);
    else if (!instruction_ends_block(last) || !carries_credit(arranger->step))
        emit_instruction(emitter, last);
    else if (last->kind != INSTRUCTION_JUMP && emit_departure(emitter, last))
        emit_guard(emitter, arranger->step->onward.pc);
}

/* Other code may come there, or the runtime may read the ticks. */
static bool needs_no_credit(const struct step *step) {
    return step->is_entry || step->node->block.instructions->spins || !carries_credit(step);
}

/* How many ticks to charge at this step, if it finds no credit. */
static unsigned ticks_ahead(const struct strand *strand, const struct step *first) {
    const struct step *end = strand->steps.items + strand->steps.count;
    unsigned ticks = 0;
    for (const struct step *step = first; step < end; step++) {
        if (step == first ? !carries_credit(step) : needs_no_credit(step))
            break;
        if (instruction_ticks(block_last(&step->node->block)) &&
            (++ticks == MOST_CHARGED_TICKS || is_heavy(step)))
            break;
    }
    return MAX(ticks, 1);
}

static void settle(struct emitter *emitter, tracee_address pc) {
    emit_spot_at(emitter, pc);
    put_refund(emitter->hot, &emitter->parking, emitter->credit);
    emitter->credit.ticks = 0;
}

static void emit_entry(struct emitter *emitter, struct node *node) {
    tracee_address pc = node->block.instructions->pc;
    parking_prepare(&emitter->parking, emitter->hot, strand_parking(node, emitter->parking));
    emitter->parking = parking_only(node->block.parked);
    if (node->is_called) { /* Calls come to the end of a nop, which has what they need. */
        emit_spot_at(emitter, pc);
        PUT(emitter->hot, 0x0f, 0x1f, 0x80, 0);
        put_move(emitter->hot, RSP, R11);
    }
    node->block.offset = *emitter->hot.end;
    emit_spot(emitter, pc)->starts_block = true;
}

static void emit_step(struct arranger *arranger, const struct step *step) {
    struct emitter *emitter = &arranger->emitter;
    struct node *node = step->node;
    struct block *block = &node->block;
    tracee_address pc = block->instructions->pc;
    emitter->is_hot = node->heat.count >= FLOW_WARM;
    if (needs_no_credit(step))
        settle(emitter, pc);
    if (step->is_entry)
        emit_entry(emitter, node);
    if (marks_of(block) && (step->is_entry || !marks_carry_over(emitter->block, block))) {
        emit_spot_at(emitter, pc);
        marks_put(emitter->hot, marks_of(block));
    }
    if (step->is_entry)
        block->past_marks = *emitter->hot.end;
    emitter->block = block;
    arranger->step = step;
    if (block->instructions->spins)
        emit_spin(emitter, block->instructions);
    emitter->counters = 0;
    if (!node->has_record || emitter->unit->counts)
        heat_begin_block(emitter, node->has_record ? (struct heat){0} : node->heat);
    node->has_record = true;
    emit_counted(emitter, ticks_ahead(&arranger->strand, step), emit_end);
}

static void emit_jump(struct arranger *arranger, struct way way, float runs, bool is_call) {
    struct emitter *emitter = &arranger->emitter;
    emit_spot_at(emitter, way.pc);
    if (way.node && (is_call || !strand_would_own(way.node, runs))) {
        settle(emitter, way.pc);
        /* A function has other callers, and its return will park everything. */
        unsigned parked =
            strand_parking(way.node, is_call ? parking_only(PARKABLE) : emitter->parking);
        parking_prepare(&emitter->parking, emitter->hot, parked);
    }
    add_edge(arranger, put_jump(emitter->hot, CONDITION_ALWAYS), way, runs, false);
}

static void emit_strand(struct arranger *arranger, struct node *first, float runs,
                        bool must_enter) {
    strand_choose(&arranger->strand, &arranger->flow, first, runs, must_enter);
    vec_each (step, &arranger->strand.steps)
        emit_step(arranger, step);
    const struct step *step = arranger->step;
    const struct instruction *last = block_last(&step->node->block);
    if (step->onward.node || instruction_falls_through(last) ||
        (carries_credit(step) && !block_dispatches(&step->node->block)))
        emit_jump(arranger, step->onward, step->runs * step->onward.share,
                  instruction_is_call(last) && !step->is_paired);
}

static bool has_room(struct arranger *arranger) {
    arranger->is_full |= !emitter_has_room(&arranger->emitter);
    return !arranger->is_full;
}

static void start_from_edge(struct arranger *arranger, struct edge *edge, bool must_enter) {
    struct emitter *emitter = &arranger->emitter;
    unit_patch(emitter->unit, edge->branch.link.site, *emitter->hot.end);
    edge->branch.link.site = 0;
    emitter->block = edge->branch.from;
    emitter->parking = edge->branch.link.parking;
    emitter->credit = edge->credit;
    emit_spot(emitter, edge->branch.link.target);
    emit_strand(arranger, edge->to, edge->runs, must_enter);
}

static void start_afresh(struct arranger *arranger, struct node *node) {
    struct emitter *emitter = &arranger->emitter;
    tracee_address pc = node->block.instructions->pc;
    emitter->block = NULL;
    emitter->credit.ticks = 0;
    emitter->parking = parking_only(PARKABLE);
    if (node->has_pad)
        emit_pad(emitter, pc);
    else
        emitter->parking = parking_only(strand_parking(node, emitter->parking));
    node->has_new_pad = node->has_pad;
    emit_spot(emitter, pc);
    if (node->has_entry)
        emit_jump(arranger, (struct way){pc, node, 1}, node->left, false);
    else
        emit_strand(arranger, node, node->left, true);
}

static void start_at(struct arranger *arranger, struct node *node) {
    struct edge *edge =
        node->heaviest_edge ? arranger->edges.items + node->heaviest_edge - 1 : NULL;
    if (edge && strand_would_own(node, edge->runs))
        start_from_edge(arranger, edge, false);
    else
        start_afresh(arranger, node);
}

/* Within a factor of four the program's order stays, since neighbours tend to run together. */
static int compare_hottest_first(const void *left, const void *right) {
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int colder = __builtin_clz(a->heat.count) / 2 - __builtin_clz(b->heat.count) / 2;
    tracee_address pc = a->block.instructions->pc, other = b->block.instructions->pc;
    return colder ?: (pc > other) - (pc < other);
}

static bool awaits_place(const struct node *node) {
    return !node->is_placed && node->left * 8 >= (float)node->heat.count;
}

static void place(struct arranger *arranger, struct node *node) {
    enum { MOST_FEEDERS = 64 };
    while (awaits_place(node) && has_room(arranger)) {
        struct node *first = node;
        for (int i = 0; i < MOST_FEEDERS && first->feeder && awaits_place(first->feeder); i++)
            first = first->feeder;
        start_at(arranger, first);
    }
}

static bool lacks_way_in(const struct node *node) {
    return node->has_pad ? !node->has_new_pad : node->is_resumed && !node->has_entry;
}

/* Gives an entry to each block that has none but needs one, by a copy. */
static void enter_edges(struct arranger *arranger, size_t *done) {
    for (; *done < arranger->edges.count && has_room(arranger); ++*done) {
        struct edge *edge = &arranger->edges.items[*done];
        if (!edge->branch.link.site || !edge->to || edge->to->has_entry)
            continue;
        if (edge->is_call)
            start_afresh(arranger, edge->to);
        else
            start_from_edge(arranger, edge, true);
    }
}

static void link_call(struct emitter *emitter, struct edge edge) {
    enum { MOVE_BYTES = 3 };
    uint32_t site = edge.branch.link.site;
    unit_patch(emitter->unit, site,
               edge.to ? edge.to->block.offset - MOVE_BYTES : *emitter->hot.end);
    if (!edge.to) {
        put_move(emitter->hot, RSP, RCX);
        put_dispatch(emitter->hot);
    }
}

static void link_edge(struct emitter *emitter, struct edge edge) {
    struct unit_link *link = &edge.branch.link;
    if (edge.credit.ticks || (edge.to && !parking_suits(link->parking, edge.to->block.parked))) {
        struct code code = edge.to && edge.runs >= 1 ? emitter->hot : emitter->cold;
        struct parking parking = link->parking;
        unit_patch(emitter->unit, link->site, *code.end);
        put_refund(code, &parking, edge.credit);
        if (edge.to)
            parking_prepare(&parking, code, edge.to->block.parked);
        *link = (struct unit_link){link->target, put_jump(code, CONDITION_ALWAYS), parking};
    }
    vec_push(&emitter->branches, edge.branch);
    emit_links(emitter);
}

static void emit_flow(struct arranger *arranger) {
    struct unit *unit = arranger->emitter.unit;
    VEC(struct node *) order = {0};
    vec_each (node, &arranger->flow.nodes)
        vec_push(&order, node);
    vec_sort(&order, compare_hottest_first);
    vec_each (node, &order)
        place(arranger, *node);
    size_t entered = 0;
    vec_each (node, &order) {
        enter_edges(arranger, &entered);
        if (lacks_way_in(*node) && has_room(arranger))
            start_afresh(arranger, *node);
    }
    vec_free(&order);
    enter_edges(arranger, &entered);
    vec_each (edge, &arranger->edges)
        if (edge->branch.link.site && has_room(arranger))
            (edge->is_call ? link_call : link_edge)(&arranger->emitter, *edge);
    vec_each (node, &arranger->flow.nodes)
        if (node->is_resumed && !node->has_pad && has_room(arranger))
            unit_set_entry(unit, (struct unit_entry){.pc = node->block.instructions->pc,
                                                     .body = node->block.offset});
}

void arrange_unit(struct unit *unit, const struct source *source, unsigned options) {
    struct arranger arranger = {.emitter = emitter_for(unit, source)};
    flow_find(&arranger.flow, unit, source, options & ARRANGE_PAIRED);
    unit_clear(unit);
    unit->counts = options & ARRANGE_COUNTING;
    tallies[TALLY_UNITS_ARRANGED]++;
    unit->header->pairs = arranger.flow.is_wide;
    put_dispatch(arranger.emitter.hot); /* At UNIT_FIRST_CODE, for a return to the wrong pad. */
    emit_flow(&arranger);
    if (has_room(&arranger))
        emit_links(&arranger.emitter);
    else
        unit_clear(unit);
    DEBUG_LOG("arranged %zu blocks in %u bytes at %#lx", arranger.flow.nodes.count,
              unit->header->hot_end, unit->base.value);
    vec_free(&arranger.emitter.branches);
    vec_free(&arranger.edges);
    vec_free(&arranger.strand.steps);
    flow_free(&arranger.flow);
}
