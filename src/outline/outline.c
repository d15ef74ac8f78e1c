#include "outline/outline.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/trace_error.h"
#include "outline/symptoms.h"
#include "syscall/call_event.h"

enum { MOST_NAMES = 64 };

/* ---- Names ---- */

static void name_thread(const struct outline *outline, struct outline_thread *thread,
                        const char *text, bool was_given) {
    struct outline_name name = {outline->events, .was_given = was_given};
    memcpy(name.text, text, strnlen(text, sizeof name.text - 1));
    if (thread->names.count == MOST_NAMES)
        vec_remove(&thread->names, 0, MOST_NAMES / 2);
    vec_push(&thread->names, name);
}

/* pthread_setname_np names another thread through /proc. Returns 0 for any other file. */
static uint32_t named_by_file(const struct open_file *file) {
    static const char prefix[] = "/proc/self/task/";
    if (!file || strncmp(file->name, prefix, strlen(prefix)) != 0)
        return 0;
    char *end;
    uint64_t id = strtoul(file->name + strlen(prefix), &end, 10);
    return strcmp(end, "/comm") == 0 ? (uint32_t)id : 0;
}

static void note_renaming(struct outline *outline, const struct outline_thread *thread,
                          const struct tracefmt_event *event) {
    uint32_t id = 0;
    if (event->code == SYS_prctl && event->arguments[0] == PR_SET_NAME)
        id = event->task;
    else if (event->code == SYS_write)
        id = named_by_file(open_files_find(thread->activity.files, event->arguments[0]));
    struct outline_thread *named = id ? map_get_pointer(&outline->threads, id) : NULL;
    AUTO_FREE char *name = named ? event_argument_text(event, 1) : NULL;
    if (name)
        name_thread(outline, named, name, true);
}

/* ---- Calls that take two events ---- */

static void forget_arguments(struct outline_activity *activity) {
    vec_each (effect, &activity->arguments)
        free((void *)effect->data);
    activity->arguments.count = 0;
}

static void keep_arguments(struct outline_activity *activity, const struct tracefmt_event *event) {
    forget_arguments(activity);
    for (size_t i = 0; i < event->effect_count; i++) {
        struct tracefmt_effect copy = event->effects[i];
        if (copy.kind != TRACEFMT_EFFECT_ARGUMENT)
            continue;
        copy.data = copy.size ? alloc_copy(copy.data, copy.size) : NULL;
        vec_push(&activity->arguments, copy);
    }
}

static void join_arguments(struct outline *outline, const struct outline_activity *activity,
                           const struct tracefmt_event *event) {
    outline->joined_effects.count = 0;
    for (size_t i = 0; i < event->effect_count; i++)
        vec_push(&outline->joined_effects, event->effects[i]);
    vec_each (effect, &activity->arguments)
        vec_push(&outline->joined_effects, *effect);
    outline->joined = *event;
    outline->joined.effects = outline->joined_effects.items;
    outline->joined.effect_count = outline->joined_effects.count;
    outline->latest = &outline->joined;
}

/* ---- Births and deaths ---- */

static struct outline_process *add_process(struct outline *outline, uint32_t id,
                                           const struct outline_process *parent) {
    struct outline_process process = {.id = id,
                                      .index = outline->processes.count,
                                      .parent = parent,
                                      .image = parent ? parent->image : &no_image,
                                      .first_event = outline->events,
                                      .status = -1,
                                      .reporter_start = parent ? parent->reporter_start : 0,
                                      .reporter_end = parent ? parent->reporter_end : 0};
    return vec_push(&outline->processes, alloc_copy(&process, sizeof process));
}

static struct outline_thread *add_thread(struct outline *outline, uint32_t id,
                                         struct outline_process *process,
                                         const struct outline_name *name) {
    struct outline_thread *thread = alloc_zeroed(sizeof *thread);
    *thread = (struct outline_thread){id, outline->events, process,
                                      .earlier = map_get_pointer(&outline->threads, id)};
    name_thread(outline, thread, name->text, name->was_given);
    map_put_pointer(&outline->threads, id, thread);
    vec_push(&process->threads, thread);
    process->living_threads++;
    return thread;
}

static void note_spawn(struct outline *outline, const struct outline_thread *parent,
                       const struct tracefmt_event *event, const struct tracefmt_effect *effect) {
    uint32_t id = effect->spawn.task;
    struct outline_process *process =
        id == effect->spawn.process ? add_process(outline, id, parent->process) : parent->process;
    bool shares_files = event->code == SYS_clone && (event->arguments[0] & CLONE_FILES);
    add_thread(outline, id, process, outline_name_at(parent, UINT64_MAX))->activity.files =
        open_files_inherit(parent->activity.files, shares_files);
}

static void end_activity(struct outline_activity *activity) {
    forget_arguments(activity);
    vec_free(&activity->arguments);
    open_files_release(activity->files);
    *activity = (struct outline_activity){0};
}

