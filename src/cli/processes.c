#include "cli/processes.h"

#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/map.h"
#include "cli/trace_progress.h"

static const struct process_image no_image = {.executable = ""};

struct census {
    struct processes *processes;
    struct map by_task; /* To a process_entry. A task stays until its id is used again. */
};

static void add_thread(struct census *census, struct process_entry *process, uint32_t task) {
    vec_push(&process->threads, task);
    map_put_pointer(&census->by_task, task, process);
}

static struct process_entry *add_process(struct census *census, uint32_t pid,
                                         const struct process_entry *parent) {
    struct process_entry *process = alloc_zeroed(sizeof *process);
    process->pid = pid;
    process->parent = parent ? parent->pid : 0;
    process->status = -1;
    process->image = parent ? parent->image : &no_image;
    vec_push(&census->processes->entries, process);
    add_thread(census, process, pid);
    return process;
}

static void note_exec(struct census *census, struct process_entry *process,
                      const struct tracefmt_effect *effect) {
    struct process_image *image = alloc_zeroed(sizeof *image);
    image->strings = alloc_zeroed(effect->size + 1);
    memcpy(image->strings, effect->data, effect->size);
    image->executable = image->strings;
    image->is_unrecorded = effect->image.flags & TRACEFMT_IMAGE_UNRECORDED;
    for (size_t i = strlen(image->executable) + 1; i < effect->size;
         i += strlen(image->strings + i) + 1)
        vec_push(&image->command, image->strings + i);
    vec_push(&census->processes->images, image);
    process->image = image;
    process->has_own_image = true;
    process->status = -1; /* The leader may have ended so that this thread can take its id. */
}

static void note_event(struct census *census, const struct tracefmt_event *event) {
    if (event->kind != TRACEFMT_EVENT_START && event->kind != TRACEFMT_EVENT_EXIT &&
        event->effect_count == 0)
        return;
    struct process_entry *process = map_get_pointer(&census->by_task, event->task);
    if (!process)
        process = add_process(census, event->task, NULL);
    if (event->kind == TRACEFMT_EVENT_EXIT && event->task == process->pid)
        process->status = event->result;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_IMAGE)
            note_exec(census, process, effect);
        else if (effect->kind == TRACEFMT_EFFECT_SPAWN &&
                 effect->spawn.task == effect->spawn.process)
            add_process(census, (uint32_t)effect->spawn.task, process);
        else if (effect->kind == TRACEFMT_EFFECT_SPAWN)
            add_thread(census, process, (uint32_t)effect->spawn.task);
    }
}

int processes_read(struct tracefmt_reader *reader, struct processes *processes) {
    *processes = (struct processes){0};
    struct census census = {.processes = processes};
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    struct trace_progress progress;
    trace_progress_start(&progress, reader, "finding the processes");
    int status;
    while ((status = tracefmt_reader_next(reader, &event, &error)) > 0)
        note_event(&census, event);
    trace_progress_end(&progress);
    map_free(&census.by_task);
    return status < 0 ? error_set(-status, "%s", error.message) : 0;
}

void processes_free(struct processes *processes) {
    vec_each (entry, &processes->entries) {
        vec_free(&(*entry)->threads);
        free(*entry);
    }
    vec_each (image, &processes->images) {
        vec_free(&(*image)->command);
        free((*image)->strings);
        free(*image);
    }
    vec_free(&processes->entries);
    vec_free(&processes->images);
}

void process_ending_to_json(json_t *object, int64_t status) {
    bool exited = status >= 0 && WIFEXITED(status), killed = status >= 0 && WIFSIGNALED(status);
    json_object_set_new(object, "exit_status",
                        exited ? json_integer(WEXITSTATUS(status)) : json_null());
    json_object_set_new(object, "signal", killed ? json_integer(WTERMSIG(status)) : json_null());
}
