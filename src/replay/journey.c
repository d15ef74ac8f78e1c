/* Follows the name of a moment: at full speed to its anchor, and from there along its legs. */
#include <errno.h>

#include "base/error.h"
#include "engine/watching.h"
#include "replay/history.h"

/* Legs are mostly short, and a breakpoint can cost the translation of a whole library. */
enum { MOST_STEPS_IN_A_LEG = 512 };

void journey_begin(struct journey *journey, const struct moment *end) {
    *journey = (struct journey){.end = *end};
    for (const struct leg *leg = end->has_leg ? &end->leg : NULL; leg; leg = leg->earlier)
        vec_push(&journey->legs, *leg);
}

void journey_free(struct journey *journey) {
    vec_free(&journey->legs);
}

/* Returns the one that the task is on, or NULL if only steps are left. */
static const struct leg *find_leg(struct journey *journey, const struct task *task) {
    for (; journey->legs.count > 0; journey->legs.count--, journey->steps = 0) {
        const struct leg *leg = &journey->legs.items[journey->legs.count - 1];
        if (journey->steps < leg->steps || task->registers.pc != leg->pc ||
            tracefmt_register_hash(&task->registers) != leg->register_hash)
            return leg;
    }
    return NULL;
}

bool journey_is_before_access(struct journey *journey, const struct history *history,
                              const struct traps *traps) {
    const struct cursor *cursor = &history->cursor;
    if (cursor->moment.work != journey->end.work || cursor->moment.arrived || !cursor->thread ||
        journey->end.arrived || journey->end.steps > 0)
        return false;
    const struct leg *leg = find_leg(journey, cursor->thread->task);
    return journey->legs.count == 1 && journey->steps >= leg->steps &&
           watching_foresees(traps, cursor->thread->task, leg->pc);
}

static int run_along(struct history *history, const struct leg *leg, struct move *move) {
    struct cursor *cursor = &history->cursor;
    struct goal next_anchor = {cursor->moment.work + 1, cursor->moment.event};
    traps_add_breakpoint(cursor->traps, leg->pc);
    int status = history_move(history, &next_anchor, move);
    traps_remove_breakpoint(cursor->traps, leg->pc);
    return status;
}

int journey_move(struct journey *journey, struct history *history, bool steps, struct move *move) {
    struct cursor *cursor = &history->cursor;
    const struct moment *now = &cursor->moment, *end = &journey->end;
    if (now->work < end->work || (end->arrived && now->work == end->work && !now->arrived)) {
        struct goal goal = {end->work + (now->work == end->work), end->event};
        TRY(history_move(history, steps ? NULL : &goal, move));
        return 1;
    }
    if (now->work == end->work && (end->arrived || moment_is_anchor(end)))
        return 0;
    if (now->work != end->work || now->arrived)
        return error_set(EDIVERGED, "the replay did not come to the same place again, at event %lu",
                         end->event);
    const struct leg *leg = find_leg(journey, cursor->thread->task);
    if (!leg && journey->steps == end->steps)
        return 0;
    bool runs = leg && !steps && journey->steps > leg->steps + MOST_STEPS_IN_A_LEG &&
                cursor_is_chosen(cursor, cursor->thread);
    journey->steps++;
    TRY(runs ? run_along(history, leg, move) : history_move(history, NULL, move));
    return 1;
}
