/* Chooses the stretch and its families, and sees the new trace through from start to end. */
#include <errno.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/trace_error.h"
#include "report/extract/extraction.h"
#include "report/pack.h"
#include "syscall/effects.h"

/* ---- The start ---- */

/* NULL unless it is alive there. */
static const struct outline_space *space_at(const struct outline_process *process, uint64_t event) {
    bool is_alive =
        process->first_event <= event && (event < process->last_event || process->living_threads);
    return is_alive ? outline_process_space(process, event) : NULL;
}

typedef VEC(const struct outline_process *) process_list;

/* One for each family. */
static process_list list_first_processes(const struct extract_options *options) {
    process_list list = {0};
    struct map families = {0};
    vec_each (process, &options->outline->processes) {
        const struct outline_space *space = space_at(*process, options->from);
        if (!space || (options->process && *process != options->process) ||
            map_get(&families, (uintptr_t)space->family))
            continue;
        map_put(&families, (uintptr_t)space->family, true);
        vec_push(&list, *process);
    }
    map_free(&families);
    return list;
}

/* Whether the event at the start is an exec that makes all that there is. */
static bool starts_by_itself(const struct extract_options *options, const process_list *first) {
    const struct outline_space *space = space_at(first->items[0], options->from);
    struct family_members members = family_members_at(space->family, options->from);
    bool is_alone = first->count == 1 && members.spaces.count == 1;
    family_members_free(&members);
    return is_alone && !space->parent && space->first_event == options->from;
}

static int create(struct extraction *extraction, const struct outline_process *process) {
    const struct extract_options *options = extraction->options;
    const struct outline_space *space = space_of_exec(space_at(process, options->from));
    const struct outline_image *image = images_find(&options->outline->images, space->first_event);
    const struct tracefmt_event *first;
    struct tracefmt_header header = *tracefmt_reader_header(extraction->reader);
    struct tracefmt_error error;
    TRY(events_read(extraction, 1, &first));
    for (size_t i = 0; i < first->effect_count; i++)
        if (first->effects[i].kind == TRACEFMT_EFFECT_CHAOS)
            vec_push(&extraction->first_effects,
                     {TRACEFMT_EFFECT_CHAOS, .chaos.seed = first->effects[i].chaos.seed});
    if (effect_find(first, TRACEFMT_EFFECT_TIMING))
        vec_push(&extraction->first_effects, {.kind = TRACEFMT_EFFECT_TIMING});
    extraction->start_ns =
        times_at_event(&options->outline->times, extraction->reader, options->from);
    vec_push(&extraction->first_effects,
             {TRACEFMT_EFFECT_ORIGIN, .origin = {options->from, extraction->start_ns}});
    header.command = image->command.items;
    header.command_count = image->command.count;
    header.start_ns += extraction->start_ns;
    vec_each (object, &options->outline->images.objects)
        if ((*object)->id < TRACEFMT_SNAPSHOT_OBJECTS)
            extraction->last_object_id = MAX(extraction->last_object_id, (*object)->id);
    if (tracefmt_writer_create(options->folder, options->store, &header, &extraction->writer,
                               &error) < 0)
        return error_from_trace(&error);
    return 0;
}

static int write_events(struct extraction *extraction, const process_list *first) {
    const struct extract_options *options = extraction->options;
    if (first->count == 0)
        return error_set(ERANGE, "%s has ended by event %lu; give an earlier --from",
                         options->process ? "the process" : "every process", options->from);
    bool has_head = !starts_by_itself(options, first);
    TRY(create(extraction, first->items[0]));
    for (size_t i = 0; has_head && i < first->count; i++)
        TRY(head_write(extraction, first->items[i]));
    struct scope scope = {.outline = options->process ? options->outline : NULL};
    if (options->process)
        vec_push(&scope.parts, {space_at(options->process, options->from)->family, options->to});
    int status = events_copy(extraction, &scope, options->from + has_head);
    scope_free(&scope);
    return status;
}

