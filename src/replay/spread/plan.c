/* A family is cut at its snapshots, into segments. One that begins with a fork stays with its
 * parent's, unless it is worth replaying the parent twice. Such a group is a clan, and small clans
 * are put together. */
#include "replay/spread/plan.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Rough costs, beside a nanosecond for each tick. */
enum {
    EXEC_NS = 2000000,
    FORK_NS = 300000,
    COLD_TICKS = 10000000, /* A space's first, with their page faults. */
    COLD_TICK_EXTRA_NS = 3,
    TICKLESS_EXEC_NS = 20000000,
    SEGMENT_NS = NS_PER_SECOND, /* The least gap between snapshots. */
    READ_NS = 100,              /* For each event that is passed over. */
    WORK_PER_READING = 4,
    WORK_PER_WAY = 2,
    LEAST_GAIN_PART = 10,
};

struct segment {
    const struct family *family;
    struct start *start;
    uint64_t first_event, last_event; /* The second is UINT64_MAX for a family's last. */
    struct segment *parent;           /* That has its fork, if it begins with one. */
    uint64_t cost_ns;
    uint64_t way_ns;  /* To come to its fork. */
    uint64_t clan_ns; /* With the forks that stay with it. */
    bool stays;       /* With its parent. */
    size_t piece;
};

struct lineage {
    uint64_t cost_ns;
    VEC(struct segment) segments;
};

struct planner {
    struct plan *plan;
    struct lineage *lineages;       /* By the index of each family's eldest space. */
    VEC(struct segment *) segments; /* Each after its parent. */
    unsigned cpus;
    uint64_t grain_ns;
};

static struct lineage *lineage_of(const struct planner *planner, const struct family *family) {
    return &planner->lineages[family->eldest->index];
}

static struct segment *segment_at(const struct planner *planner, const struct family *family,
                                  uint64_t event) {
    const struct lineage *lineage = lineage_of(planner, family);
    size_t index = vec_count_leading(each, &lineage->segments, each->last_event < event);
    return &lineage->segments.items[index];
}

static void weigh_process(struct planner *planner, const struct outline_process *process) {
    const struct outline_thread *leader = process->threads.items[0];
    uint64_t end = leader->ticks;
    for (size_t i = process->spaces.count; i-- > 0;) {
        const struct outline_space *space = process->spaces.items[i];
        uint64_t start = i > 0 ? space->first_ticks : 0;
        uint64_t birth_ns = i == 0 && process->parent ? FORK_NS
                            : leader->ticks           ? EXEC_NS
                                                      : TICKLESS_EXEC_NS;
        uint64_t ticks = end - MIN(start, end);
        lineage_of(planner, space->family)->cost_ns +=
            birth_ns + ticks + MIN(ticks, COLD_TICKS) * COLD_TICK_EXTRA_NS;
        end = start;
    }
    vec_each (thread, &process->threads)
        if (*thread != leader)
            lineage_of(planner, (*thread)->space->family)->cost_ns += FORK_NS + (*thread)->ticks;
}

static void cut_at(struct planner *planner, struct start *start) {
    const struct outline *outline = planner->plan->outline;
    struct lineage *lineage = lineage_of(planner, start->family);
    struct segment *last = &lineage->segments.items[lineage->segments.count - 1];
    uint64_t event = start->label->event;
    const struct outline_thread *thread = outline_thread_at(outline, start->label->thread, event);
    if (event < last->first_event || event >= family_last_event(start->family) ||
        event == thread->process->fatal_event || !start_is_whole(start, outline))
        return;
    last->last_event = event;
    vec_push(&lineage->segments, {start->family, start, event + 1, .last_event = UINT64_MAX});
}

static void cut_families(struct planner *planner) {
    const struct families *families = &planner->plan->outline->families;
    vec_each (space, &families->spaces) {
        const struct family *family = (*space)->family;
        if (family->eldest == *space)
            vec_push(&lineage_of(planner, family)->segments,
                     {family, NULL, family_next_event(family, 1), .last_event = UINT64_MAX});
    }
    vec_each (start, &planner->plan->starts.all)
        cut_at(planner, start);
    for (size_t i = 0; i < families->spaces.count; i++) {
        const struct lineage *lineage = &planner->lineages[i];
        const struct outline_space *eldest = families->spaces.items[i];
        size_t count = lineage->segments.count;
        vec_each (segment, &lineage->segments) {
            segment->cost_ns = MAX(lineage->cost_ns / count, count > 1 ? SEGMENT_NS : 0);
            if (!segment->start && eldest->parent)
                segment->parent = segment_at(planner, eldest->parent->family, eldest->first_event);
            vec_push(&planner->segments, segment);
        }
    }
}

/* How many events its replay has to read. */
static uint64_t count_reads(const struct segment *segment) {
    uint64_t count = 0;
    vec_each (range, &segment->family->ranges)
        if (range->last >= segment->first_event && range->first <= segment->last_event)
            count +=
                MIN(range->last, segment->last_event) - MAX(range->first, segment->first_event) + 1;
    return count;
}

