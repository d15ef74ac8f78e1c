#include "snapshot/lap.h"

#include <string.h>

#include "base/alloc.h"
#include "base/trace_error.h"
#include "snapshot/script.h"

/* Keeps the ids of a head's shared anonymous memory apart from those in any snapshot. */
#define FIRST_ANONYMOUS_SHIFT (TRACEFMT_SNAPSHOT_OBJECTS / 2)

typedef VEC(struct tracefmt_effect) effect_list;

/* The events that build one address space. They own their effects, and those their data. */
struct piece {
    uint32_t process;
    uint64_t rank; /* Parents come before their children. */
    VEC(struct tracefmt_event) events;
};

struct source {
    uint64_t event;
    uint32_t thread;
    uint64_t anonymous_shift;
};

struct resumption {
    uint32_t thread, parent;
    struct outline_name name;
};

struct lap {
    struct tracefmt_writer *writer, *head, *bridge;
    struct tracefmt_snapshot_writer *snapshots;
    struct outline *whole; /* The recorder's. */
    struct outline own;    /* Of the head and the bridge, with the recorder's event numbers. */
    uint64_t event, wall_ns, anonymous_shift;
    bool is_spoilt, is_committed;

    effect_list declarations; /* They own their data. */
    VEC(struct piece) pieces;
    VEC(struct source) sources;
    VEC(struct resumption) resumptions;
    effect_list effects; /* Of the event at hand. */
};

