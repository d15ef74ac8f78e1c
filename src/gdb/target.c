#include "gdb/target.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "outline/culprit.h"
#include "outline/index.h"

uint64_t target_event(const struct target *target) {
    return session_event(target->session) - 1;
}

const struct outline_process *target_process(const struct target *target) {
    return outline_process_at(&target->outline, session_process(target->session),
                              target_event(target));
}

const struct outline_image *target_image(const struct target *target) {
    return images_find(&target->outline.images, session_image_event(target->session));
}

static const struct outline_name *find_name(const struct outline *outline, uint32_t id,
                                            uint64_t event) {
    const struct outline_thread *thread = outline_thread_at(outline, id, event);
    return thread && event <= outline->events ? outline_name_at(thread, event) : NULL;
}

char *target_thread_name(struct target *target, uint32_t id) {
    uint64_t event = target_event(target);
    struct outline *past = &target->past;
    const struct outline_name *name =
        find_name(&target->outline, id, event) ?: find_name(past, id, event);
    if (!name && past->events > event)
        outline_free(past);
    if (!name &&
        tracefmt_reader_seek(target->reader, past->events + 1, &(struct tracefmt_error){0}) == 0 &&
        outline_read(past, target->reader, event) == 0)
        name = find_name(past, id, event);
    return text_escape(name ? name->text : "");
}

uint64_t target_wall_ns(const struct target *target, uint64_t event) {
    return times_at_event(&target->outline.times, target->reader, event);
}

struct task *target_any_task(const struct target *target) {
    AUTO_FREE uint32_t *ids = NULL;
    return session_threads(target->session, &ids) ? session_task(target->session, *ids) : NULL;
}

/* Also lets gdb fetch the loader, by the name that the executable has for it. */
static bool add_loader(struct target *target, const struct outline_image *image) {
    AUTO_FREE char *path = image->executable && image->loader
                               ? files_loader_path(&target->files, image->executable->content)
                               : NULL;
    return !path || files_add(&target->files, path, image->loader->content);
}

char *target_executable_name(struct target *target) {
    const struct outline_image *image = target_image(target);
    if (!image->executable)
        return alloc_printf("%s", "");
    add_loader(target, image);
    return files_name(&target->files, image->executable->name, image->executable->content);
}

char *target_local_executable(struct target *target) {
    const struct outline_file *file = target_image(target)->executable;
    return file ? files_local_name(&target->files, file->name, file->content)
                : alloc_printf("%s", "");
}

bool target_loaders_are_on_disk(struct target *target) {
    struct map seen = {0};
    bool all = true;
    vec_each (image, &target->outline.images.all) {
        if (!(*image)->loader || map_get(&seen, (*image)->loader->content.low))
            continue;
        map_put(&seen, (*image)->loader->content.low, true);
        all = all && add_loader(target, *image);
    }
    map_free(&seen);
    return all && add_loader(target, target_image(target));
}

/* ---- Moving ---- */

static bool poll_move(void *context, uint64_t event) {
    struct target *target = context;
    progress_show(&target->progress, "replaying: at event %lu of %lu", event,
                  target->outline.events);
    return target->watcher.poll && target->watcher.poll(target->watcher.context, event);
}

static unsigned catches(void *context, const struct tracefmt_event *event) {
    const struct target_watcher *watcher = &((struct target *)context)->watcher;
    return watcher->catches ? watcher->catches(watcher->context, event) : 0;
}

static bool accepts(void *context, uint32_t thread, struct task *task) {
    const struct target_watcher *watcher = &((struct target *)context)->watcher;
    return !watcher->accepts || watcher->accepts(watcher->context, thread, task);
}

/* A jump shows its progress rather than the program's output. */
static void begin_jump(struct target *target) {
    progress_start(&target->progress, 10ULL * NS_PER_SECOND);
    session_set_quiet(target->session, true);
}

static int end_jump(struct target *target, const struct outline_process *process, int status) {
    if (status == 0 && !target->stop.thread) { /* It was interrupted before the process began. */
        struct target_watcher watcher = target->watcher;
        target->watcher = (struct target_watcher){0};
        status =
            session_go_to_event(target->session, process->first_event + 1, false, &target->stop);
        target->watcher = watcher;
    }
    progress_clear();
    target->progress = (struct progress){0};
    session_set_quiet(target->session, target->options->replay.quiet);
    return status;
}

