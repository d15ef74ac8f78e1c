#include "record/scheduling/timeout.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "record/chaos/chaos.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"
#include "unwind/crash.h"

void timeout_check(struct recorder *recorder) {
    uint64_t limit = recorder->options->timeout_ns;
    uint64_t excused = recorder->chaos ? chaos_delay_ns(recorder->chaos) : recorder->attaching_ns;
    if (limit && !recorder->outcome->hung && clock_now_ns() - recorder->start_ns > limit + excused)
        recorder->is_overdue = true;
}

static void log_thread(const struct thread *thread, struct tracefmt_reader *files) {
    AUTO_FREE char *name = procfs_read(thread->task->tid, "comm", NULL);
    const struct syscall_row *row = thread->state == THREAD_IN_CALL ? thread->call.plan.row : NULL;
    const char *doing =
        thread->state == THREAD_STOPPED || thread->tracing.is_halted ? "is stopped" : "is running";
    log_message("thread %d of process %d (%s) %s%s:", thread->id, thread->process->id,
                name ? strtok(name, "\n") ?: "" : "", row ? "waits in " : doing,
                row ? row->name : "");
    crash_log_backtrace(thread->task, files, recorder_trace_for_backtrace(thread->recorder));
}

static void log_threads(struct recorder *recorder) {
    struct tracefmt_reader *files;
    struct tracefmt_error error;
    /* The trace is saved ahead of any backtrace. */
    if (draft_flush(recorder) < 0 ||
        tracefmt_reader_open(recorder->options->trace_path, &files, &error) < 0)
        return;
    vec_each (thread, &recorder->threads)
        if ((*thread)->state < THREAD_DYING)
            log_thread(*thread, files);
    tracefmt_reader_close(files);
}

void timeout_end_program(struct recorder *recorder) {
    recorder->is_overdue = false;
    recorder->outcome->hung = true;
    log_message("the program has not ended after %g s",
                (double)recorder->options->timeout_ns / NS_PER_SECOND);
    log_threads(recorder);
    vec_each (thread, &recorder->threads) {
        if ((*thread)->task->stop != TASK_DEAD)
            kill((*thread)->task->tid, SIGKILL);
        thread_doom(*thread);
    }
}