#define ADD(list, name, ...)                                                                       \
    vec_push(list, (struct tracefmt_effect){TRACEFMT_EFFECT_##name, __VA_ARGS__})

static int pass_on(int status, const struct tracefmt_error *error) {
    return status < 0 ? error_from_trace(error) : 0;
}

int lap_begin(struct tracefmt_writer *writer, struct tracefmt_snapshot_writer *snapshots,
              struct outline *outline, uint64_t wall_ns, struct lap **new_lap) {
    struct tracefmt_error error;
    struct lap *lap = *new_lap = alloc_zeroed(sizeof *lap);
    *lap = (struct lap){writer,
                        .snapshots = snapshots,
                        .whole = outline,
                        .event = outline->events,
                        .wall_ns = wall_ns,
                        .anonymous_shift = FIRST_ANONYMOUS_SHIFT};
    return pass_on(tracefmt_ring_begin_lap(writer, wall_ns, &lap->head, &lap->bridge, &error),
                   &error);
}

static void free_effects(const struct tracefmt_effect *effects, size_t count) {
    for (size_t i = 0; i < count; i++)
        free((void *)effects[i].data);
    free((void *)effects);
}

void lap_free(struct lap *lap, bool has_writer) {
    if (!lap)
        return;
    if (has_writer && !lap->is_committed) {
        vec_each (source, &lap->sources)
            tracefmt_snapshot_remove(lap->snapshots, source->event, source->thread);
        tracefmt_ring_abandon_lap(lap->writer, lap->snapshots);
    }
    vec_each (piece, &lap->pieces) {
        vec_each (event, &piece->events)
            free_effects(event->effects, event->effect_count);
        vec_free(&piece->events);
    }
    free_effects(lap->declarations.items, lap->declarations.count);
    vec_free(&lap->pieces);
    vec_free(&lap->sources);
    vec_free(&lap->resumptions);
    vec_free(&lap->effects);
    outline_free(&lap->own);
    free(lap);
}

static const struct outline_thread *find_living(const struct outline *outline, uint64_t id) {
    const struct outline_thread *thread = map_get_pointer(&outline->threads, id);
    return thread && !thread->last_event ? thread : NULL;
}

bool lap_has_thread(const struct lap *lap, uint32_t id) {
    return find_living(&lap->own, id);
}

bool lap_is_spoilt(const struct lap *lap) {
    return lap->is_spoilt;
}

/* ---- The head ---- */

static struct tracefmt_effect with_own_data(struct tracefmt_effect effect) {
    effect.data = effect.size ? alloc_copy(effect.data, effect.size) : NULL;
    return effect;
}

static void declare(struct lap *lap, struct tracefmt_effect declaration) {
    vec_push(&lap->declarations, with_own_data(declaration));
    images_declare(&lap->own.images, &declaration, lap->event);
}

bool lap_add_object(struct lap *lap, uint64_t id, bool keeps_content) {
    if (images_object(&lap->own.images, id))
        return false;
    declare(lap, keeps_content
                     ? object_declaration(images_object(&lap->whole->images, id))
                     : (struct tracefmt_effect){TRACEFMT_EFFECT_OBJECT,
                                                .object = {id, .flags = TRACEFMT_OBJECT_MUTABLE}});
    return true;
}

static uint64_t id_in_head(const struct lap *lap, uint64_t id) {
    return id + (id >= TRACEFMT_SNAPSHOT_OBJECTS ? lap->anonymous_shift : 0);
}

static size_t count_ancestors(const struct lap *lap, uint32_t id) {
    size_t count = 0;
    for (const struct outline_process *process = outline_process_at(lap->whole, id, UINT64_MAX);
         (process = process->parent);)
        count++;
    return count;
}

static void add_image(struct lap *lap, uint32_t id) {
    const struct outline_process *process = outline_process_at(lap->whole, id, UINT64_MAX);
    const struct outline_image *image = process->image;
    ADD(&lap->effects, IMAGE,
        .image = {id, (image->is_unrecorded ? TRACEFMT_IMAGE_UNRECORDED : 0) |
                          (outline_has_exec(process) ? 0 : TRACEFMT_IMAGE_INHERITED)},
        .data = image->path, .size = image->size);
    ADD(&lap->effects, AUXV, .data = image->auxv, .size = image->auxv_count * sizeof *image->auxv);
    ADD(&lap->effects, ORIGIN, .origin.wall_ns = lap->wall_ns);
    vec_push(&lap->pieces, {id, .rank = count_ancestors(lap, id)});
}

static int keep_scripted(void *context, const struct tracefmt_event *scripted) {
    struct lap *lap = context;
    struct tracefmt_event event = *scripted;
    if (event.kind == TRACEFMT_EVENT_START) /* The next has the image again, with its mappings. */
        return 0;
    lap->effects.count = 0;
    for (size_t i = 0; i < event.effect_count; i++) {
        struct tracefmt_effect effect = event.effects[i];
        if (effect.kind == TRACEFMT_EFFECT_MAP)
            effect.map.object = id_in_head(lap, effect.map.object);
        if (effect.kind == TRACEFMT_EFFECT_IMAGE) {
            event.kind = TRACEFMT_EVENT_START;
            add_image(lap, event.task);
        } else {
            vec_push(&lap->effects, effect);
        }
    }
    if (event.kind == TRACEFMT_EVENT_EXIT) /* A leader that has ended before the others. */
        event.result = outline_process_at(lap->whole, event.task, UINT64_MAX)->status;
    vec_each (effect, &lap->effects)
        *effect = with_own_data(*effect);
    event.effect_count = lap->effects.count;
    event.effects = event.effect_count
                        ? alloc_copy(lap->effects.items, event.effect_count * sizeof *event.effects)
                        : NULL;
    event.number = lap->event;
    event.wall_ns = lap->wall_ns + 1;
    vec_push(&lap->pieces.items[lap->pieces.count - 1].events, event);
    outline_add(&lap->own, &event);
    return 0;
}

static struct tracefmt_event resuming(const struct lap *lap, const struct resumption *resumption,
                                      struct tracefmt_effect *effect) {
    const char *name = resumption->name.text;
    *effect = (struct tracefmt_effect){TRACEFMT_EFFECT_RESUME, .resume.parent = resumption->parent,
                                       .data = name, .size = strlen(name)};
    return (struct tracefmt_event){lap->event,
                                   TRACEFMT_EVENT_PREEMPTION,
                                   .task = resumption->thread,
                                   .wall_ns = lap->wall_ns + 1,
                                   .effects = effect,
                                   .effect_count = 1};
}

static void add_resumption(struct lap *lap, uint32_t id) {
    const struct outline_thread *thread = find_living(lap->whole, id);
    const struct outline_process *parent = thread->process->parent;
    struct resumption resumption = {id, parent && parent->living_threads ? parent->id : 0,
                                    *outline_name_at(thread, UINT64_MAX)};
    struct tracefmt_effect effect;
    struct tracefmt_event event = resuming(lap, &resumption, &effect);
    vec_push(&lap->resumptions, resumption);
    outline_add(&lap->own, &event);
}

/* The first process of a script makes the others, and a vfork child can have the lower id. */
static void add_space(struct lap *lap, struct surveyed_space space) {
    const struct surveyed_space given = space;
    uint32_t eldest = given.threads.items[0]->process;
    vec_each (thread, &given.threads)
        if (count_ancestors(lap, (*thread)->process) < count_ancestors(lap, eldest))
            eldest = (*thread)->process;
    space.threads = (__typeof__(space.threads)){0};
    for (int is_eldest = 1; is_eldest >= 0; is_eldest--)
        vec_each (thread, &given.threads)
            if (((*thread)->process == eldest) == is_eldest)
                vec_push(&space.threads, *thread);
    script_tell(&(struct survey){.spaces = {&space, 1, 1}}, keep_scripted, lap);
    vec_each (thread, &space.threads)
        add_resumption(lap, (*thread)->id);
    vec_free(&space.threads);
}

void lap_add_family(struct lap *lap, const struct survey *survey) {
    vec_push(&lap->sources, {survey->event, survey_first_thread(survey), lap->anonymous_shift});
    vec_each (surveyed, &survey->objects) {
        const struct object *object = &(*surveyed)->object;
        uint64_t id = id_in_head(lap, object->id);
        if (!object->is_mutable)
            lap_add_object(lap, id, true);
        else if (images_object(&lap->own.images, id))
            lap->is_spoilt = true;
        else
            declare(lap, (struct tracefmt_effect){
                             TRACEFMT_EFFECT_OBJECT,
                             .object = {id, object->size, TRACEFMT_OBJECT_MUTABLE, {0}},
                             .data = object->name, .size = strlen(object->name)});
    }
    /* An id that has been given out again would stand for two threads of the head at once. */
    vec_each (space, &survey->spaces)
        vec_each (thread, &space->threads)
            lap->is_spoilt |= map_get(&lap->own.threads, (*thread)->id) != 0;
    if (lap->is_spoilt)
        return;
    vec_each (space, &survey->spaces)
        add_space(lap, *space);
    lap->anonymous_shift += survey->objects.count;
}

void lap_add_unrecorded(struct lap *lap, uint32_t id) {
    if ((lap->is_spoilt |= map_get(&lap->own.threads, id) != 0))
        return;
    keep_scripted(lap, &(struct tracefmt_event){
                           .kind = TRACEFMT_EVENT_PREEMPTION,
                           .task = id,
                           .effects = &(struct tracefmt_effect){.kind = TRACEFMT_EFFECT_IMAGE},
                           .effect_count = 1});
    add_resumption(lap, id);
}

/* ---- The bridge. What the whole outline lacks as yet, the event itself has made. ---- */

static bool has_task(const struct lap *lap, uint64_t id, bool has_own) {
    return id && find_living(lap->whole, id) ? lap_has_thread(lap, id) : has_own;
}

static bool keeps_view(struct lap *lap, uint64_t id, bool has_viewer, bool has_own) {
    const struct outline_object *known = images_object(&lap->whole->images, id);
    if (known && !(known->flags & TRACEFMT_OBJECT_MUTABLE)) {
        if (has_viewer)
            lap_add_object(lap, id, true);
    } else if (id) {
        bool has_object = known ? images_object(&lap->own.images, id) != NULL : has_own;
        lap->is_spoilt |= has_object != has_viewer;
    }
    return has_viewer;
}

/* Objects that cannot change are all declared in the head, and the bridge drops none. */
static bool keeps_effect(struct lap *lap, const struct tracefmt_effect *effect, bool has_own) {
    const struct outline_object *object;
    switch (effect->kind) {
    case TRACEFMT_EFFECT_OBJECT:
        if (has_own && !(effect->object.flags & TRACEFMT_OBJECT_MUTABLE))
            declare(lap, *effect);
        return has_own && (effect->object.flags & TRACEFMT_OBJECT_MUTABLE);
    case TRACEFMT_EFFECT_OBJECT_WRITE:
    case TRACEFMT_EFFECT_OBJECT_RESIZE:
    case TRACEFMT_EFFECT_OBJECT_CLEAR:
    case TRACEFMT_EFFECT_OBJECT_DROP:
        object = images_object(&lap->own.images, effect->change.object);
        return object ? object->flags & TRACEFMT_OBJECT_MUTABLE
                      : has_own && !images_object(&lap->whole->images, effect->change.object);
    case TRACEFMT_EFFECT_MAP:
        return keeps_view(lap, effect->map.object, has_own, has_own);
    case TRACEFMT_EFFECT_REBIND:
        return keeps_view(lap, effect->rebind.object, has_task(lap, effect->rebind.task, has_own),
                          has_own);
    case TRACEFMT_EFFECT_WRITE:
        return has_task(lap, effect->write.task, has_own);
    default:
        return has_own;
    }
}

/* Or 0. */
static uint32_t find_any_thread(const struct lap *lap) {
    vec_each (process, &lap->own.processes)
        vec_each (thread, &(*process)->threads)
            if (!(*thread)->last_event && !(*process)->image->is_unrecorded)
                return (*thread)->id;
    return 0;
}

int lap_follow(struct lap *lap, const struct tracefmt_event *event) {
    struct tracefmt_error error;
    struct tracefmt_event copy = *event;
    bool has_own = lap_has_thread(lap, event->task);
    lap->event = event->number;
    lap->effects.count = 0;
    for (size_t i = 0; i < event->effect_count; i++)
        if (keeps_effect(lap, &event->effects[i], has_own))
            vec_push(&lap->effects, event->effects[i]);
    if (!has_own && lap->effects.count == 0)
        return 0;
    if (!has_own) {
        copy = (struct tracefmt_event){event->number, TRACEFMT_EVENT_PREEMPTION,
                                       .task = find_any_thread(lap), .wall_ns = event->wall_ns};
        lap->is_spoilt |= !copy.task;
    }
    if (lap->is_spoilt)
        return 0;
    copy.effects = lap->effects.items;
    copy.effect_count = lap->effects.count;
    outline_add(&lap->own, &copy);
    return pass_on(tracefmt_ring_share_staged(lap->writer, lap->bridge, &error)
                       ?: tracefmt_writer_append(lap->bridge, &copy, &error),
                   &error);
}

int lap_follow_repeats(struct lap *lap, const struct tracefmt_event *event,
                       const struct tracefmt_repeat *repeats, size_t count) {
    struct tracefmt_error error;
    lap->event += count;
    if (lap->is_spoilt || !lap_has_thread(lap, event->task))
        return 0;
    return pass_on(tracefmt_writer_repeat(lap->bridge, event, repeats, count, &error), &error);
}

/* ---- The end ---- */

static int compare_pieces(const void *left, const void *right) {
    const struct piece *a = left, *b = right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->process > b->process) - (a->process < b->process);
}

/* The summary gives the status of the first, so that must be one whose end is yet to come. */
static bool sort_pieces(struct lap *lap, uint32_t first_process) {
    struct piece *first = NULL;
    vec_sort(&lap->pieces, compare_pieces);
    vec_each (piece, &lap->pieces)
        if (outline_process_at(&lap->own, piece->process, UINT64_MAX)->living_threads &&
            (!first || piece->process == first_process))
            first = piece;
    if (!first)
        return false;
    struct piece moved = *first;
    vec_remove(&lap->pieces, first - lap->pieces.items, 1);
    *vec_make_room(&lap->pieces, 0, 1) = moved;
    return true;
}

static int write_to_head(struct lap *lap, struct tracefmt_event event, uint64_t origin,
                         const effect_list *added) {
    struct tracefmt_error error;
    lap->effects.count = 0;
    for (size_t i = 0; i < event.effect_count; i++) {
        struct tracefmt_effect effect = event.effects[i];
        if (effect.kind == TRACEFMT_EFFECT_ORIGIN)
            effect.origin.event = origin;
        vec_push(&lap->effects, effect);
        if (effect.kind == TRACEFMT_EFFECT_IMAGE)
            vec_each (each, added)
                vec_push(&lap->effects, *each);
    }
    event.effects = lap->effects.items;
    event.effect_count = lap->effects.count;
    return pass_on(tracefmt_writer_append(lap->head, &event, &error), &error);
}

/* The lap's outline met the processes in any order, so it could not always link them. */
static void replace_outline(struct lap *lap) {
    vec_each (process, &lap->own.processes) {
        if (!(*process)->living_threads)
            continue;
        const struct outline_process *parent =
            outline_process_at(lap->whole, (*process)->id, UINT64_MAX)->parent;
        (*process)->parent = parent && parent->living_threads
                                 ? outline_process_at(&lap->own, parent->id, UINT64_MAX)
                                 : NULL;
    }
    lap->own.times.latest_ns = lap->whole->times.latest_ns;
    outline_free(lap->whole);
    *lap->whole = lap->own;
    lap->whole->events = lap->event;
    lap->own = (struct outline){0};
}

int lap_cut(struct lap *lap, uint32_t first_process, const struct tracefmt_effect *marks,
            size_t mark_count) {
    struct tracefmt_error error;
    if ((lap->is_spoilt |= !sort_pieces(lap, first_process)))
        return 0;
    for (size_t i = 0; i < mark_count; i++)
        vec_push(&lap->declarations, with_own_data(marks[i]));
    vec_each (piece, &lap->pieces)
        vec_each (event, &piece->events)
            TRY(write_to_head(lap, *event, lap->event,
                              piece == lap->pieces.items ? &lap->declarations : &(effect_list){0}));
    TRY(pass_on(tracefmt_ring_cut(lap->writer, &error), &error));
    replace_outline(lap);
    return 0;
}

int lap_commit(struct lap *lap) {
    struct tracefmt_error error;
    vec_each (source, &lap->sources)
        TRY(pass_on(tracefmt_ring_add_pages(lap->writer, lap->snapshots, source->event,
                                            source->thread, source->anonymous_shift, &error),
                    &error));
    vec_each (resumption, &lap->resumptions) {
        struct tracefmt_effect effect;
        struct tracefmt_event event = resuming(lap, resumption, &effect);
        TRY(pass_on(tracefmt_writer_append(lap->head, &event, &error), &error));
    }
    TRY(pass_on(tracefmt_ring_commit_lap(lap->writer, &error), &error));
    lap->is_committed = true;
    return 0;
}