static int check_event(const struct outline *outline, const struct outline_process *process,
                       uint64_t event) {
    if (event < 1 || event > outline->events)
        return error_set(ERANGE, "event %lu is not in the trace, which has events 1 to %lu", event,
                         outline->events);
    if (process && (event < process->first_event || event > process->last_event))
        return error_set(ERANGE, "process %u does not exist at event %lu; it has events %lu to %lu",
                         process->id, event, process->first_event, process->last_event);
    return 0;
}

static int blame_end_on(struct target *target, uint64_t number) {
    const struct tracefmt_event *event;
    if (target->stop.reason != SESSION_END || !number)
        return 0;
    TRY(session_read_event(target->session, number, &event));
    if (session_task(target->session, event->task))
        target->stop.thread = event->task;
    return 0;
}

static int go_to_end(struct target *target, const struct outline_process *process) {
    TRY(session_go_to_end(target->session, process, &target->stop));
    return blame_end_on(target, process->fatal_event);
}

/* Selects the event's thread, if that is one of the process's. */
static int go_past_event(struct target *target, const struct outline_process *process,
                         uint64_t number) {
    const struct tracefmt_event *event;
    TRY(session_read_event(target->session, number, &event));
    uint32_t id = event->task;
    if (number == process->last_event && process->living_threads == 0)
        return go_to_end(target, process);
    TRY(session_go_to_event(target->session, number + 1, false, &target->stop));
    const struct outline_thread *thread = outline_thread_at(&target->outline, id, number);
    if (thread && thread->process == process && session_task(target->session, id))
        target->stop.thread = id;
    return 0;
}

/* gdb learns of a signal from the stop. */
static int stop_before_event(struct target *target, uint64_t number) {
    const struct tracefmt_event *event;
    TRY(session_read_event(target->session, number, &event));
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->task == target->stop.thread) {
        target->stop.reason = SESSION_BEFORE_EVENT;
        target->stop.event = number;
    }
    return 0;
}

/* Turns a time into an event. `*process` is the one that the user has chosen, or NULL. */
static int locate(struct target *target, struct place *place,
                  const struct outline_process **process) {
    const struct outline *outline = &target->outline;
    const struct tracefmt_event *event;
    TRY(place_resolve(place, &target->outline.times, target->reader));
    TRY(check_event(outline, *process, place->event));
    if (*process && place->kind != PLACE_EXACT)
        return 0;
    TRY(session_read_event(target->session, place->event, &event));
    uint32_t id = place->kind == PLACE_EXACT ? place->thread : event->task;
    const struct outline_thread *thread = outline_thread_at(outline, id, place->event);
    if (place->kind == PLACE_EXACT &&
        (!thread || place->event + !thread->process->living_threads > thread->process->last_event))
        return error_set(ERANGE, "this trace has no thread %u at event %lu", id, place->event);
    if (!*process)
        *process = thread ? thread->process : outline->processes.items[0];
    return 0;
}

static int go_to_exact_place(struct target *target, const struct outline_process *process,
                             const struct place *place) {
    session_choose_process(target->session, process->id);
    TRY(session_go_to_place(target->session, place, &target->stop));
    return place->arrived && target->stop.reason == SESSION_ARRIVED
               ? stop_before_event(target, place->event + 1)
               : 0;
}

/* Only the way there shows whether an exact place is in the trace. If it is not, or the user
 * interrupts before its process has begun, this comes back. */
static int try_exact_place(struct target *target, const struct outline_process *process,
                           const struct place *place) {
    struct session_stop stop = target->stop;
    struct bookmark *origin;
    TRY(session_add_bookmark(target->session, &origin));
    int status = go_to_exact_place(target, process, place);
    if (status == -ERANGE || (status == 0 && !target->stop.thread)) {
        AUTO_KEEP_ERROR;
        session_go_to_bookmark(target->session, origin, &target->stop);
        target->stop = stop;
    }
    session_remove_bookmark(target->session, origin);
    return status;
}

int target_go_to_place(struct target *target, struct place place) {
    const struct outline_process *process =
        place.kind == PLACE_EXACT ? NULL : target_process(target);
    TRY(locate(target, &place, &process));
    target->inlined = place.inlined;
    begin_jump(target);
    return end_jump(target, process,
                    place.kind == PLACE_EXACT ? try_exact_place(target, process, &place)
                                              : go_past_event(target, process, place.event));
}

