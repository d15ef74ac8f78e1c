#include "outline/outline.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static void note_renaming(struct outline *outline, uint32_t id) {
    struct outline_thread *named = id ? map_get_pointer(&outline->threads, id) : NULL;
    AUTO_FREE char *name = named ? event_argument_text(outline->latest, 1) : NULL;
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
                                      .prior_wait = parent ? parent->wait_event : 0,
                                      .reporter_start = parent ? parent->reporter_start : 0,
                                      .reporter_end = parent ? parent->reporter_end : 0};
    return vec_push(&outline->processes, alloc_copy(&process, sizeof process));
}

static struct outline_thread *add_thread(struct outline *outline, uint32_t id,
                                         struct outline_process *process,
                                         const struct outline_name *name) {
    struct outline_thread *thread = alloc_zeroed(sizeof *thread);
    *thread = (struct outline_thread){id, outline->events, .process = process,
                                      .earlier = map_get_pointer(&outline->threads, id)};
    struct outline_name first = *name;
    first.event = outline->events;
    thread->names.items = alloc_copy(&first, sizeof first); /* Most threads keep it. */
    thread->names.count = thread->names.capacity = 1;
    map_put_pointer(&outline->threads, id, thread);
    vec_push(&process->threads, thread);
    process->living_threads++;
    return thread;
}

static void enter_space(struct outline_thread *thread, struct outline_space *space) {
    struct outline_process *process = thread->process;
    thread->space = space;
    space->users++;
    space->process = space->process ?: process;
    if (thread == process->threads.items[0])
        vec_push(&process->spaces, space);
}

static void note_spawn(struct outline *outline, const struct outline_thread *parent,
                       const struct tracefmt_event *event, const struct tracefmt_effect *effect) {
    uint32_t id = effect->spawn.task;
    struct outline_process *process =
        id == effect->spawn.process ? add_process(outline, id, parent->process) : parent->process;
    bool shares_files = event->code == SYS_clone && (event->arguments[0] & CLONE_FILES);
    struct outline_thread *child =
        add_thread(outline, id, process, outline_name_at(parent, UINT64_MAX));
    parent->space->has_forked |= !(effect->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY);
    child->activity.files = open_files_inherit(parent->activity.files, shares_files);
    enter_space(child, effect->spawn.flags & TRACEFMT_SPAWN_SHARES_MEMORY
                           ? parent->space
                           : families_add_space(&outline->families, parent->space, event->number));
}

static void end_activity(struct outline_activity *activity) {
    forget_arguments(activity);
    vec_free(&activity->arguments);
    open_files_release(activity->files);
    *activity = (struct outline_activity){0};
}

static void end_thread(struct outline_thread *thread, uint64_t event) {
    if (!thread->last_event)
        families_leave_space(thread->space, event);
    thread->last_event = event;
}

static void change_space(struct outline *outline, struct outline_thread *thread,
                         struct outline_thread *leader) {
    const struct outline_space *old = thread->space;
    if (thread == leader && !old->parent && thread->process->image == &no_image &&
        old->process == thread->process && old->first_event == outline->events)
        return; /* The first event, for which find_thread has made one. */
    end_thread(thread, outline->events);
    end_thread(leader, outline->events);
    leader->last_event = 0;
    enter_space(leader, families_add_space(&outline->families, NULL, outline->events));
    leader->space->first_ticks = leader->ticks = thread->ticks;
}

/* Returns the thread that carries on. */
static struct outline_thread *note_exec(struct outline *outline, struct outline_thread *thread,
                                        const struct tracefmt_event *event,
                                        const struct tracefmt_effect *effect) {
    struct outline_process *process = thread->process;
    struct outline_thread *leader = process->threads.items[0];
    change_space(outline, thread, leader);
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
    end_thread(thread, event->number);
    end_activity(&thread->activity);
}

static void note_kill(const struct outline *outline, const struct outline_thread *sender,
                      const struct tracefmt_event *event) {
    const uint64_t *arguments = event->arguments + (event->code == SYS_tgkill);
    const struct outline_thread *target =
        (int)arguments[0] > 0 ? map_get_pointer(&outline->threads, (uint32_t)arguments[0]) : NULL;
    if (target && !target->last_event && target->process->parent == sender->process &&
        (int)arguments[1])
        target->process->signal_from_parent = (int)arguments[1];
}