/* Returns the thread that carries on. */
static struct outline_thread *note_exec(struct outline *outline, struct outline_thread *thread,
                                        const struct tracefmt_event *event,
                                        const struct tracefmt_effect *effect) {
    struct outline_process *process = thread->process;
    struct outline_thread *leader = process->threads.items[0];
    process->image = images_add(&outline->images, event, effect);
    process->status = -1; /* The leader may have ended so that this thread can take its id. */
    process->reporter_start = process->reporter_end = process->report_event = 0;
    process->ended_waiting = false;

    AUTO_FREE char *path = image_given_path(process->image, event);
    name_thread(outline, thread, basename(path), false);
    if (leader != thread) {
        name_thread(outline, leader, basename(path), false);
        end_activity(&leader->activity);
        leader->activity = thread->activity;
        thread->activity = (struct outline_activity){0};
    }
    struct open_files *shared = leader->activity.files;
    leader->activity.files = open_files_inherit(shared, false);
    open_files_release(shared);
    open_files_follow_exec(leader->activity.files);
    return leader;
}

static void note_exit(struct outline_thread *thread, const struct tracefmt_event *event) {
    struct outline_process *process = thread->process;
    if (thread->id == process->id)
        process->status = event->result;
    if (--process->living_threads == 0)
        process->last_event = event->number;
    end_activity(&thread->activity);
}

/* ---- Events ---- */

static void note_mapping(const struct outline *outline, struct outline_process *process,
                         const struct tracefmt_effect *effect) {
    struct outline_file *file = map_get_pointer(&outline->images.by_object, effect->map.object);
    if (!file || !(effect->map.protection & PROT_EXEC))
        return;
    file->has_code = true;
    map_put_pointer(&process->code, file->index, file);
    symptoms_note_code(process, file, effect);
}

/* Returns the thread that carries on. */
static struct outline_thread *note_effects(struct outline *outline, struct outline_thread *thread,
                                           const struct tracefmt_event *event) {
    const struct tracefmt_effect *image = NULL;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_SPAWN)
            note_spawn(outline, thread, event, effect);
        else if (effect->kind == TRACEFMT_EFFECT_IMAGE)
            image = effect;
        else if (effect->kind == TRACEFMT_EFFECT_OBJECT)
            images_declare(&outline->images, effect);
    }
    if (image)
        thread = note_exec(outline, thread, event, image);
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_MAP)
            note_mapping(outline, thread->process, &event->effects[i]);
        else if (event->effects[i].kind == TRACEFMT_EFFECT_OBJECT_DROP)
            map_remove(&outline->images.by_object, event->effects[i].change.object);
    return thread;
}

const struct outline_thread *outline_add(struct outline *outline,
                                         const struct tracefmt_event *event) {
    outline->events = event->number;
    outline->latest = event;
    struct outline_thread *thread = map_get_pointer(&outline->threads, event->task);
    if (!thread)
        thread = add_thread(outline, event->task, add_process(outline, event->task, NULL),
                            &(struct outline_name){0});
    ASSERT(thread->process->image && thread->names.count > 0);
    if (!thread->activity.files)
        thread->activity.files = open_files_create();
    symptoms_note_event(thread, event);
    thread = note_effects(outline, thread, event);

    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        keep_arguments(&thread->activity, event);
    else if (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT)
        join_arguments(outline, &thread->activity, event);
    else if (event->kind == TRACEFMT_EVENT_SIGNAL && event->result == TRACEFMT_SIGNAL_FATAL)
        thread->process->fatal_event = event->number;
    else if (event->kind == TRACEFMT_EVENT_EXIT)
        note_exit(thread, event);
    if (event_ends_call(event)) {
        open_files_follow_call(thread->activity.files, outline->latest);
        if (event->result >= 0)
            note_renaming(outline, thread, outline->latest);
    }
    return thread;
}

int outline_read(struct outline *outline, struct tracefmt_reader *reader, uint64_t last) {
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    int status = 0;
    while (outline->events < last && (status = tracefmt_reader_next(reader, &event, &error)) > 0)
        outline_add(outline, event);
    vec_each (process, &outline->processes)
        if ((*process)->living_threads)
            (*process)->last_event = outline->events;
    return status < 0 ? error_from_trace(&error) : 0;
}

void outline_free(struct outline *outline) {
    vec_each (process, &outline->processes) {
        vec_each (thread, &(*process)->threads) {
            end_activity(&(*thread)->activity);
            vec_free(&(*thread)->names);
            free(*thread);
        }
        vec_free(&(*process)->threads);
        map_free(&(*process)->code);
        free(*process);
    }
    vec_free(&outline->processes);
    vec_free(&outline->joined_effects);
    map_free(&outline->threads);
    images_free(&outline->images);
    *outline = (struct outline){0};
}

/* ---- Questions ---- */

const struct outline_thread *outline_thread_at(const struct outline *outline, uint32_t id,
                                               uint64_t event) {
    const struct outline_thread *thread = map_get_pointer(&outline->threads, id);
    while (thread && thread->first_event > event)
        thread = thread->earlier;
    return thread;
}

const struct outline_process *outline_process_at(const struct outline *outline, uint32_t id,
                                                 uint64_t event) {
    const struct outline_process *found = NULL;
    for (const struct outline_thread *thread = map_get_pointer(&outline->threads, id);
         thread && (!found || found->first_event > event); thread = thread->earlier)
        if (thread->process->id == id)
            found = thread->process;
    return found;
}

const struct outline_name *outline_name_at(const struct outline_thread *thread, uint64_t event) {
    size_t count = vec_count_leading(name, &thread->names, name->event <= event);
    return count ? &thread->names.items[count - 1] : NULL;
}