int target_go_to_ticks(struct target *target, uint32_t thread, uint64_t ticks) {
    const struct outline_process *process = target_process(target);
    begin_jump(target);
    return end_jump(target, process,
                    session_go_to_ticks(target->session, thread, ticks, &target->stop));
}

static uint64_t start_event(const struct target *target, const struct outline_process *process) {
    const struct debug_options *options = target->options;
    bool wants_first = options->start == DEBUG_AT_FORK ||
                       (!options->process.id && process == target->outline.processes.items[0]);
    return wants_first ? process->first_event : outline_image_event(process);
}

int target_go_to_start(struct target *target) {
    return target_go_to_place(target,
                              (struct place){.event = start_event(target, target_process(target))});
}

/* ---- Bookmarks ---- */

int target_add_bookmark(struct target *target, uint32_t thread, const char *where, bool is_kept) {
    struct listed_bookmark listed = {.label.place.event = target_event(target),
                                     .stop = target->stop};
    if (is_kept && session_find_place(target->session, thread, &listed.label.place) < 0)
        log_message("warning: the checkpoint lasts only for this session: %s", error_message());
    TRY(session_add_bookmark(target->session, &listed.bookmark));
    listed.number = ++target->bookmarks_made;
    listed.label.text = text_escape(where);
    listed.stop.thread = thread;
    vec_push(&target->bookmarks, listed);
    if (listed.label.place.kind == PLACE_EXACT)
        labels_add(&target->labels, &listed.label);
    return (int)listed.number;
}

void target_adopt_bookmarks(struct target *target) {
    labels_read(&target->labels);
    vec_each (label, &target->labels.all) {
        bool is_known = false;
        vec_each (listed, &target->bookmarks)
            is_known |= label_equals(&listed->label, label);
        vec_each (removed, &target->removed_labels)
            is_known |= label_equals(removed, label);
        if (!is_known)
            vec_push(
                &target->bookmarks,
                (struct listed_bookmark){.number = ++target->bookmarks_made,
                                         .label = {alloc_printf("%s", label->text), label->place}});
    }
}

int target_find_label(struct target *target, const char *text) {
    AUTO_FREE char *escaped = text_escape(text);
    target_adopt_bookmarks(target);
    for (size_t i = target->bookmarks.count; i-- > 0;)
        if (strcmp(target->bookmarks.items[i].label.text, escaped) == 0)
            return (int)target->bookmarks.items[i].number;
    return error_set(ERANGE, "there is no checkpoint '%s'; 'info checkpoints' lists them", escaped);
}

/* Returns its index. */
static int find_bookmark(struct target *target, uint64_t number) {
    if (number > target->bookmarks_made)
        target_adopt_bookmarks(target);
    for (size_t i = 0; i < target->bookmarks.count; i++)
        if (target->bookmarks.items[i].number == number)
            return (int)i;
    return error_set(ERANGE, "there is no checkpoint %lu; 'info checkpoints' lists them", number);
}

int target_go_to_bookmark(struct target *target, uint64_t number) {
    int index = find_bookmark(target, number);
    TRY(index);
    const struct listed_bookmark *listed = &target->bookmarks.items[index];
    if (!listed->bookmark)
        return target_go_to_place(target, listed->label.place);
    begin_jump(target);
    int status = session_go_to_bookmark(target->session, listed->bookmark, &target->stop);
    if (status == 0 && target->stop.reason != SESSION_INTERRUPTED)
        target->stop = listed->stop;
    return end_jump(target, target_process(target), status);
}

int target_remove_bookmark(struct target *target, uint64_t number) {
    int index = find_bookmark(target, number);
    TRY(index);
    const struct listed_bookmark *listed = &target->bookmarks.items[index];
    if (listed->bookmark)
        session_remove_bookmark(target->session, listed->bookmark);
    if (listed->label.place.kind == PLACE_EXACT)
        labels_remove(&target->labels, &listed->label);
    vec_push(&target->removed_labels, listed->label);
    vec_remove(&target->bookmarks, index, 1);
    return 0;
}

/* ---- The first place ---- */

