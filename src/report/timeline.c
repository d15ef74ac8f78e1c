/* A thread has run since its turn began, if its event says when that was. Otherwise it has run
 * since the latest time in the trace. So threads overlap only where the trace says that they did.
 * A buffered event has no time of its own, and counts with the thread's next that has. */
#include "report/timeline.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "report/chrome_trace.h"
#include "report/lanes.h"
#include "syscall/call_event.h"
#include "syscall/describe.h"
#include "syscall/effects.h"

/* A call that has been entered. */
struct wait {
    uint64_t event, code, start_ns;
    char *description;
};

struct stretch {
    uint64_t first_event; /* 0 if there is none. */
    uint64_t last_event, ticks, start_ns, end_ns;
};

/* A living thread. */
struct runner {
    uint32_t tid;
    uint64_t now_ns;        /* Its time never goes back, whatever the trace says. */
    struct stretch running; /* Its latest, which may yet go on. */
    struct stretch untimed; /* The events since then. */
    struct wait wait;       /* If that has an event. */
};

struct timeline {
    struct chrome_trace trace;
    struct process_choice process;
    struct outline outline;
    struct map runners; /* By thread. */
    struct lanes lanes;
    bool has_timing;
    uint64_t latest_ns; /* Before the present event. */
};

static const struct outline_thread *thread_of(const struct timeline *timeline, uint32_t tid) {
    return outline_thread_at(&timeline->outline, tid, UINT64_MAX);
}

static struct chrome_track track_of(const struct timeline *timeline, uint32_t tid) {
    return (struct chrome_track){thread_of(timeline, tid)->process->id, tid};
}

static bool is_shown(const struct timeline *timeline, uint32_t tid) {
    return outline_is_chosen(thread_of(timeline, tid)->process, timeline->process);
}

static json_t *details_of(uint64_t event, const char *description) {
    return json_pack("{sI so}", "event", (json_int_t)event, "what", chrome_trace_text(description));
}

static struct runner *runner_of(struct timeline *timeline, uint32_t tid) {
    struct runner *runner = map_get_pointer(&timeline->runners, tid);
    if (!runner) {
        runner = alloc_copy(&(struct runner){.tid = tid}, sizeof *runner);
        map_put_pointer(&timeline->runners, tid, runner);
    }
    return runner;
}

static const char *program_of(const struct outline_image *image) {
    const char *first = image->command.count > 0 ? image->command.items[0] : "";
    return basename(*first ? first : image->path);
}

static uint64_t time_before(const struct timeline *timeline, const struct tracefmt_event *event,
                            uint64_t before_ns) {
    return event->wall_ns ? event->wall_ns - MIN(before_ns, event->wall_ns) : timeline->latest_ns;
}

static void end_stretch(struct timeline *timeline, struct runner *runner) {
    struct stretch stretch = runner->running;
    runner->running = (struct stretch){0};
    if (stretch.end_ns == stretch.start_ns || !is_shown(timeline, runner->tid))
        return;
    json_t *details =
        json_pack("{sI sI sI}", "event", (json_int_t)stretch.first_event, "last_event",
                  (json_int_t)stretch.last_event, "ticks", (json_int_t)stretch.ticks);
    struct chrome_entry entry = {track_of(timeline, runner->tid), "running", "running", details};
    chrome_trace_slice(&timeline->trace, entry, stretch.start_ns, stretch.end_ns);
}

/* Gives its untimed events their time, in which the thread was running `image`. */
static void run(struct timeline *timeline, struct runner *runner, const struct outline_image *image,
                uint64_t start_ns, uint64_t end_ns) {
    struct stretch *running = &runner->running, untimed = runner->untimed;
    if (!running->first_event || start_ns > running->end_ns) {
        end_stretch(timeline, runner);
        running->first_event = untimed.first_event;
        running->start_ns = running->end_ns = MAX(start_ns, runner->now_ns);
    }
    if (end_ns > running->end_ns && !timeline->process.id)
        lanes_add(&timeline->lanes, &timeline->trace,
                  (struct lane_slice){track_of(timeline, runner->tid), program_of(image),
                                      untimed.first_event ?: running->last_event, running->end_ns,
                                      end_ns});
    running->last_event = untimed.last_event ?: running->last_event;
    running->ticks += untimed.ticks;
    running->end_ns = MAX(running->end_ns, end_ns);
    runner->now_ns = MAX(runner->now_ns, running->end_ns);
    runner->untimed = (struct stretch){0};
}

