/* An event can concern several processes, so each of its effects is judged by itself. */
#include <errno.h>
#include <string.h>

#include "base/trace_error.h"
#include "report/extract/extraction.h"
#include "syscall/effects.h"

static int declare_mapped(struct extraction *extraction, uint64_t id, uint32_t task,
                          uint64_t event) {
    if (!id || map_get(&extraction->objects, id))
        return 0;
    const struct outline_object *object = images_object(&extraction->outline->images, id);
    const struct outline_thread *thread = outline_thread_at(extraction->outline, task, event);
    if (!object || !thread)
        return error_set(EBADMSG, "event %lu names a thread or object that does not exist", event);
    bool may_have_changed =
        (object->flags & TRACEFMT_OBJECT_MUTABLE) && object->first_event < event;
    return may_have_changed ? head_declare_late(extraction, id, thread->process, event)
                            : draft_declare(extraction, object);
}

/* An object comes with its first mapping, as it is then. So earlier changes to it are left out. */
static int copy_effect(struct extraction *extraction, const struct scope *scope,
                       const struct tracefmt_event *event, const struct tracefmt_effect *effect) {
    bool is_kept = scope_has_effect(scope, event, effect);
    switch (effect->kind) {
    case TRACEFMT_EFFECT_OBJECT:
    case TRACEFMT_EFFECT_CPU_NEEDS: /* It speaks for all the processes, and all the time so far. */
        return 0;
    case TRACEFMT_EFFECT_MAP:
        TRY(declare_mapped(extraction, is_kept ? effect->map.object : 0, event->task,
                           event->number));
        break;
    case TRACEFMT_EFFECT_REBIND:
        TRY(declare_mapped(extraction, is_kept ? effect->rebind.object : 0, effect->rebind.task,
                           event->number));
        break;
    case TRACEFMT_EFFECT_OBJECT_WRITE:
    case TRACEFMT_EFFECT_OBJECT_RESIZE:
    case TRACEFMT_EFFECT_OBJECT_CLEAR:
    case TRACEFMT_EFFECT_OBJECT_DROP:
        is_kept = map_get(&extraction->objects, effect->change.object);
        break;
    default:
        break;
    }
    if (is_kept)
        vec_push(&extraction->effects, *effect);
    return 0;
}

static int copy_effects(struct extraction *extraction, const struct scope *scope,
                        const struct tracefmt_event *event, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        TRY(copy_effect(extraction, scope, event, &event->effects[i]));
    return 0;
}

/* Of another's event, only what it does to the family is kept, in an event of any of its threads.
 */
static int copy_foreign(struct extraction *extraction, const struct scope *scope,
                        const struct tracefmt_event *event, size_t first, size_t end) {
    if (extraction->threads.count == 0)
        return 0;
    TRY(copy_effects(extraction, scope, event, first, end));
    if (extraction->effects.count == 0)
        return 0;
    const struct map_slot *slot = extraction->threads.slots;
    while (!slot->value)
        slot++;
    return draft_write_for(extraction, slot->key, event->wall_ns);
}

/* An exec that leads into the scope. What it says of the call is the earlier program's. */
static int copy_as_start(struct extraction *extraction, const struct scope *scope,
                         const struct tracefmt_event *event, size_t image) {
    TRY(copy_foreign(extraction, scope, event, 0, image));
    for (size_t i = image; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect_layout(effect->kind)->role != EFFECT_ONLY_INFORMS ||
            effect->kind == TRACEFMT_EFFECT_NOTE)
            TRY(copy_effect(extraction, scope, event, effect));
    }
    return draft_write(extraction, (struct tracefmt_event){.kind = TRACEFMT_EVENT_START,
                                                           .task = event->effects[image].image.task,
                                                           .wall_ns = event->wall_ns});
}

/* An exec that leads out of it. The process ends in that call, with no status. */
static int copy_as_exit(struct extraction *extraction, const struct scope *scope,
                        const struct tracefmt_event *event, size_t image) {
    static const char note[] = "it went on to a program that is not in this extract";
    TRY(copy_effects(extraction, scope, event, 0, image));
    if (event->reach != TRACEFMT_REACH_NOWHERE) {
        struct tracefmt_event entry = *event;
        entry.kind = TRACEFMT_EVENT_SYSCALL_ENTRY;
        TRY(draft_write(extraction, entry));
    }
    DRAFT_EFFECT(extraction, NOTE, .data = note, .size = strlen(note));
    TRY(draft_write(extraction, (struct tracefmt_event){.kind = TRACEFMT_EVENT_EXIT,
                                                        .task = event->task,
                                                        .wall_ns = event->wall_ns,
                                                        .result = -1}));
    return copy_foreign(extraction, scope, event, image, event->effect_count);
}

static int copy_event(struct extraction *extraction, const struct scope *scope,
                      const struct tracefmt_event *event) {
    const struct tracefmt_effect *image = effect_find(event, TRACEFMT_EFFECT_IMAGE);
    bool was_ours = map_get(&extraction->threads, event->task);
    bool is_ours = image ? scope_has_effect(scope, event, image) : was_ours;
    if (is_ours != was_ours)
        return (is_ours ? copy_as_start : copy_as_exit)(extraction, scope, event,
                                                        image - event->effects);
    if (!is_ours)
        return copy_foreign(extraction, scope, event, 0, event->effect_count);
    TRY(copy_effects(extraction, scope, event, 0, event->effect_count));
    return draft_write(extraction, *event);
}

static int read_next(struct extraction *extraction, uint64_t number,
                     const struct tracefmt_event **event) {
    struct tracefmt_error error;
    int more = tracefmt_reader_next(extraction->reader, event, &error);
    if (more < 0)
        return error_from_trace(&error);
    return more ? 0 : error_set(ERANGE, "the trace has lost event %lu", number);
}

int events_read(struct extraction *extraction, uint64_t number,
                const struct tracefmt_event **event) {
    struct tracefmt_error error;
    if (tracefmt_reader_seek(extraction->reader, number, &error) < 0)
        return error_from_trace(&error);
    return read_next(extraction, number, event);
}

int events_copy(struct extraction *extraction, const struct scope *scope, uint64_t first) {
    uint64_t last = extraction->options->to;
    const struct tracefmt_event *event = NULL;
    for (uint64_t number = first; (number = scope_next_event(scope, number)) && number <= last;
         number++) {
        progress_show_share(&extraction->progress, "extracting", number - first, last - first + 1);
        TRY((event && event->number + 1 == number ? read_next : events_read)(extraction, number,
                                                                             &event));
        TRY(copy_event(extraction, scope, event));
    }
    return 0;
}
