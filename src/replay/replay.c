/* A whole replay is a one-way cursor that runs to the end, with no process chosen. */
#include "replay/replay.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replay/cursor.h"
#include "unwind/crash.h"

static void report_death(const struct replayer *replayer, const struct replayed_thread *thread,
                         const struct tracefmt_event *event) {
    siginfo_t info = {0};
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_SIGINFO &&
            event->effects[i].size == sizeof info)
            memcpy(&info, event->effects[i].data, sizeof info);
    if (info.si_signo > 0 && info.si_signo < NSIG)
        crash_report(thread->task, (pid_t)thread->id, &info,
                     thread->process == replayer->first_process, replayer->options->reader,
                     replayer->options->path);
}

static int run_to_end(struct cursor *cursor) {
    struct move move;
    while (cursor->event) {
        const struct tracefmt_event *event = cursor->event;
        if (cursor->moment.arrived && event->kind == TRACEFMT_EVENT_SIGNAL &&
            event->result == TRACEFMT_SIGNAL_FATAL)
            report_death(&cursor->replayer, cursor->thread, event);
        TRY(cursor_run(cursor, NO_GOAL, &move));
    }
    return REPLAY_MATCHED;
}

int replay_trace(const struct replay_options *options) {
    struct cursor cursor = {.replayer.is_one_way = true};
    int status = cursor_start(&cursor, options);
    if (status == 0)
        status = run_to_end(&cursor);
    AUTO_KEEP_ERROR;
    cursor_finish(&cursor);
    return status == -EDIVERGED ? REPLAY_DIVERGED : status;
}
