/* Only one thread runs at a time, so the time between two events belongs to the thread of the
 * second. Buffered events have no time of their own, and are taken to be at the last one known. */
#include "report/timeline.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "report/chrome_trace.h"
#include "syscall/call_event.h"
#include "syscall/describe.h"
#include "syscall/effects.h"

/* A call that has been entered. */
struct wait {
    uint64_t event, code, start_ns;
    char *description;
};

struct timeline {
    struct chrome_trace trace;
    struct process_choice process;
    struct outline outline;
    struct map living, waits; /* By thread: true, and a struct wait. */
    bool has_timing;
    uint64_t now_ns;
    struct {
        uint32_t tid; /* 0 if none is running. */
        uint64_t start_ns, first_event, last_event, ticks;
    } stretch;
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

static void end_stretch(struct timeline *timeline) {
    uint32_t tid = timeline->stretch.tid;
    timeline->stretch.tid = 0;
    if (!tid || timeline->now_ns == timeline->stretch.start_ns || !is_shown(timeline, tid))
        return;
    json_t *details = json_pack("{sI sI sI}", "event", (json_int_t)timeline->stretch.first_event,
                                "last_event", (json_int_t)timeline->stretch.last_event, "ticks",
                                (json_int_t)timeline->stretch.ticks);
    struct chrome_entry entry = {track_of(timeline, tid), "running", "running", details};
    chrome_trace_slice(&timeline->trace, entry, timeline->stretch.start_ns, timeline->now_ns);
}

/* Time never goes back, whatever the trace says. */
static void advance(struct timeline *timeline, const struct tracefmt_event *event,
                    uint64_t before_ns) {
    timeline->now_ns = MAX(timeline->now_ns, event->wall_ns - MIN(before_ns, event->wall_ns));
}

static void run_to(struct timeline *timeline, const struct tracefmt_event *event,
                   uint64_t turn_ns) {
    if (turn_ns) {
        end_stretch(timeline);
        advance(timeline, event, turn_ns);
    }
    if (!timeline->stretch.tid)
        timeline->stretch = (__typeof__(timeline->stretch)){
            .tid = event->task, .start_ns = timeline->now_ns, .first_event = event->number};
    timeline->stretch.last_event = event->number;
    timeline->stretch.ticks += event->ticks;
}

/* `event` is the call's return, or NULL if there is none. */
static void end_wait(struct timeline *timeline, uint32_t tid, const struct tracefmt_event *event,
                     uint64_t end_ns) {
    struct wait *wait = map_get_pointer(&timeline->waits, tid);
    if (!wait)
        return;
    if (is_shown(timeline, tid)) {
        const struct syscall_row *row = syscall_row(wait->code);
        AUTO_FREE char *whole = event ? event_describe_action(event) : NULL;
        json_t *details = details_of(wait->event, whole ? whole : wait->description);
        json_object_set_new(details, "last_event",
                            event ? json_integer((json_int_t)event->number) : json_null());
        struct chrome_entry entry = {track_of(timeline, tid), "call", row ? row->name : "unknown",
                                     details};
        chrome_trace_slice(&timeline->trace, entry, wait->start_ns, MAX(end_ns, wait->start_ns));
    }
    map_remove(&timeline->waits, tid);
    free(wait->description);
    free(wait);
}

static void begin_wait(struct timeline *timeline, const struct tracefmt_event *event) {
    end_stretch(timeline);
    end_wait(timeline, event->task, NULL, timeline->now_ns);
    struct wait wait = {event->number, event->code, timeline->now_ns, event_describe_action(event)};
    map_put_pointer(&timeline->waits, event->task, alloc_copy(&wait, sizeof wait));
}

static void end_thread(struct timeline *timeline, uint32_t tid) {
    if (timeline->stretch.tid == tid)
        end_stretch(timeline);
    end_wait(timeline, tid, NULL, timeline->now_ns);
    map_remove(&timeline->living, tid);
    if (!is_shown(timeline, tid))
        return;
    const struct outline_thread *thread = thread_of(timeline, tid);
    const struct outline_name *name = outline_name_at(thread, UINT64_MAX);
    const struct outline_image *image = thread->process->image;
    const char *first = image->command.count > 0 ? image->command.items[0] : "";
    chrome_trace_name_thread(&timeline->trace, track_of(timeline, tid),
                             name->was_given ? name->text : basename(*first ? first : image->path));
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
    chrome_trace_mark(&timeline->trace, entry, timeline->now_ns);
}

static void add_marks(struct timeline *timeline, const struct tracefmt_event *event) {
    const struct tracefmt_effect *spawn = effect_find(event, TRACEFMT_EFFECT_SPAWN);
    const struct tracefmt_effect *image = effect_find(event, TRACEFMT_EFFECT_IMAGE);
    if (spawn) {
        mark(timeline, event, "life",
             spawn->spawn.task == spawn->spawn.process ? "fork" : "new thread");
        map_put(&timeline->living, (uint32_t)spawn->spawn.task, true);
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
        end_thread(timeline, event->task);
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
    if (timeline->stretch.tid != event->task)
        end_stretch(timeline);
    outline_add(&timeline->outline, event);
    event = timeline->outline.latest;
    map_put(&timeline->living, event->task, true);
    if (event->number == 1)
        start(timeline, event);

    struct tracefmt_effect times = find_timing(timeline, event);
    if (event->reach != TRACEFMT_REACH_NOWHERE)
        run_to(timeline, event, times.timing.turn);
    if (times.timing.entered || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY) {
        advance(timeline, event, times.timing.entered);
        begin_wait(timeline, event);
    }
    if (event_ends_call(event))
        end_wait(timeline, event->task, event,
                 event->wall_ns - MIN(times.timing.returned, event->wall_ns));
    advance(timeline, event, 0);
    add_marks(timeline, event);
}

struct timeline *timeline_begin(FILE *out, struct process_choice process) {
    struct timeline *timeline = alloc_zeroed(sizeof *timeline);
    timeline->process = process;
    chrome_trace_begin(&timeline->trace, out);
    return timeline;
}

void timeline_end(struct timeline *timeline) {
    VEC(uint32_t) living = {0};
    for (size_t i = 0; i < timeline->living.capacity; i++)
        if (timeline->living.slots[i].value)
            vec_push(&living, (uint32_t)timeline->living.slots[i].key);
    vec_each (tid, &living)
        end_thread(timeline, *tid);
    vec_free(&living);
    chrome_trace_end(&timeline->trace);
    map_free(&timeline->living);
    map_free(&timeline->waits);
    outline_free(&timeline->outline);
    free(timeline);
}
