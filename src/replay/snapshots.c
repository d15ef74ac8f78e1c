#include "replay/snapshots.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/log.h"
#include "base/tally.h"
#include "engine/portable.h"
#include "replay/spread/hand.h"
#include "replay/starts.h"
#include "snapshot/compare.h"
#include "snapshot/keeper.h"

static int add_thread(struct snapshot_state *state, const struct replayer *replayer,
                      const struct replayed_thread *thread) {
    uint8_t area[VECTOR_STATE_ROOM];
    size_t size;
    TRY(threads_check_image(thread));
    TRY(portable_get_vector_state(&replayer->options->setup, thread->task, area, &size));
    vec_push(&state->threads,
             (struct snapshot_thread){thread->id, thread->process, thread->task, false,
                                      thread->task->registers, thread->ticks,
                                      alloc_copy(area, size), size, 0});
    return 0;
}

static int add_object(struct snapshot_state *state, const struct replayer *replayer, uint64_t id) {
    struct replayed_object *object;
    TRY(backings_lookup(replayer, id, &object));
    vec_push(&state->objects, (struct snapshot_object){&object->object, object->fd, false});
    return 0;
}

static void add_anonymous_objects(struct snapshot_state *state, const struct replayer *replayer) {
    for (size_t i = 0; i < replayer->objects.capacity; i++) {
        const struct replayed_object *object = (void *)replayer->objects.slots[i].value;
        if (object && object->is_anonymous)
            vec_push(&state->objects, (struct snapshot_object){&object->object, object->fd, true});
    }
}

/* ---- Checking ---- */

void snapshot_checks_start(struct snapshot_checks *checks, const char *path) {
    struct tracefmt_error error;
    if (tracefmt_snapshot_list(path, &checks->list, &error) < 0)
        log_message("warning: the snapshots are not checked: %s", error.message);
}

void snapshot_checks_finish(struct snapshot_checks *checks) {
    if (checks->failures > 1)
        log_message("warning: %u snapshots in all have failed their check", checks->failures);
    tracefmt_snapshot_list_free(&checks->list);
}

static int gather_labelled(struct snapshot_state *state, const struct replayer *replayer,
                           const struct tracefmt_snapshot_label *label) {
    for (size_t i = 0; i < label->thread_count; i++) {
        struct replayed_thread *thread;
        TRY(threads_find(replayer, label->threads[i].id, &thread));
        TRY(add_thread(state, replayer, thread));
    }
    for (size_t i = 0; i < label->object_count; i++)
        TRY(add_object(state, replayer, label->objects[i]));
    add_anonymous_objects(state, replayer);
    return 0;
}

static void check(struct snapshot_checks *checks, const struct replayer *replayer,
                  const struct tracefmt_snapshot_label *label) {
    struct snapshot_state state = {.event = label->event};
    int status = gather_labelled(&state, replayer, label);
    if (status == 0)
        status =
            snapshot_compare(replayer->options->reader, replayer->options->path, label, &state);
    snapshot_state_free(&state);
    DEBUG_LOG("the snapshot after event %lu: %s", label->event,
              status < 0 ? error_message() : "it matches");
    tallies[TALLY_SNAPSHOTS_MATCHED] += status == 0;
    bool is_wrong = status == -ESNAPSHOT_DIFFERS || status == -EBADMSG;
    if (status == -ESNAPSHOT_DIFFERS)
        error_hint(status, "'reprise index' makes the snapshots anew");
    if (status < 0 && !snapshot_may_have_gone(replayer->options->reader, status) &&
        checks->failures++ == 0)
        log_message("warning: the snapshot after event %lu %s: %s", label->event,
                    is_wrong ? "does not match the replay" : "cannot be checked", error_message());
}

struct goal snapshot_checks_pass(struct snapshot_checks *checks, struct cursor *cursor) {
    for (; checks->next < checks->list.count; checks->next++) {
        const struct tracefmt_snapshot_label *label = &checks->list.labels[checks->next];
        if (label->event >= cursor->moment.event)
            return goal_at_event(label->event + 1);
        check(checks, &cursor->replayer, label);
        cursor->replayer.has_strays |= scope_shrinks_after(&cursor->replayer.scope, label->event);
    }
    return NO_GOAL;
}

/* ---- Making ---- */

struct maker {
    struct cursor cursor;
    const struct outline *outline;
    struct keeper *keeper;
    struct snapshot_pace *paces; /* By the index of each family's eldest space. */
    uint64_t last_event;         /* That has a snapshot, or needs none. */
};

int snapshots_gather(struct snapshot_state *state, const struct replayer *replayer,
                     const struct outline *outline, const struct family *family) {
    for (size_t i = 0; i < replayer->threads.capacity; i++) {
        const struct replayed_thread *thread = (void *)replayer->threads.slots[i].value;
        const struct outline_thread *known =
            thread ? outline_thread_at(outline, thread->id, state->event) : NULL;
        if (known && outline_thread_space(known, state->event)->family == family)
            TRY(add_thread(state, replayer, thread));
    }
    for (const struct outline_object *object = family->objects; object; object = object->next)
        if (object_is_alive(object, state->event))
            TRY(add_object(state, replayer, object->id));
    add_anonymous_objects(state, replayer);
    return 0;
}

