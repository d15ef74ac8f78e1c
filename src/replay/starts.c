#include "replay/starts.h"

#include <errno.h>

#include "base/debug.h"
#include "base/log.h"
#include "base/trace_error.h"

bool starts_place(struct starts *starts, const struct outline *outline) {
    bool knows_all = true;
    for (size_t i = 0; i < starts->list.count; i++) {
        const struct tracefmt_snapshot_label *label = &starts->list.labels[i];
        const struct outline_thread *thread =
            outline_thread_at(outline, label->thread, label->event);
        if (thread && label->event <= outline->events)
            vec_push(&starts->all, {.label = label,
                                    .family = outline_thread_space(thread, label->event)->family});
        knows_all &= thread != NULL;
    }
    return knows_all;
}

void starts_find(struct starts *starts, const struct replay_options *options) {
    struct tracefmt_error error;
    if (tracefmt_snapshot_list(options->path, &starts->list, &error) < 0)
        log_message("warning: the trace's snapshots are not used: %s", error.message);
    starts_place(starts, options->outline);
}

void starts_free(struct starts *starts) {
    tracefmt_snapshot_list_free(&starts->list);
    vec_free(&starts->all);
}

bool start_is_whole(const struct start *start, const struct outline *outline) {
    const struct tracefmt_snapshot_label *label = start->label;
    struct map spaces = {0}, objects = {0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < label->thread_count; i++) {
        const struct outline_thread *thread =
            outline_thread_at(outline, label->threads[i].id, label->event);
        const struct outline_space *space =
            thread ? outline_thread_space(thread, label->event) : NULL;
        is_whole = space && space->family == start->family;
        map_put(&spaces, (uintptr_t)space, true);
    }
    for (size_t i = 0; i < label->object_count; i++)
        map_put(&objects, label->objects[i], true);
    struct family_members members = family_members_at(start->family, label->event);
    vec_each (space, &members.spaces)
        is_whole = is_whole && map_get(&spaces, (uintptr_t)*space);
    vec_each (object, &members.objects)
        is_whole = is_whole && map_get(&objects, (*object)->id);
    family_members_free(&members);
    map_free(&spaces);
    map_free(&objects);
    return is_whole;
}

static int apply_event(struct replayer *replayer, const struct tracefmt_event *event) {
    struct replayed_thread *thread;
    TRY(event->kind == TRACEFMT_EVENT_START
            ? threads_add(replayer, event->task, event->task, &thread)
            : threads_find(replayer, event->task, &thread));
    TRY(effects_apply(replayer, thread, event));
    if (event->kind == TRACEFMT_EVENT_EXIT)
        threads_remove(replayer, thread);
    return 0;
}

/* A snapshot's events make every thread anew. */
static int give_past(struct replayer *replayer, const struct tracefmt_snapshot_thread *saved,
                     uint64_t event) {
    const struct outline *outline = replayer->options->outline;
    const struct outline_thread *known = outline_thread_at(outline, saved->id, event);
    const struct outline_space *space = outline_thread_space(known, event), *image = space;
    struct replayed_thread *thread;
    TRY(threads_find(replayer, saved->id, &thread));
    TRY(threads_check_image(thread));
    while (image->parent)
        image = image->parent;
    bool has_exec = image->process == known->process;
    bool is_leader = known == known->process->threads.items[0];
    thread->ticks = thread->resumed_ticks = thread->task->ticks = saved->ticks;
    thread->task->registers.flags &= ~(uint64_t)FLAG_RESUME; /* As after any event. */
    thread->image_event = image->first_event;
    thread->process_event = has_exec ? image->first_event : known->process->first_event;
    thread->thread_event = is_leader ? thread->process_event : known->first_event;
    thread->first_ticks = is_leader && has_exec ? image->first_ticks : 0;
    return 0;
}

static int apply_snapshot(struct replayer *replayer, struct tracefmt_snapshot *snapshot,
                          const struct tracefmt_snapshot_label *label) {
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    int more;
    while ((more = tracefmt_snapshot_next(snapshot, &event, &error)) > 0)
        TRY(apply_event(replayer, event));
    if (more < 0)
        return error_from_trace(&error);
    if (replayer->threads.count != label->thread_count)
        return error_set(EBADMSG, "it has other threads than its label");
    for (size_t i = 0; i < label->thread_count; i++)
        TRY(give_past(replayer, &label->threads[i], label->event));
    return 0;
}

int start_load(const struct start *start, struct cursor *cursor) {
    const struct tracefmt_snapshot_label *label = start->label;
    struct replayer *replayer = &cursor->replayer;
    struct tracefmt_snapshot *snapshot;
    struct tracefmt_error error;
    if (tracefmt_snapshot_open(replayer->options->path, label, &snapshot, &error) < 0)
        return error_from_trace(&error);
    cursor_clear(cursor);
    struct scope scope = replayer->scope; /* These are not the trace's events. */
    replayer->scope = (struct scope){0};
    int status = apply_snapshot(replayer, snapshot, label);
    replayer->scope = scope;
    tracefmt_snapshot_close(snapshot);
    return status;
}

bool starts_load(struct starts *starts, struct start *start, struct cursor *cursor) {
    DEBUG_LOG("loading the snapshot at event %lu", start->label->event);
    int status = start_load(start, cursor);
    start->has_failed = status < 0;
    if (snapshot_may_have_gone(cursor->replayer.options->reader, status))
        return false;
    if (start->has_failed && !starts->has_warned)
        log_message("warning: replaying from further back, because the snapshot at event %lu "
                    "cannot be used: %s",
                    start->label->event, error_message());
    starts->has_warned |= start->has_failed;
    return !start->has_failed;
}

/* Every other part must be over, or yet to begin. */
static bool serves(const struct start *start, const struct scope *scope) {
    uint64_t event = start->label->event;
    if (start->has_failed || !scope_has_family(scope, start->family, event + 1))
        return false;
    vec_each (part, &scope->parts)
        if (part->family != start->family && part->last_event > event &&
            family_next_event(part->family, 1) <= event)
            return false;
    return start_is_whole(start, scope->outline);
}

int starts_begin(struct starts *starts, struct cursor *cursor, uint64_t before) {
    const struct scope *scope = &cursor->replayer.scope;
    for (size_t i = vec_count_leading(each, &starts->all, each->label->event < before); i-- > 0;) {
        struct start *start = &starts->all.items[i];
        if (serves(start, scope) && starts_load(starts, start, cursor))
            return cursor_set_moment(cursor, (struct moment){.event = start->label->event + 1});
    }
    cursor_clear(cursor);
    DEBUG_LOG("starting at event %lu", scope_next_event(scope, 1));
    return cursor_set_moment(cursor, (struct moment){.event = scope_next_event(scope, 1)});
}
