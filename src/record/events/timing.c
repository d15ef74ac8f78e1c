#include "record/events/timing.h"

#include <sys/param.h>

#include "base/clock.h"
#include "record/events/draft.h"

/* A stop alone takes a good part of the first. */
enum { NOTABLE_WAIT_NS = 50000, NOTABLE_NS = 1000000 };

void timing_note_turn(struct lane *lane, uint64_t ns) {
    lane->late_turn_ns = ns >= lane->stamped_ns + NOTABLE_NS ? ns : 0;
}

/* Since when the event's thread has run, or 0 if that is since the trace's latest time. */
static uint64_t take_start(struct lane *lane, const struct tracefmt_event *event) {
    uint64_t ns = lane->late_turn_ns;
    if (!ns && lane->stamped_ns != lane->recorder->stamped_ns)
        ns = lane->stamped_ns;
    lane->late_turn_ns = 0;
    return event->reach == TRACEFMT_REACH_NOWHERE ? 0 : ns;
}

void timing_stamp(struct lane *lane, struct tracefmt_event *event, uint64_t ns,
                  uint64_t returned_ns) {
    struct recorder *recorder = lane->recorder;
    uint64_t start_ns = take_start(lane, event);
    ns = lane->stamped_ns = recorder->stamped_ns = MAX(ns, recorder->stamped_ns);
    event->wall_ns = ns - recorder->start_ns;
    struct tracefmt_effect effect = {.kind = TRACEFMT_EFFECT_TIMING};
    if (returned_ns && ns - returned_ns >= NOTABLE_WAIT_NS)
        effect.timing.returned = ns - returned_ns;
    if (start_ns)
        effect.timing.turn = ns - start_ns;
    if (effect.timing.returned || effect.timing.turn)
        ((struct tracefmt_effect *)event->effects)[event->effect_count++] = effect;
}

void timing_stamp_draft(struct recorder *recorder) {
    struct tracefmt_event *event = &recorder->draft.event;
    const struct call *call = &recorder->draft.thread->call;
    struct lane *lane = recorder->draft.thread->lane;
    uint64_t start_ns = take_start(lane, event);
    uint64_t now = lane->stamped_ns = recorder->stamped_ns = clock_now_ns();
    event->wall_ns = now - recorder->start_ns;

    struct tracefmt_effect effect = {.kind = TRACEFMT_EFFECT_TIMING};
    bool is_notable_call =
        event->kind == TRACEFMT_EVENT_SYSCALL &&
        call->returned_ns - call->entered_ns >= (call->may_block ? NOTABLE_WAIT_NS : NOTABLE_NS);
    if (is_notable_call || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        effect.timing.entered = now - call->entered_ns;
    if (is_notable_call ||
        (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT && call->returned_ns > call->entered_ns))
        effect.timing.returned = now - call->returned_ns;
    if (start_ns)
        effect.timing.turn = now - start_ns;
    if (effect.timing.entered || effect.timing.returned || effect.timing.turn ||
        event->kind == TRACEFMT_EVENT_START)
        draft_add(recorder, effect, NULL);
}