static int take(struct maker *maker, const struct family *family, enum snapshot_occasion occasion) {
    struct snapshot_state state = {.event = maker->cursor.moment.event - 1};
    int status = snapshots_gather(&state, &maker->cursor.replayer, maker->outline, family);
    if (status == 0 && state.threads.count > 0 && state.event > maker->last_event &&
        keeper_take(maker->keeper, &maker->paces[family->eldest->index], occasion, &state))
        maker->last_event = state.event;
    snapshot_state_free(&state);
    return status;
}

/* Goes past the next event, and any that the engine takes along with it. */
static int advance(struct maker *maker) {
    struct cursor *cursor = &maker->cursor;
    uint64_t number = cursor->moment.event;
    const struct outline_thread *thread =
        outline_thread_at(maker->outline, cursor->event->task, number - 1);
    struct move move;
    if (!thread || !cursor->thread ||
        !hand_owns(cursor->replayer.options->hand, thread->id, number))
        return cursor_run(cursor, NO_GOAL, &move);
    const struct family *family = outline_thread_space(thread, number - 1)->family;
    struct snapshot_pace *pace = &maker->paces[family->eldest->index];
    uint64_t crash = thread->process->fatal_event;
    bool is_due = keeper_is_due(maker->keeper, pace, SNAPSHOT_IN_PASSING, number);
    uint64_t last = is_due ? number : crash, began_ns = clock_now_ns();
    while (cursor->moment.event == number)
        TRY(cursor_run(cursor, last >= number ? goal_at_event(last + 1) : NO_GOAL, &move));
    pace->replay_ns += clock_now_ns() - began_ns;
    if (cursor->moment.event == crash + 1 &&
        keeper_is_due(maker->keeper, pace, SNAPSHOT_AT_CRASH, crash))
        return take(maker, family, SNAPSHOT_AT_CRASH);
    return is_due ? take(maker, family, SNAPSHOT_IN_PASSING) : 0;
}

/* Returns how many snapshots the keeper has made. */
static int keep_through(struct maker *maker, const struct keeper_options *settings, uint64_t last) {
    struct cursor *cursor = &maker->cursor;
    struct hand *hand = cursor->replayer.options->hand;
    TRY(keeper_open(settings, &maker->keeper));
    maker->last_event = maker->outline->head_end;
    int status = hand ? 0 : cursor_set_moment(cursor, (struct moment){.event = 1});
    while (status == 0 && cursor->event && cursor->moment.event <= last) {
        if (hand)
            hand_advance(hand, cursor);
        status = advance(maker);
    }
    if (status == 0)
        return keeper_close(maker->keeper);
    AUTO_KEEP_ERROR;
    keeper_close(maker->keeper);
    return status;
}

static int keep_pieces(struct maker *maker, struct keeper_options settings, struct hand *hand) {
    const struct plan *plan = hand_plan(hand);
    int more, count = 0;
    while ((more = hand_take_piece(hand, &maker->cursor)) > 0) {
        const struct piece *piece = hand_piece(hand);
        settings.number = piece - plan->pieces.items + 1;
        settings.share = (double)piece->cost_ns / (double)plan->cost_ns;
        int made = keep_through(maker, &settings, piece->last_event);
        if (made == -EDIVERGED)
            hand_note_divergence(hand, &maker->cursor);
        TRY(made);
        count += made;
    }
    return more ?: count;
}

static int make(const struct replay_options *options) {
    const struct outline *outline = options->outline;
    AUTO_FREE struct snapshot_pace *paces =
        alloc_zeroed((outline->families.spaces.count + 1) * sizeof *paces);
    struct maker maker = {.cursor.replayer = {.is_one_way = true, .surveys = true},
                          .outline = outline,
                          .paces = paces};
    struct keeper_options settings = {.path = options->path, .busy_cpu = options->setup.cpu};
    sched_getaffinity(0, sizeof settings.cpus, &settings.cpus);
    int status = cursor_start(&maker.cursor, options);
    if (status == 0)
        status = options->hand ? keep_pieces(&maker, settings, options->hand)
                               : keep_through(&maker, &settings, UINT64_MAX);
    AUTO_KEEP_ERROR;
    cursor_finish(&maker.cursor);
    return status;
}

/* What a crew's leader has of the job. */
struct harvest {
    const char *path;
    struct keeper *keeper; /* Which the hands' join. */
    int count;
};

static int clear_snapshots(void *context) {
    struct harvest *harvest = context;
    if (harvest->keeper)
        keeper_close(harvest->keeper);
    harvest->keeper = NULL;
    return keeper_open(&(struct keeper_options){.path = harvest->path}, &harvest->keeper);
}

static int make_and_count(void *context, const struct replay_options *options) {
    (void)context;
    int count = make(options);
    TRY(count);
    hand_deliver(options->hand, &count, sizeof count);
    return REPLAY_MATCHED;
}

static int add_count(void *context, const void *bytes, size_t size) {
    int count;
    ASSERT(size == sizeof count);
    memcpy(&count, bytes, size);
    ((struct harvest *)context)->count += count;
    return 0;
}

int snapshots_make(const struct replay_options *options, const struct outline *outline) {
    struct replay_options outlined = *options;
    outlined.outline = outline;
    struct harvest harvest = {.path = options->path};
    struct crew_job job = {&harvest, .prepare = clear_snapshots, make_and_count, add_count};
    int verdict = crew_run(&outlined, &job, &(struct crew_outcome){0});
    if (harvest.keeper)
        keeper_close(harvest.keeper);
    if (verdict == CREW_DECLINES)
        return make(&outlined);
    return verdict == REPLAY_DIVERGED ? error_set(EDIVERGED, "the replay has diverged")
                                      : verdict ?: harvest.count;
}
