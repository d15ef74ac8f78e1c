#include "record/files/snapshots.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/shelf.h"
#include "engine/portable.h"
#include "record/events/draft.h"
#include "record/files/excuses.h"
#include "record/files/objects.h"
#include "record/files/ring.h"

int snapshots_start(struct recorder *recorder) {
    struct keeper_options options = {recorder->options->trace_path, true, recorder->allowed_cpus,
                                     recorder->options->setup.cpu,
                                     .is_ring = record_keeps_ring(recorder->options)};
    return keeper_open(&options, &recorder->snapshots.keeper);
}

void snapshots_finish(struct recorder *recorder) {
    AUTO_KEEP_ERROR;
    ring_finish(recorder);
    if (recorder->snapshots.keeper)
        keeper_close(recorder->snapshots.keeper);
    recorder->snapshots.keeper = NULL;
    vec_free(&recorder->snapshots.paces);
}

void snapshots_start_afresh(struct recorder *recorder) {
    vec_free(&recorder->snapshots.paces);
    vec_each (thread, &recorder->threads)
        (*thread)->eldest_kin = NULL;
}

static const struct family *family_of(const struct thread *thread) {
    const struct outline_space *space = thread_traced_space(thread);
    return space ? space->family : NULL;
}

static struct snapshot_pace *pace_of(struct thread *thread, const struct family *family) {
    struct recorder *recorder = thread->recorder;
    const struct outline_space *before = thread->eldest_kin;
    while (recorder->snapshots.paces.count < recorder->outline.families.spaces.count)
        vec_push(&recorder->snapshots.paces, (struct snapshot_pace){0});
    struct snapshot_pace *paces = recorder->snapshots.paces.items;
    thread->eldest_kin = family->eldest;
    if (before && before != family->eldest && before->family == family)
        keeper_merge(&paces[family->eldest->index], &paces[before->index], before->first_event);
    return &paces[family->eldest->index];
}

void snapshots_note_run(struct thread *thread, uint64_t now_ns) {
    const struct call *call = &thread->call;
    const struct family *family = family_of(thread);
    uint64_t began_ns = thread->lane->ran_from_ns;
    bool has_slept = call->may_block && call->entered_ns >= began_ns;
    if (family && now_ns > began_ns)
        pace_of(thread, family)->replay_ns += (has_slept ? call->entered_ns : now_ns) - began_ns;
}

static bool save_vector_state(struct thread *thread) {
    uint8_t area[VECTOR_STATE_ROOM];
    size_t size;
    thread->vector_state.count = 0;
    if (portable_get_vector_state(&thread->recorder->options->setup, thread->task, area, &size) < 0)
        return false;
    memcpy(vec_extend(&thread->vector_state, size), area, size);
    return true;
}

void snapshots_note_leave(struct thread *thread, bool may_be_wanted) {
    thread->vector_state.count = 0;
    if (may_be_wanted)
        save_vector_state(thread);
}

/* Whether the kernel may have changed the thread's memory in ways that are not in the trace yet. */
static bool is_exposed(const struct call *call) {
    vec_each (buffer, &call->plan.buffers)
        if (!buffer->in_place && !call->relocation.start)
            return true;
    return call->phase == CALL_FETCHING;
}

/* A leader that has left has no memory, but replay keeps it in its space to the end. */
static struct task *task_with_memory(const struct thread *thread) {
    vec_each (other, &thread->process->threads)
        if (thread->state == THREAD_LEFT_EARLY && (*other)->state < THREAD_DYING)
            return (*other)->task;
    return thread->state < THREAD_DYING ? thread->task : NULL;
}