/* ---- Events ---- */

static void note_mapping(const struct outline *outline, const struct outline_thread *thread,
                         const struct tracefmt_effect *effect) {
    struct outline_object *object = images_object(&outline->images, effect->map.object);
    families_follow_mapping(thread->space, effect, object);
    if (!object || !(effect->map.protection & PROT_EXEC))
        return;
    object->file->has_code = true;
    map_put_pointer(&thread->process->code, object->file->index, object->file);
    symptoms_note_code(thread->process, object->file, effect);
}

/* For an effect that is aimed at a thread. Returns its space, or NULL. */
static struct outline_space *touch_thread(const struct outline *outline, uint64_t id) {
    const struct outline_thread *target = map_get_pointer(&outline->threads, id);
    if (!target || target->last_event)
        return NULL;
    family_touch(target->space->family, outline->events);
    return target->space;
}

static void note_rebinding(const struct outline *outline, const struct tracefmt_effect *effect) {
    struct outline_space *space = touch_thread(outline, effect->rebind.task);
    if (space)
        families_follow_mapping(space, effect,
                                images_object(&outline->images, effect->rebind.object));
}

static void note_change(const struct outline *outline, const struct tracefmt_effect *effect) {
    struct outline_object *object = images_object(&outline->images, effect->change.object);
    if (object && object->family)
        family_touch(object->family, outline->events);
    if (object && effect->kind == TRACEFMT_EFFECT_OBJECT_DROP)
        object->last_event = outline->events;
}

/* A parent comes before its children among the processes. */
static void note_resumption(struct outline *outline, struct outline_thread *thread,
                            const struct tracefmt_effect *effect) {
    const struct outline_process *parent =
        outline_process_at(outline, effect->resume.parent, outline->events);
    AUTO_FREE char *name = alloc_checked(strndup(effect->size ? effect->data : "", effect->size));
    if (parent && parent->index < thread->process->index)
        thread->process->parent = parent;
    name_thread(outline, thread, name, strcmp(name, outline_name_at(thread, UINT64_MAX)->text));
    outline->head_end = outline->events;
}

/* Returns the thread that carries on. */
static struct outline_thread *note_effects(struct outline *outline, struct outline_thread *thread,
                                           const struct tracefmt_event *event) {
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_OBJECT)
            images_declare(&outline->images, &event->effects[i], event->number);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        switch (effect->kind) {
        case TRACEFMT_EFFECT_SPAWN:
            note_spawn(outline, thread, event, effect);
            break;
        case TRACEFMT_EFFECT_IMAGE:
            thread = note_exec(outline, thread, event, effect);
            break;
        case TRACEFMT_EFFECT_MAP:
            note_mapping(outline, thread, effect);
            break;
        case TRACEFMT_EFFECT_UNMAP:
        case TRACEFMT_EFFECT_REMAP:
        case TRACEFMT_EFFECT_ADVISE:
            families_follow_mapping(thread->space, effect, NULL);
            break;
        case TRACEFMT_EFFECT_WRITE:
            if (effect->write.task)
                touch_thread(outline, effect->write.task);
            break;
        case TRACEFMT_EFFECT_REBIND:
            note_rebinding(outline, effect);
            break;
        case TRACEFMT_EFFECT_OBJECT_WRITE:
        case TRACEFMT_EFFECT_OBJECT_RESIZE:
        case TRACEFMT_EFFECT_OBJECT_CLEAR:
        case TRACEFMT_EFFECT_OBJECT_DROP:
            note_change(outline, effect);
            break;
        case TRACEFMT_EFFECT_ORIGIN:
            if (thread->activity.files)
                open_files_forget(thread->activity.files);
            break;
        case TRACEFMT_EFFECT_RESUME:
            note_resumption(outline, thread, effect);
            break;
        default:
            break;
        }
    }
    return thread;
}

static struct outline_thread *find_thread(struct outline *outline, uint32_t id) {
    struct outline_thread *thread = map_get_pointer(&outline->threads, id);
    if (thread && !thread->last_event)
        return thread;
    thread = add_thread(outline, id, add_process(outline, id, NULL), &(struct outline_name){0});
    enter_space(thread, families_add_space(&outline->families, NULL, outline->events));
    thread->activity.files = open_files_create();
    return thread;
}

