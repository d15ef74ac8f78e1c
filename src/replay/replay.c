/* A one-way cursor that runs to the end of its scope, with no process chosen. */
#include "replay/replay.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/snapshots.h"
#include "replay/starts.h"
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
        first = MIN(first, MAX(part.first_event, process->first_event));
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
    if (part.process.id) {
        *last = 0;
        scope->outline = options->outline;
        vec_each (process, &options->outline->processes)
            if (outline_is_chosen(*process, part.process))
                first = MIN(first, add_process(scope, *process, part));
        vec_each (each, &scope->parts)
            *last = MAX(*last, MIN(each->last_event, part.last_event ?: UINT64_MAX));
        if (!options->observer || !options->observer->trail)
            starts_find(&starts, options);
    }
    int status = *last ? starts_begin(&starts, cursor, first) : 0;
    starts_free(&starts);
    return status;
}

static int run_to_end(struct cursor *cursor, struct replay_part part,
                      struct snapshot_checks *checks) {
    uint64_t last;
    TRY(begin(cursor, part, &last));
    struct move move;
    while (cursor->event && cursor->moment.event <= last) {
        uint32_t thread = cursor->event->task;
        siginfo_t death = find_death(cursor);
        TRY(cursor_run(cursor, snapshot_checks_pass(checks, cursor), &move));
        report_death(&cursor->replayer, thread, &death);
    }
    snapshot_checks_pass(checks, cursor);
    return REPLAY_MATCHED;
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

int replay_trace(const struct replay_options *options, struct replay_part part) {
    struct cursor cursor = {.replayer = {.is_one_way = true, .tracer.may_use_leads = true}};
    struct snapshot_checks checks = {0};
    if (options->checks_snapshots)
        snapshot_checks_start(&checks, options->path);
    cursor.replayer.surveys = checks.list.count > 0;
    if (!part.process.id)
        read_ahead(options->reader);
    int status = cursor_start(&cursor, options);
    if (status == 0)
        status = run_to_end(&cursor, part, &checks);
    AUTO_KEEP_ERROR;
    snapshot_checks_finish(&checks);
    cursor_finish(&cursor);
    return status == -EDIVERGED ? REPLAY_DIVERGED : status;
}