/* False if its state is not to be had. */
static bool add_thread(struct snapshot_state *state, struct thread *thread) {
    struct task *task = task_with_memory(thread);
    bool is_away = thread->task->is_away && thread->state < THREAD_DYING;
    if (is_away && task_recall(task) < 0)
        return false;
    bool is_stopped = thread->state == THREAD_READY || is_away;
    if (!task || task_is_ending(task) ||
        (thread->state == THREAD_IN_CALL && is_exposed(&thread->call)) ||
        !(is_stopped ? save_vector_state(thread) : thread->vector_state.count))
        return false;
    /* A return to user mode would make the kernel forget how to go on with an interrupted call. */
    bool can_inject =
        is_stopped && !is_away && thread->call.phase != CALL_INTERRUPTED && !task->group_stopped;
    struct tracefmt_registers registers = thread->task->registers;
    if (thread->state == THREAD_LEFT_EARLY)
        registers.general[RAX] = 0;
    size_t size = thread->vector_state.count;
    thread->serial = thread->serial ?: ++thread->recorder->snapshots.last_serial;
    vec_push(&state->threads, (struct snapshot_thread){thread->id, thread->process->id, task,
                                                       can_inject, registers, thread->logged_ticks,
                                                       alloc_copy(thread->vector_state.items, size),
                                                       size, thread->serial});
    return true;
}

bool snapshots_gather_family(struct snapshot_state *state, struct recorder *recorder,
                             const struct family *family) {
    vec_each (thread, &recorder->threads)
        if ((*thread)->state != THREAD_ENDED && family_of(*thread) == family &&
            !add_thread(state, *thread)) {
            DEBUG_LOG("put off for thread %d, in call %lu", (*thread)->id,
                      (*thread)->call.made.number);
            return false;
        }
    for (const struct outline_object *known = family->objects; known; known = known->next) {
        const struct object *object = known->last_event ? NULL : objects_find(recorder, known->id);
        if (object && object->views)
            vec_push(&state->objects,
                     (struct snapshot_object){object, objects_shelved(object), false});
    }
    return true;
}

/* Replay keeps the bytes of a mutable object that is out of view, but we cannot read them. So the
 * snapshot is of the state after one more event, which drops those. */
static bool find_unviewed(const struct recorder *recorder, const struct family *family,
                          bool forgets) {
    bool has_any = false;
    for (const struct outline_object *known = family->objects; known; known = known->next) {
        struct object *object = known->last_event ? NULL : objects_find(recorder, known->id);
        if (object && !object->views && forgets)
            objects_forget(object);
        has_any |= object && !object->views;
    }
    return has_any;
}

/* Each opening would pass for an outsider's, and cost a survey of /proc. */
void snapshots_end_gathering(struct snapshot_state *state, struct recorder *recorder) {
    vec_each (object, &state->objects) {
        AUTO_CLOSE int fd =
            shelf_reopens(object->shelved) ? shelf_open(object->shelved, O_RDONLY) : -1;
        excuses_note_openings(recorder, fd);
    }
    snapshot_state_free(state);
}

/* A family outlasts the sharing that has made it. */
static bool spans_lanes(const struct thread *thread) {
    if (lane_is_alone(thread->lane))
        return false;
    vec_each (other, &thread->recorder->threads)
        if ((*other)->lane != thread->lane && family_of(*other) == family_of(thread))
            return true;
    return false;
}

int snapshots_consider(struct thread *thread, enum snapshot_occasion occasion) {
    struct recorder *recorder = thread->recorder;
    struct keeper *keeper = recorder->snapshots.keeper;
    if (occasion == SNAPSHOT_IN_PASSING)
        TRY(ring_review(thread->lane));
    const struct family *family = ring_is_making_lap(recorder) ? NULL : family_of(thread);
    if (!family || thread->stores_lost || recorder->event_count == recorder->snapshots.last_event)
        return 0;
    struct snapshot_pace *pace = pace_of(thread, family);
    if (!keeper_is_due(keeper, pace, occasion, recorder->event_count))
        return 0;
    if (spans_lanes(thread)) {
        TRY(thread_wait_to_be_alone(thread));
        if (ring_is_making_lap(recorder) || !(family = family_of(thread)))
            return 0;
        pace = pace_of(thread, family);
    }
    bool has_unviewed = find_unviewed(recorder, family, false), is_taken = false;
    struct snapshot_state state = {.event = recorder->event_count + has_unviewed};
    if (snapshots_gather_family(&state, recorder, family))
        is_taken = keeper_take(keeper, pace, occasion, &state);
    else
        keeper_put_off(keeper, pace);
    snapshots_end_gathering(&state, recorder);
    if (is_taken && find_unviewed(recorder, family, true)) {
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
        objects_drop_unused(recorder);
        TRY(draft_commit(recorder));
    }
    recorder->snapshots.last_event = recorder->event_count;
    return 0;
}