/* Kept out of line, so that the recorder pays little for a routine event. */
__attribute__((noinline)) static const struct outline_thread *
note_event(struct outline *outline, struct outline_thread *thread,
           const struct tracefmt_event *event) {
    ASSERT(thread->process->image && thread->names.count > 0);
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
    if ((event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY) &&
        (event->code == SYS_kill || event->code == SYS_tkill || event->code == SYS_tgkill))
        note_kill(outline, thread, event);
    if (!event_ends_call(event))
        return thread;
    open_files_follow_call(thread->activity.files, outline->latest);
    if (event->result >= 0 && event->code == SYS_prctl && event->arguments[0] == PR_SET_NAME)
        note_renaming(outline, event->task);
    else if (event->result >= 0 && event->code == SYS_write)
        note_renaming(outline,
                      open_files_named_thread(thread->activity.files, event->arguments[0]));
    return thread;
}

/* Whether it is one of the commonest calls, and says nothing but that its thread has made it. */
static bool is_routine(const struct outline_thread *thread, const struct tracefmt_event *event) {
    static const bool calls[] = {
        [SYS_read] = true,           [SYS_write] = true,        [SYS_pread64] = true,
        [SYS_pwrite64] = true,       [SYS_readv] = true,        [SYS_writev] = true,
        [SYS_lseek] = true,          [SYS_fstat] = true,        [SYS_newfstatat] = true,
        [SYS_sendto] = true,         [SYS_recvfrom] = true,     [SYS_futex] = true,
        [SYS_getpid] = true,         [SYS_gettimeofday] = true, [SYS_clock_gettime] = true,
        [SYS_rt_sigprocmask] = true, [SYS_time] = true,         [SYS_getcpu] = true,
    };
    if (event->kind != TRACEFMT_EVENT_SYSCALL || event->result < 0 ||
        event->code >= ARRAY_LENGTH(calls) || !calls[event->code])
        return false;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_ARGUMENT ? symptoms_may_begin_report(effect)
            : effect->kind == TRACEFMT_EFFECT_WRITE  ? effect->write.task != 0
                                                     : effect->kind != TRACEFMT_EFFECT_OUTPUT)
            return false;
    }
    return event->code != SYS_write ||
           (event->arguments[0] != STDERR_FILENO &&
            !open_files_named_thread(thread->activity.files, event->arguments[0]));
}

const struct outline_thread *outline_add(struct outline *outline,
                                         const struct tracefmt_event *event) {
    outline->events = event->number;
    outline->latest = event;
    times_add(&outline->times, event);
    struct outline_thread *thread = outline->recent;
    if (!thread || thread->id != event->task || thread->last_event)
        thread = outline->recent = find_thread(outline, event->task);
    thread->ticks += event->ticks;
    family_touch(thread->space->family, event->number);
    if (!is_routine(thread, event))
        return note_event(outline, thread, event);
    symptoms_note_call(thread, false);
    return thread;
}

void outline_repeat(struct outline *outline, size_t count, uint64_t ticks) {
    struct family *family = outline->recent->space->family;
    outline->recent->ticks += ticks;
    outline->events += count;
    family->ranges.items[family->ranges.count - 1].last = outline->events;
    times_reach(&outline->times, outline->events);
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
        vec_free(&(*process)->spaces);
        map_free(&(*process)->code);
        free(*process);
    }
    vec_free(&outline->processes);
    vec_free(&outline->joined_effects);
    map_free(&outline->threads);
    images_free(&outline->images);
    families_free(&outline->families);
    vec_free(&outline->times.marks);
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

const struct outline_space *outline_process_space(const struct outline_process *process,
                                                  uint64_t event) {
    size_t count = vec_count_leading(space, &process->spaces, (*space)->first_event <= event);
    return process->spaces.items[count ? count - 1 : 0];
}

const struct outline_space *outline_thread_space(const struct outline_thread *thread,
                                                 uint64_t event) {
    return thread == thread->process->threads.items[0]
               ? outline_process_space(thread->process, event)
               : thread->space;
}

const struct outline_name *outline_name_at(const struct outline_thread *thread, uint64_t event) {
    size_t count = vec_count_leading(name, &thread->names, name->event <= event);
    return count ? &thread->names.items[count - 1] : NULL;
}
