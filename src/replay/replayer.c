/* The replay loop: bring each event's thread to it, check it, and apply the event's effects. */
#include "replay/replayer.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/trail.h"
#include "unwind/crash.h"

enum {
    MOST_OUTPUT_STOPS = 64,     /* A stop gives a better report if the output differs. */
    MOST_TICKS_AHEAD = 1 << 25, /* Accepted output shows only at the next stop. */
};

static bool is_on_the_way(const struct replayed_thread *thread, const struct stop *stop,
                          uint64_t limit) {
    return stop->kind == STOP_SIGNAL || (stop->kind == STOP_PAUSED && thread->task->ticks < limit);
}

static int run_to_stop(struct replayer *replayer, struct replayed_thread *thread,
                       struct stop *stop) {
    /* A thread that has diverged might never stop, so it gets only one tick too many. */
    uint64_t limit = replayer->has_ticks ? thread->ticks + 1 : NO_TICK_LIMIT;
    do
        TRY(engine_run(replayer->engine, thread->task, limit, stop));
    while (is_on_the_way(thread, stop, limit));
    return 0;
}

/* Fails if the thread has stopped short of an event that the engine had accepted. */
static int check_accepted(struct replayer *replayer, struct replayed_thread *thread) {
    replayer->ahead = NULL;
    if (replayer->wrong_output_event) {
        replayer->missed_event = replayer->wrong_output_event;
        return error_set(EDIVERGED, "its output is not what was recorded");
    }
    if (!shortcut_pending(replayer->engine, &replayer->missed_event, &thread->ticks))
        return 0;
    TRY(divergence_check_stack(thread->task, &replayer->stop));
    return error_set(EDIVERGED, "it did not come to the event as recorded");
}

static int catch_up(struct replayer *replayer) {
    struct replayed_thread *thread = replayer->ahead;
    uint64_t limit = replayer->has_ticks ? thread->ticks + 1 : NO_TICK_LIMIT;
    uint64_t number, ticks;
    shortcut_pause_at_end(replayer->engine);
    do
        TRY(engine_run(replayer->engine, thread->task, limit, &replayer->stop));
    while (is_on_the_way(thread, &replayer->stop, limit) &&
           shortcut_pending(replayer->engine, &number, &ticks));
    return check_accepted(replayer, thread);
}

int replayer_find_position(const struct tracefmt_event *event, uint64_t ticks,
                           struct position *position, struct watched_word **words) {
    *words = alloc_zeroed((event->effect_count + 1) * sizeof **words);
    *position = (struct position){
        .ticks = ticks,
        .pc = event->pc,
        .arrivals = event->reach == TRACEFMT_REACH_ARRIVAL ? event->arrivals : 0,
        .registers = event->registers,
        .words = *words,
    };
    if (!position->arrivals && !position->registers)
        return error_set(EBADMSG, "the event has no position");
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_WATCH && effect->range.length <= sizeof(uint64_t))
            (*words)[position->word_count++] = (struct watched_word){
                effect->range.address, effect->range.value, effect->range.length};
        if (effect->kind == TRACEFMT_EFFECT_VECTOR_CHECK)
            position->vector_hash = effect->range.value;
    }
    return 0;
}

static int run_to_position(struct replayer *replayer, struct replayed_thread *thread,
                           const struct tracefmt_event *event, struct stop *stop) {
    struct position position;
    AUTO_FREE struct watched_word *words = NULL;
    TRY(replayer_find_position(event, thread->ticks, &position, &words));
    return engine_run_to(replayer->engine, thread->task, &position, stop);
}

static int reach(struct replayer *replayer, struct replayed_thread *thread,
                 const struct tracefmt_event *event) {
    thread->ticks += event->ticks;
    if (event->reach == TRACEFMT_REACH_STOP)
        TRY(run_to_stop(replayer, thread, &replayer->stop));
    else
        TRY(run_to_position(replayer, thread, event, &replayer->stop));
    TRY(check_accepted(replayer, thread));
    return divergence_check_arrival(replayer, thread, event, &replayer->stop);
}

static void report_death(struct replayer *replayer, struct replayed_thread *thread,
                         const struct tracefmt_event *event) {
    siginfo_t info = {0};
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_SIGINFO &&
            event->effects[i].size == sizeof info)
            memcpy(&info, event->effects[i].data, sizeof info);
    if (info.si_signo > 0 && info.si_signo < NSIG)
        crash_report(thread->task, (pid_t)thread->id, &info,
                     thread->process == replayer->first_process, replayer->options->reader);
}