static int find_crash(const struct outline *outline, struct process_choice choice,
                      const struct outline_process **crashed) {
    uint32_t id = choice.id;
    *crashed = id ? NULL : culprit_find(outline);
    vec_each (process, &outline->processes)
        if (!*crashed && id && outline_is_chosen(*process, choice) && culprit_was_struck(*process))
            *crashed = *process;
    if (!*crashed && id)
        return error_set(ESRCH, "process %u did not die of a signal; -e goes to its end", id);
    if (!*crashed)
        return error_set(ESRCH, "no process of the trace died of a signal; 'reprise ps' shows how "
                                "each ended, and -e -p PID goes to the end of one");
    culprit_log(*crashed);
    if (!id)
        culprit_log_others(outline, *crashed);
    return 0;
}

static int choose_process(struct target *target, const struct outline_process **process) {
    const struct debug_options *options = target->options;
    const struct outline *outline = &target->outline;
    if (options->start == DEBUG_AT_CRASH)
        return find_crash(outline, options->process, process);
    uint32_t id = options->process.id;
    bool has_place = options->start == DEBUG_AT_PLACE;
    struct place *place = &target->first_place;
    TRY(place_resolve(place, &target->outline.times, target->reader));
    *process = id ? outline_process_at(outline, id, options->process.first_event ?: place->event)
                  : outline->processes.items[0];
    if (!*process)
        return error_set(ESRCH, "the trace has no process %u", id);
    if (has_place && !id)
        *process = NULL;
    return has_place ? locate(target, place, process) : 0;
}

static int go_to_first_place(struct target *target, const struct outline_process *process) {
    enum debug_start start = target->options->start;
    const struct place *place = &target->first_place;
    if (start == DEBUG_AT_PLACE)
        return place->kind == PLACE_EXACT ? go_to_exact_place(target, process, place)
                                          : go_past_event(target, process, place->event);
    if (start == DEBUG_AT_START || start == DEBUG_AT_FORK)
        return go_past_event(target, process, start_event(target, process));
    uint64_t number = culprit_event(process);
    if (start == DEBUG_AT_END || !number) {
        TRY(go_to_end(target, process));
        if (start == DEBUG_AT_CRASH && WIFEXITED(process->status)) /* The caller exits first. */
            TRY(blame_end_on(target, target->stop.event));
        if (start == DEBUG_AT_CRASH && culprit_was_struck(process) &&
            session_task(target->session, process->busy_thread))
            target->stop.thread = process->busy_thread;
        return 0;
    }
    const struct tracefmt_event *event;
    TRY(session_go_to_event(target->session, number, true, &target->stop));
    TRY(session_read_event(target->session, number, &event));
    target->stop = (struct session_stop){
        .reason = event->kind == TRACEFMT_EVENT_SIGNAL ? SESSION_BEFORE_EVENT : SESSION_ARRIVED,
        .thread = event->task,
        .event = event->number};
    return 0;
}

int target_open(struct target *target, const struct debug_options *options) {
    *target = (struct target){
        .options = options,
        .header = tracefmt_reader_header(options->replay.reader),
        .first_place = options->place,
        .labels = {.trace = options->replay.path,
                   .seed = tracefmt_reader_header(options->replay.reader)->start_ns},
        .files.reader = options->replay.reader,
        .session_options = {.replay = options->replay,
                            .checkpoint_bytes = options->checkpoint_bytes,
                            .context = target,
                            .poll = poll_move,
                            .catches = catches,
                            .accepts = accepts},
    };
    const struct outline_process *process;
    const char *path = options->replay.path;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(path, &target->reader, &error) < 0)
        return error_from_trace(&error);
    TRY(index_load(&target->outline, target->reader));
    if (target->outline.processes.count == 0)
        return error_hint(error_set(ENODATA, "%s ends before its program started", path),
                          "record it again");
    target->session_options.replay.outline = &target->outline;
    TRY(session_open(&target->session_options, &target->session));
    TRY(choose_process(target, &process));
    session_choose_process(target->session, process->id);
    begin_jump(target);
    return end_jump(target, process, go_to_first_place(target, process));
}

void target_close(struct target *target) {
    AUTO_KEEP_ERROR;
    vec_each (listed, &target->bookmarks)
        free(listed->label.text);
    vec_free(&target->bookmarks);
    vec_each (removed, &target->removed_labels)
        free(removed->text);
    vec_free(&target->removed_labels);
    labels_free(&target->labels);
    if (target->session)
        session_close(target->session);
    files_free(&target->files);
    outline_free(&target->outline);
    outline_free(&target->past);
    if (target->reader)
        tracefmt_reader_close(target->reader);
}
