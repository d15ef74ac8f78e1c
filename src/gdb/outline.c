#include "gdb/outline.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/symptoms.h"
#include "report/roster.h"
#include "syscall/call_event.h"
#include "tracee/registers.h"

enum { TIME_GRAIN_NS = 100000 };

const struct tracefmt_effect *event_find_effect(const struct tracefmt_event *event,
                                                enum tracefmt_effect_kind kind) {
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == kind)
            return &event->effects[i];
    return NULL;
}

uint64_t image_auxv_value(const struct outline_image *image, uint64_t type) {
    for (size_t i = 0; i < image->auxv_count; i++)
        if (image->auxv[i].a_type == type)
            return image->auxv[i].a_un.a_val;
    return 0;
}

/* ---- Threads and processes ---- */

static struct outline_process *add_process(struct outline *outline, uint32_t id) {
    struct outline_process *process = alloc_zeroed(sizeof *process);
    process->id = id;
    process->first_event = process->image_event = outline->events;
    process->status = -1;
    process->index = outline->processes.count;
    vec_push(&outline->processes, process);
    return process;
}

static void name_thread(struct outline *outline, uint32_t id, struct outline_process *process,
                        const char *name, size_t size) {
    struct outline_thread *thread = alloc_zeroed(sizeof *thread);
    thread->event = outline->events;
    thread->process = process;
    thread->earlier = map_get_pointer(&outline->threads, id);
    if (size > 0)
        memcpy(thread->name, name, MIN(size, sizeof thread->name - 1));
    map_put_pointer(&outline->threads, id, thread);
}

static void note_spawn(struct outline *outline, const struct outline_thread *parent,
                       const struct tracefmt_effect *effect) {
    uint32_t id = effect->spawn.task;
    struct outline_process *process =
        id == effect->spawn.process ? add_process(outline, id) : parent->process;
    process->living_threads++;
    if (process != parent->process) {
        process->parent = process->forked_from = parent->process;
        process->executable = parent->process->executable;
        process->reporter_start = parent->process->reporter_start;
        process->reporter_end = parent->process->reporter_end;
    }
    name_thread(outline, id, process, parent->name, sizeof parent->name);
}

static void note_exit(struct outline_process *process, const struct tracefmt_event *event) {
    if (event->task == process->id)
        process->status = event->result;
    if (--process->living_threads == 0)
        process->last_event = event->number;
}

static void note_symptoms(struct outline_thread *thread, const struct tracefmt_event *event) {
    struct outline_process *process = thread->process;
    if (event->kind == TRACEFMT_EVENT_EXIT)
        process->ended_waiting |= thread->is_waiting;
    if (event->kind == TRACEFMT_EVENT_PREEMPTION)
        process->busy_thread = event->task;
    if (event->kind != TRACEFMT_EVENT_SYSCALL_ENTRY && !event_ends_call(event))
        return;
    if (process->busy_thread == event->task)
        process->busy_thread = 0;
    thread->is_waiting = symptom_is_waiting(event);
    if (symptom_is_wait(event))
        process->wait_event = event->number;
    bool is_reporter = event->pc >= process->reporter_start && event->pc < process->reporter_end &&
                       event->code == SYS_write && event->arguments[0] == STDERR_FILENO;
    if (event->reach == TRACEFMT_REACH_STOP && (is_reporter || symptom_is_report(event)))
        process->report_event = event->number;
}

static void note_renaming(struct outline *outline, struct roster *roster,
                          struct tracefmt_event event) {
    roster_follow(roster, &event);
    const struct outline_thread *thread = map_get_pointer(&outline->threads, roster->renamed);
    const char *name = thread ? roster_find(roster, roster->renamed)->name : NULL;
    if (name)
        name_thread(outline, roster->renamed, thread->process, name, strlen(name));
}

/* ---- Images ---- */

static uint64_t stack_word(const struct tracefmt_effect *stack, uint64_t index) {
    uint64_t word = 0;
    if (index < stack->size / sizeof word)
        memcpy(&word, (const char *)stack->data + index * sizeof word, sizeof word);
    return word;
}