/* `event` is the call's return, or NULL if there is none. */
static void end_wait(struct timeline *timeline, struct runner *runner,
                     const struct tracefmt_event *event, uint64_t end_ns) {
    struct wait wait = runner->wait;
    AUTO_FREE char *entered = wait.description;
    runner->wait = (struct wait){0};
    if (!wait.event || !is_shown(timeline, runner->tid))
        return;
    const struct syscall_row *row = syscall_row(wait.code);
    AUTO_FREE char *whole = event ? event_describe_action(event) : NULL;
    json_t *details = details_of(wait.event, whole ? whole : entered);
    json_object_set_new(details, "last_event",
                        event ? json_integer((json_int_t)event->number) : json_null());
    struct chrome_entry entry = {track_of(timeline, runner->tid), "call",
                                 row ? row->name : "unknown", details};
    runner->now_ns = MAX(runner->now_ns, end_ns);
    chrome_trace_slice(&timeline->trace, entry, wait.start_ns, MAX(end_ns, wait.start_ns));
}

static void begin_wait(struct timeline *timeline, struct runner *runner,
                       const struct tracefmt_event *event, uint64_t start_ns) {
    end_stretch(timeline, runner);
    end_wait(timeline, runner, NULL, start_ns);
    runner->now_ns = MAX(runner->now_ns, start_ns);
    runner->wait =
        (struct wait){event->number, event->code, runner->now_ns, event_describe_action(event)};
}

static void end_thread(struct timeline *timeline, uint32_t tid, uint64_t end_ns) {
    AUTO_FREE struct runner *runner = runner_of(timeline, tid);
    end_stretch(timeline, runner);
    end_wait(timeline, runner, NULL, end_ns);
    map_remove(&timeline->runners, tid);
    if (!is_shown(timeline, tid))
        return;
    const struct outline_thread *thread = thread_of(timeline, tid);
    const struct outline_name *name = outline_name_at(thread, UINT64_MAX);
    const struct outline_image *image = thread->process->image;
    chrome_trace_name_thread(&timeline->trace, track_of(timeline, tid),
                             name->was_given ? name->text : program_of(image));
    if (tid != thread->process->id)
        return;
    AUTO_FREE char *command = text_quote_command(image->command.items, image->command.count);
    chrome_trace_name_process(&timeline->trace, tid, command);
}

static void mark(struct timeline *timeline, const struct tracefmt_event *event,
                 const char *category, const char *name) {
    if (!is_shown(timeline, event->task))
        return;
    AUTO_FREE char *description = event_describe_action(event);
    struct chrome_entry entry = {track_of(timeline, event->task), category, name,
                                 details_of(event->number, description)};
    chrome_trace_mark(&timeline->trace, entry, time_before(timeline, event, 0));
}

static void add_marks(struct timeline *timeline, const struct tracefmt_event *event) {
    const struct tracefmt_effect *spawn = effect_find(event, TRACEFMT_EFFECT_SPAWN);
    const struct tracefmt_effect *image = effect_find(event, TRACEFMT_EFFECT_IMAGE);
    if (spawn) {
        mark(timeline, event, "life",
             spawn->spawn.task == spawn->spawn.process ? "fork" : "new thread");
        runner_of(timeline, (uint32_t)spawn->spawn.task)->now_ns = event->wall_ns;
    }
    if (image)
        mark(timeline, event, "life", "exec");
    if (event->kind == TRACEFMT_EVENT_SIGNAL) {
        AUTO_FREE char *name = text_signal_name((int)event->code);
        mark(timeline, event, "signal", name);
    }
    if (event->kind == TRACEFMT_EVENT_EXIT)
        mark(timeline, event, "life", "exit");
    if (event->kind == TRACEFMT_EVENT_EXIT || (image && image->image.task != event->task))
        end_thread(timeline, event->task, time_before(timeline, event, 0));
}