static void find_clans(struct planner *planner) {
    vec_each (each, &planner->segments) {
        const struct segment *parent = (*each)->parent;
        if (parent)
            (*each)->way_ns = parent->way_ns + parent->cost_ns + count_reads(parent) * READ_NS;
        planner->plan->cost_ns += (*each)->cost_ns;
    }
    for (size_t i = planner->segments.count; i-- > 0;) {
        struct segment *segment = planner->segments.items[i];
        segment->clan_ns += segment->cost_ns;
        segment->stays = segment->parent && planner->grain_ns &&
                         segment->clan_ns < MAX(planner->grain_ns, WORK_PER_WAY * segment->way_ns);
        if (segment->stays)
            segment->parent->clan_ns += segment->clan_ns;
    }
}

static size_t add_piece(struct plan *plan, const struct segment *segment) {
    struct piece piece = {.first_event = segment->first_event};
    for (; segment->parent; segment = segment->parent)
        vec_push(&piece.parts, {segment->parent->family, segment->family->eldest->first_event});
    piece.start = segment->start;
    vec_push(&plan->pieces, piece);
    return plan->pieces.count - 1;
}

static void add_segment(struct piece *piece, const struct segment *segment) {
    vec_push(&piece->parts, {segment->family, segment->last_event});
    map_put(&piece->families, (uintptr_t)segment->family, true);
    piece->first_event = MIN(piece->first_event, segment->first_event);
    piece->last_event =
        MAX(piece->last_event, MIN(segment->last_event, family_last_event(segment->family)));
    piece->cost_ns += segment->cost_ns;
}

/* A bundle of clans grows until it repays the reading of other families' events among its own. */
static void make_pieces(struct planner *planner) {
    struct plan *plan = planner->plan;
    struct bundle {
        size_t piece;
        uint64_t cost_ns, reads;
    } bundle = {0};
    vec_each (each, &planner->segments) {
        struct segment *segment = *each;
        bool is_bundled = !segment->parent && !segment->start;
        if (is_bundled && !bundle.cost_ns)
            bundle.piece = add_piece(plan, segment);
        if (segment->parent && segment->stays)
            segment->piece = segment->parent->piece;
        else
            segment->piece = is_bundled ? bundle.piece : add_piece(plan, segment);
        struct piece *piece = &plan->pieces.items[segment->piece];
        add_segment(piece, segment);
        if (!is_bundled)
            continue;
        bundle.cost_ns += segment->clan_ns;
        bundle.reads =
            MIN(bundle.reads + count_reads(segment), piece->last_event - piece->first_event + 1);
        uint64_t repaid_ns =
            MIN(bundle.reads * READ_NS * WORK_PER_READING, plan->cost_ns / planner->cpus / 2);
        if (!planner->grain_ns || bundle.cost_ns >= MAX(planner->grain_ns, repaid_ns))
            bundle = (struct bundle){0};
    }
    vec_each (start, &plan->starts.all) {
        size_t index = segment_at(planner, start->family, start->label->event)->piece;
        struct piece *piece = &plan->pieces.items[index];
        vec_push(&piece->checks, *start->label);
        piece->last_event = MAX(piece->last_event, start->label->event);
    }
}

static int compare_pieces(const void *left, const void *right) {
    const struct piece *one = left, *other = right;
    return (one->first_event > other->first_event) - (one->first_event < other->first_event);
}

static void free_piece(struct piece *piece) {
    vec_free(&piece->parts);
    map_free(&piece->families);
    vec_free(&piece->checks);
}

static bool is_worthwhile(const struct plan *plan, uint64_t grain_ns) {
    uint64_t longest_ns = 0;
    vec_each (piece, &plan->pieces)
        longest_ns = MAX(longest_ns, piece->cost_ns);
    uint64_t gain_ns = plan->cost_ns - longest_ns;
    return plan->pieces.count > 1 &&
           (!grain_ns || gain_ns >= MAX(grain_ns, plan->cost_ns / LEAST_GAIN_PART));
}

bool plan_make(struct plan *plan, unsigned cpus, uint64_t grain_ns, uint64_t last_event) {
    size_t spaces = plan->outline->families.spaces.count;
    AUTO_FREE struct lineage *lineages = alloc_zeroed((spaces + 1) * sizeof *lineages);
    struct planner planner = {plan, lineages, .cpus = cpus, .grain_ns = grain_ns};
    vec_each (process, &plan->outline->processes)
        weigh_process(&planner, *process);
    cut_families(&planner);
    find_clans(&planner);
    make_pieces(&planner);
    for (size_t i = 0; i < spaces; i++)
        vec_free(&lineages[i].segments);
    vec_free(&planner.segments);

    vec_sort(&plan->pieces, compare_pieces);
    size_t wanted = vec_count_leading(piece, &plan->pieces, piece->first_event <= last_event);
    while (plan->pieces.count > wanted) {
        struct piece *unwanted = &plan->pieces.items[--plan->pieces.count];
        plan->cost_ns -= unwanted->cost_ns;
        free_piece(unwanted);
    }
    vec_each (piece, &plan->pieces)
        piece->last_event = MIN(piece->last_event, last_event);
    return is_worthwhile(plan, grain_ns);
}

void plan_free(struct plan *plan) {
    vec_each (piece, &plan->pieces)
        free_piece(piece);
    vec_free(&plan->pieces);
    starts_free(&plan->starts);
}

bool plan_piece_owns(const struct plan *plan, const struct piece *piece, uint32_t thread,
                     uint64_t event) {
    const struct outline_thread *known = outline_thread_at(plan->outline, thread, event);
    return known &&
           map_get(&piece->families, (uintptr_t)outline_thread_space(known, event - 1)->family);
}