/* The stack holds the count of arguments, their pointers, those of the environment, then this. */
static void read_auxv(struct outline_image *image, const struct tracefmt_effect *stack) {
    uint64_t index = stack_word(stack, 0) + 2;
    while (stack_word(stack, index++))
        continue;
    for (uint64_t type = AT_IGNORE; type != AT_NULL && image->auxv_count < AUXV_ROOM; index += 2) {
        type = stack_word(stack, index);
        image->auxv[image->auxv_count++] = (Elf64_auxv_t){type, {stack_word(stack, index + 1)}};
    }
}

static const struct tracefmt_effect *find_stack(const struct tracefmt_event *event) {
    const struct tracefmt_effect *effect = event_find_effect(event, TRACEFMT_EFFECT_REGISTERS);
    struct tracefmt_registers registers = {0};
    if (effect)
        memcpy(&registers, effect->data, sizeof registers);
    for (effect = event->effects; effect < event->effects + event->effect_count; effect++)
        if (effect->kind == TRACEFMT_EFFECT_WRITE &&
            effect->write.address == registers.general[RSP])
            return effect;
    return NULL;
}

static const struct outline_file *file_mapped_at(const struct outline *outline,
                                                 const struct tracefmt_event *event,
                                                 uint64_t address) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_MAP &&
            address - effect->map.address < effect->map.length)
            return map_get_pointer(&outline->files, effect->map.object);
    }
    return NULL;
}

static void note_image(struct outline *outline, struct outline_process *process,
                       const struct tracefmt_event *event, const struct tracefmt_effect *effect) {
    struct outline_image *image = alloc_zeroed(sizeof *image);
    vec_push(&outline->images, image);
    image->event = process->image_event = event->number;
    process->forked_from = NULL;
    process->status = -1; /* The leader may have ended so that this thread can take its id. */
    if (effect->size > 0)
        memcpy(vec_extend(&image->strings, effect->size), effect->data, effect->size);
    if (effect->size == 0 || image->strings.items[effect->size - 1])
        vec_push(&image->strings, '\0');

    const struct tracefmt_effect *stack = find_stack(event);
    if (stack)
        read_auxv(image, stack);
    image->executable = file_mapped_at(outline, event, image_auxv_value(image, AT_ENTRY));
    process->executable = image->executable;
    process->reporter_start = process->reporter_end = process->report_event = 0;
    process->ended_waiting = false;
    image->loader = file_mapped_at(outline, event, image_auxv_value(image, AT_BASE));

    /* The kernel names the thread after the path that exec was given. */
    uint64_t offset = stack ? image_auxv_value(image, AT_EXECFN) - stack->write.address : 0;
    AUTO_FREE char *path =
        alloc_checked(stack && offset < stack->size
                          ? strndup((const char *)stack->data + offset, stack->size - offset)
                          : strdup(image->strings.items));
    name_thread(outline, effect->image.task, process, basename(path), strlen(basename(path)));
}

static void note_object(struct outline *outline, const struct tracefmt_effect *effect) {
    if (map_get(&outline->files, effect->object.id))
        return;
    struct outline_file *file = alloc_zeroed(sizeof *file + effect->size + 1);
    file->content = effect->object.content;
    if (effect->size > 0)
        memcpy(file->name, effect->data, effect->size);
    map_put_pointer(&outline->files, effect->object.id, file);
}

static void note_code(const struct outline *outline, struct outline_process *process,
                      const struct tracefmt_event *event) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        bool is_code = effect->kind == TRACEFMT_EFFECT_MAP && (effect->map.protection & PROT_EXEC);
        struct outline_file *file =
            is_code ? map_get_pointer(&outline->files, effect->map.object) : NULL;
        if (file)
            map_put_pointer(&process->code, effect->map.object, file);
        if (file && symptom_is_reporting_library(file->name)) {
            process->reporter_start = effect->map.address;
            process->reporter_end = effect->map.address + effect->map.length;
        }
    }
}

/* ---- Reading ---- */

static void note_time(struct outline *outline, uint64_t wall_ns) {
    size_t count = outline->times.count;
    if (wall_ns >= (count ? outline->times.items[count - 1].wall_ns : 0) + TIME_GRAIN_NS)
        vec_push(&outline->times, {outline->events, wall_ns});
}