/* Without TIMING effects, a call that can block is given all the time since the last event. */
static struct tracefmt_effect find_timing(const struct timeline *timeline,
                                          const struct tracefmt_event *event) {
    const struct tracefmt_effect *given = effect_find(event, TRACEFMT_EFFECT_TIMING);
    struct tracefmt_effect timing = given ? *given : (struct tracefmt_effect){0};
    bool enters =
        event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY;
    if (timeline->has_timing || !enters)
        return timing;
    struct syscall_call call = event_call(event);
    struct syscall_form form;
    syscall_form_find(&form, &call);
    if (form.depth > 0 && (form.rows[form.depth - 1]->flags & SYSCALL_BLOCKS))
        timing.timing.entered = event->wall_ns;
    return timing;
}

static void start(struct timeline *timeline, const struct tracefmt_event *event) {
    timeline->has_timing = effect_find(event, TRACEFMT_EFFECT_TIMING);
    if (!timeline->has_timing)
        log_message("warning: this trace does not say when calls began, so each that can block "
                    "includes the running before it; record again to tell them apart");
}

void timeline_add(struct timeline *timeline, const struct tracefmt_event *event) {
    const struct outline_thread *known = thread_of(timeline, event->task);
    const struct outline_image *image = known ? known->process->image : &no_image;
    outline_add(&timeline->outline, event);
    event = timeline->outline.latest;
    struct runner *runner = runner_of(timeline, event->task);
    if (event->number == 1)
        start(timeline, event);

    struct tracefmt_effect times = find_timing(timeline, event);
    bool waits = times.timing.entered || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY;
    uint64_t start_ns =
        times.timing.turn ? time_before(timeline, event, times.timing.turn) : timeline->latest_ns;
    uint64_t end_ns = time_before(timeline, event, times.timing.entered);
    if (event->reach != TRACEFMT_REACH_NOWHERE) {
        runner->untimed.first_event = runner->untimed.first_event ?: event->number;
        runner->untimed.last_event = event->number;
        runner->untimed.ticks += event->ticks;
    }
    bool goes_on = runner->running.first_event && start_ns <= runner->running.end_ns;
    if ((event->wall_ns || waits) && (runner->untimed.first_event || goes_on))
        run(timeline, runner, image, start_ns, end_ns);
    if (waits)
        begin_wait(timeline, runner, event, end_ns);
    if (event_ends_call(event))
        end_wait(timeline, runner, event, time_before(timeline, event, times.timing.returned));
    runner->now_ns = MAX(runner->now_ns, event->wall_ns);
    add_marks(timeline, event);
    timeline->latest_ns = timeline->outline.times.latest_ns;
}

struct timeline *timeline_begin(FILE *out, struct process_choice process) {
    struct timeline *timeline = alloc_zeroed(sizeof *timeline);
    timeline->process = process;
    chrome_trace_begin(&timeline->trace, out);
    return timeline;
}

void timeline_end(struct timeline *timeline) {
    VEC(uint32_t) living = {0};
    for (size_t i = 0; i < timeline->runners.capacity; i++)
        if (timeline->runners.slots[i].value)
            vec_push(&living, (uint32_t)timeline->runners.slots[i].key);
    vec_each (tid, &living)
        end_thread(timeline, *tid, timeline->latest_ns);
    vec_free(&living);
    lanes_end(&timeline->lanes, &timeline->trace);
    chrome_trace_end(&timeline->trace);
    map_free(&timeline->runners);
    outline_free(&timeline->outline);
    free(timeline);
}
