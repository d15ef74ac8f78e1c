/* A one-way cursor that runs to the end of its scope, with no process chosen. */
#include "replay/replay.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "replay/snapshots.h"
#include "replay/spread/hand.h"
#include "syscall/effects.h"
#include "unwind/crash.h"

/* The thread has had the event's effects: with no ticks, only those tell where the signal came. */
static void report_death(const struct replayer *replayer, uint32_t id, const siginfo_t *info) {
    const struct replayed_thread *thread = map_get_pointer(&replayer->threads, id);
    if (thread && thread->task && info->si_signo > 0 && info->si_signo < NSIG)
        crash_report(thread->task, (pid_t)id, info, thread->process == replayer->first_process,
                     replayer->options->reader, replayer->options->path);
}

/* All zeros unless the next move applies a fatal signal. */
static siginfo_t find_death(const struct cursor *cursor) {
    const struct tracefmt_event *event = cursor->event;
    siginfo_t info = {0};
    if (!cursor->moment.arrived || event->kind != TRACEFMT_EVENT_SIGNAL ||
        event->result != TRACEFMT_SIGNAL_FATAL)
        return info;
    const struct tracefmt_effect *effect = effect_find(event, TRACEFMT_EFFECT_SIGINFO);
    if (effect && effect->size == sizeof info)
        memcpy(&info, effect->data, sizeof info);
    return info;
}

/* Returns the event from which on the process is wanted, or UINT64_MAX. */
static uint64_t add_process(struct scope *scope, const struct outline_process *process,
                            struct replay_part part) {
    uint64_t first = UINT64_MAX;
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct outline_space *space = process->spaces.items[i];
        uint64_t last = i + 1 < process->spaces.count ? process->spaces.items[i + 1]->first_event
                                                      : process->last_event ?: scope->outline->events;
        if (last < part.first_event || (part.last_event && space->first_event > part.last_event))
            continue;
        scope_add(scope, space->family, last);
        first = MIN(first, MAX(part.first_event, part.has_ancestors ? 1 : process->first_event));
    }
    return first;
}

/* Gives the last event to replay. */
static int begin(struct cursor *cursor, struct replay_part part, uint64_t *last) {
    const struct replay_options *options = cursor->replayer.options;
    struct scope *scope = &cursor->replayer.scope;
    struct starts starts = {0};
    uint64_t first = UINT64_MAX;
    *last = UINT64_MAX;
    if (options->family) {
        scope->outline = options->outline;
        scope_add(scope, options->family, *last = family_last_event(options->family));
    } else if (part.process.id || (options->taps && part.first_event)) {
        *last = 0;
        scope->outline = options->outline;
        vec_each (process, &options->outline->processes)
            if (outline_is_chosen(*process, part.process))
                first = MIN(first, add_process(scope, *process, part));
        vec_each (each, &scope->parts)
            *last = MAX(*last, MIN(each->last_event, part.last_event ?: UINT64_MAX));
        if (!observer_follows_code(options->observer))
            starts_find(&starts, options);
    }
    int status = *last ? starts_begin(&starts, cursor, first) : 0;
    starts_free(&starts);
    return status;
}

static bool is_news(const struct replay_options *options, const struct tracefmt_event *event) {
    return hand_owns(options->hand, event->task, event->number) &&
           (!options->shown || event->number > options->shown->event);
}

/* In a crew, the next piece starts from the snapshot. So one that fails its check ends the crew. */
static int run_through(struct cursor *cursor, uint64_t last, struct snapshot_checks *checks) {
    const struct replay_options *options = cursor->replayer.options;
    for (struct move move;;) {
        struct goal goal = snapshot_checks_pass(checks, cursor);
        if (options->hand && checks->failures)
            return error_set(EBADMSG, "a snapshot has failed its check");
        if (!cursor->event || cursor->moment.event > last)
            return REPLAY_MATCHED;
        if (options->hand) {
            hand_advance(options->hand, cursor);
            goal.event = MIN(goal.event, last + 1);
        }
        uint32_t thread = cursor->event->task;
        siginfo_t death = find_death(cursor);
        if (death.si_signo && (options->taps || !is_news(options, cursor->event)))
            death.si_signo = 0;
        TRY(cursor_run(cursor, goal, &move));
        report_death(&cursor->replayer, thread, &death);
    }
}

static int run_part(struct cursor *cursor, struct replay_part part, unsigned *failed_checks) {
    const struct replay_options *options = cursor->replayer.options;
    struct snapshot_checks checks = {0};
    if (options->checks_snapshots)
        snapshot_checks_start(&checks, options->path);
    cursor->replayer.surveys = checks.list.count > 0;
    uint64_t last;
    int status = begin(cursor, part, &last) ?: run_through(cursor, last, &checks);
    AUTO_KEEP_ERROR;
    *failed_checks = checks.failures;
    snapshot_checks_finish(&checks);
    return status;
}

static int run_pieces(struct cursor *cursor, struct hand *hand) {
    int more;
    cursor->replayer.surveys = hand_plan(hand)->starts.list.count > 0;
    while ((more = hand_take_piece(hand, cursor)) > 0) {
        const struct piece *piece = hand_piece(hand);
        struct snapshot_checks checks = {.list = {piece->checks.items, piece->checks.count}};
        int status = run_through(cursor, piece->last_event, &checks);
        if (status == -EDIVERGED)
            hand_note_divergence(hand, cursor);
        TRY(status);
    }
    return more;
}

/* Before the cursor binds us to the tracees' CPU. A short trace does not repay the thread. */
static void read_ahead(struct tracefmt_reader *reader) {
    enum { FEWEST_EVENTS = 20000 };
    struct tracefmt_summary summary;
    struct tracefmt_error ignored;
    if (tracefmt_reader_was_closed(reader) &&
        tracefmt_reader_summary(reader, &summary, &ignored) == 0 &&
        summary.events >= FEWEST_EVENTS && tracefmt_reader_seek(reader, 1, &ignored) == 0)
        tracefmt_reader_read_ahead(reader);
}

static int run(const struct replay_options *options, struct replay_part part,
               unsigned *failed_checks) {
    struct cursor cursor = {.replayer = {.is_one_way = true, .tracer.may_use_leads = true}};
    if (!part.process.id && !options->family && !options->hand)
        read_ahead(options->reader);
    int status = cursor_start(&cursor, options);
    if (status == 0)
        status = options->hand ? run_pieces(&cursor, options->hand)
                               : run_part(&cursor, part, failed_checks);
    AUTO_KEEP_ERROR;
    cursor_finish(&cursor);
    return status == -EDIVERGED ? REPLAY_DIVERGED : status;
}

int replay_trace(const struct replay_options *options, struct replay_part part) {
    return run(options, part, &(unsigned){0});
}

static int work(void *context, const struct replay_options *options) {
    (void)context;
    return replay_trace(options, (struct replay_part){0});
}

int replay_whole(const struct replay_options *options) {
    struct crew_outcome outcome = {0};
    int verdict =
        crew_run(options, &(struct crew_job){.uses_snapshots = true, .work = work}, &outcome);
    if (verdict != CREW_DECLINES)
        return verdict;
    struct replay_options alone = *options;
    alone.checks_snapshots = true;
    alone.shown = &outcome.shown;
    unsigned failed_checks = 0;
    verdict = run(&alone, (struct replay_part){0}, &failed_checks);
    if (verdict == REPLAY_MATCHED && outcome.doubted_event && !failed_checks)
        log_message(
            "warning: a replay from the snapshot after event %lu has diverged, although one "
            "from the start has not; 'reprise index' makes the snapshots anew",
            outcome.doubted_event);
    return verdict;
}