/* ---- The stretch ---- */

/* A family can go on much later, when another program maps a file that it has left. */
static uint64_t find_family_end(const struct outline *outline, const struct family *family,
                                uint64_t end) {
    vec_each (space, &outline->families.spaces)
        if ((*space)->family == family && (*space)->first_event <= end)
            end = MAX(end, (*space)->last_event ?: outline->events);
    return end;
}

/* A cut between a fatal signal and the exits that follow would hide the crash. */
static void keep_deaths_whole(struct extract_options *options) {
    vec_each (entry, &options->outline->processes) {
        const struct outline_process *process = *entry;
        uint64_t signal = process->fatal_event;
        if (!signal || (options->process && process != options->process))
            continue;
        if (signal <= options->from && options->from <= process->last_event)
            options->from = signal - 1;
        if (signal <= options->to && options->to < process->last_event)
            options->to = process->last_event;
    }
}

/* An earlier program of the process, such as the shell that forked it, is as foreign as any. */
static int narrow(struct extract_options *options) {
    const struct outline *outline = options->outline;
    const struct outline_process *process = options->process;
    uint64_t first = outline->head_end ?: 1;
    keep_deaths_whole(options);
    if (!process) {
        options->from = MAX(options->from, first);
        options->to = MAX(options->to, first);
        return 0;
    }
    if (options->to < process->first_event)
        return error_set(ERANGE, "process %u begins at event %lu; give a later --to", process->id,
                         process->first_event);
    const struct outline_space *space = outline_process_space(process, options->to);
    if (images_find(&outline->images, space->first_event)->is_unrecorded)
        return error_set(ENODATA,
                         "process %u ran outside the recording, so the trace has nothing of it",
                         process->id);
    first = MAX(first, MAX(space->first_event, process->first_event));
    options->from = MAX(options->from, first);
    options->to =
        MIN(MAX(options->to, first), find_family_end(outline, space->family, options->from));
    return 0;
}

/* An extract that ends where an incomplete trace breaks off is incomplete too. One that is still
 * being recorded has not broken off. */
static int close_trace(struct extraction *extraction) {
    const struct extract_options *options = extraction->options;
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    if (tracefmt_reader_summary(extraction->reader, &summary, &error) < 0 ||
        tracefmt_writer_flush(extraction->writer, &error) < 0)
        return error_from_trace(&error);
    bool is_complete = summary.complete || tracefmt_reader_is_live(extraction->reader) ||
                       extraction->threads.count == 0 || options->to < summary.events;
    int status = tracefmt_writer_close(extraction->writer, is_complete, &error);
    extraction->writer = NULL;
    status = status < 0
                 ? error_from_trace(&error)
                 : pack_carry_over(extraction->reader, options->replay.path, options->folder);
    if (status == 0 && *options->is_cancelled)
        status = error_set(EINTR, "interrupted");
    if (status < 0)
        tracefmt_remove(options->folder, &error);
    return status;
}

int extract_trace(struct extract_options *options) {
    struct extraction extraction = {.options = options, .outline = options->outline};
    struct tracefmt_error error;
    TRY(narrow(options));
    if (tracefmt_reader_open_abridged(options->replay.path, &extraction.reader, &error) < 0)
        return error_from_trace(&error);
    progress_start(&extraction.progress, 10ULL * NS_PER_SECOND);
    process_list first = list_first_processes(options);
    int status = write_events(&extraction, &first);
    if (status == 0)
        status = close_trace(&extraction);
    AUTO_KEEP_ERROR;
    progress_clear();
    if (extraction.writer)
        tracefmt_writer_discard(extraction.writer);
    session_close(extraction.session);
    tracefmt_reader_close(extraction.reader);
    vec_free(&first);
    vec_free(&extraction.effects);
    vec_free(&extraction.first_effects);
    map_free(&extraction.threads);
    map_free(&extraction.objects);
    map_free(&extraction.stored);
    return status;
}