/* `observer` is NULL unless it wants this event. */
static int play(struct replayer *replayer, struct replayed_thread *thread,
                const struct tracefmt_event *event, const struct replay_observer *observer) {
    if (event->kind != TRACEFMT_EVENT_START)
        TRY(threads_check_image(thread));
    if (event->reach != TRACEFMT_REACH_NOWHERE && thread->task)
        TRY(reach(replayer, thread, event));
    if (observer && observer->arrived && thread->task)
        TRY(observer->arrived(observer->context, thread->task, thread->process, event));
    TRY(effects_apply(replayer, thread, event));
    if (observer && observer->left && thread->task)
        TRY(observer->left(observer->context, thread->task, thread->process, event));
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->result == TRACEFMT_SIGNAL_FATAL)
        report_death(replayer, thread, event);
    if (event->kind == TRACEFMT_EVENT_EXIT)
        threads_remove(replayer, thread);
    return 0;
}

static bool can_stay_ahead(const struct replayer *replayer, const struct replayed_thread *thread,
                           const struct tracefmt_event *event) {
    return thread->id == event->task && event->reach == TRACEFMT_REACH_STOP &&
           (!replayer->has_ticks ||
            thread->ticks + event->ticks - thread->task->ticks <= MOST_TICKS_AHEAD);
}

/* Leaves in `*thread` the one to blame for a failure. */
static int take_event(struct replayer *replayer, const struct tracefmt_event *event,
                      struct replayed_thread **thread) {
    if (replayer->output_stops >= MOST_OUTPUT_STOPS)
        shortcut_accept_output(replayer->engine, effects_show_accepted, replayer);
    *thread = replayer->ahead;
    if (*thread && !can_stay_ahead(replayer, *thread, event))
        TRY(catch_up(replayer));
    if (event->kind == TRACEFMT_EVENT_START)
        TRY(threads_add_first(replayer, event->task, thread));
    else if (!replayer->ahead)
        TRY(threads_find(replayer, event->task, thread));
    const struct replay_observer *observer = replayer->options->observer;
    if (observer && observer->wants(observer->context, (*thread)->process, event))
        return play(replayer, *thread, event, observer);
    if (!(*thread)->task || replayer->options->unbuffered ||
        !effects_offer(replayer, *thread, event))
        return play(replayer, *thread, event, NULL);
    (*thread)->ticks += event->ticks;
    replayer->ahead = *thread;
    return 0;
}

static int play_all(struct replayer *replayer) {
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    struct replayed_thread *thread = NULL;
    uint64_t number = 0;
    int more, status = 0;
    while (status == 0 &&
           (more = tracefmt_reader_next(replayer->options->reader, &event, &error)) > 0) {
        number = event->number;
        status = take_event(replayer, event, &thread);
    }
    if (status == 0 && replayer->ahead)
        status = catch_up(replayer);
    if (status == -EDIVERGED) {
        TRY(divergence_report(replayer, thread,
                              replayer->missed_event ? replayer->missed_event : number));
        return REPLAY_DIVERGED;
    }
    if (status < 0)
        return error_set(-status, "cannot replay event %lu: %s", number, error_message());
    return more < 0 ? error_set(error.code, "%s", error.message) : REPLAY_MATCHED;
}

int replayer_start(struct replayer *replayer, const struct replay_options *options) {
    replayer->options = options;
    replayer->has_ticks = options->setup.checks_ticks;
    replayer->engine = engine_create(&options->setup, &replayer->tracer);
    if (options->observer && options->observer->trail)
        engine_leave_trail(replayer->engine, options->observer->trail);
    TRY(tracer_start(&replayer->tracer, options->setup.cpu));
    return threads_make_blank(replayer);
}

void replayer_finish(struct replayer *replayer) {
    threads_free(replayer);
    tracer_finish(&replayer->tracer);
    engine_destroy(replayer->engine);
    objects_release(replayer);
}

int replay_trace(const struct replay_options *options) {
    struct replayer replayer = {0};
    int status = replayer_start(&replayer, options);
    if (status == 0)
        status = play_all(&replayer);
    AUTO_FREE char *cause = alloc_printf("%s", error_message());
    replayer_finish(&replayer);
    return status < 0 ? error_set(-status, "%s", cause) : status;
}