static void note_event(struct outline *outline, const struct tracefmt_event *event) {
    outline->events = event->number;
    note_time(outline, event->wall_ns);
    if (event->kind == TRACEFMT_EVENT_START) {
        struct outline_process *first = add_process(outline, event->task);
        first->living_threads = 1;
        name_thread(outline, event->task, first, NULL, 0);
    }
    struct outline_thread *thread = map_get_pointer(&outline->threads, event->task);
    if (!thread) /* The replay will refuse the event. */
        return;
    note_symptoms(thread, event);
    if (event->kind == TRACEFMT_EVENT_EXIT)
        note_exit(thread->process, event);
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->result == TRACEFMT_SIGNAL_FATAL)
        thread->process->fatal_event = event->number;
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_OBJECT)
            note_object(outline, &event->effects[i]);
        else if (event->effects[i].kind == TRACEFMT_EFFECT_SPAWN)
            note_spawn(outline, thread, &event->effects[i]);
    const struct tracefmt_effect *image = event_find_effect(event, TRACEFMT_EFFECT_IMAGE);
    if (image)
        note_image(outline, thread->process, event, image);
    note_code(outline, thread->process, event);
}

int outline_read(const char *path, struct outline *outline) {
    *outline = (struct outline){0};
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(path, &reader, &error) < 0)
        return error_set(error.code, "%s", error.message);
    struct roster roster = {0};
    const struct tracefmt_event *event;
    struct tracefmt_summary summary = {0};
    int status;
    while ((status = tracefmt_reader_next(reader, &event, &error)) > 0) {
        note_event(outline, event);
        note_renaming(outline, &roster, *event);
    }
    if (status == 0 && tracefmt_reader_was_closed(reader))
        status = tracefmt_reader_summary(reader, &summary, &error);
    outline->complete = summary.complete;
    roster_free(&roster);
    tracefmt_reader_close(reader);
    vec_each (process, &outline->processes)
        if (!(*process)->last_event)
            (*process)->last_event = outline->events;
    if (status < 0)
        return error_set(error.code, "%s", error.message);
    if (outline->processes.count == 0)
        return error_set(ENODATA, "%s ends before its program started; record it again", path);
    return 0;
}

void outline_free(struct outline *outline) {
    vec_each (process, &outline->processes) {
        map_free(&(*process)->code);
        free(*process);
    }
    vec_each (image, &outline->images) {
        vec_free(&(*image)->strings);
        free(*image);
    }
    for (size_t i = 0; i < outline->threads.capacity; i++) {
        struct outline_thread *thread = (void *)outline->threads.slots[i].value, *earlier;
        for (; thread; thread = earlier) {
            earlier = thread->earlier;
            free(thread);
        }
    }
    for (size_t i = 0; i < outline->files.capacity; i++)
        free((void *)outline->files.slots[i].value);
    vec_free(&outline->processes);
    vec_free(&outline->images);
    vec_free(&outline->times);
    map_free(&outline->threads);
    map_free(&outline->files);
}

/* ---- Questions ---- */

const struct outline_thread *outline_thread_at(const struct outline *outline, uint32_t id,
                                               uint64_t event) {
    const struct outline_thread *thread = map_get_pointer(&outline->threads, id);
    while (thread && thread->event > event)
        thread = thread->earlier;
    return thread;
}

const struct outline_image *outline_image_of(const struct outline *outline, uint64_t image_event) {
    vec_each (image, &outline->images)
        if ((*image)->event == image_event)
            return *image;
    return NULL;
}

const struct outline_process *outline_process_at(const struct outline *outline, uint32_t id,
                                                 uint64_t event) {
    const struct outline_process *found = NULL;
    vec_each (process, &outline->processes)
        if ((*process)->id == id && (!found || (*process)->first_event <= event))
            found = *process;
    return found;
}

uint64_t outline_wall_ns(const struct outline *outline, uint64_t event) {
    size_t count = outline->times.count;
    while (count > 0 && outline->times.items[count - 1].event > event)
        count--;
    return count ? outline->times.items[count - 1].wall_ns : 0;
}
