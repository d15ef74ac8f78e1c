#include "hunt/post_mortem.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "outline/culprit.h"
#include "outline/index.h"

enum { EXIT_TIMED_OUT = 124 };

void post_mortem_log_hold(const struct hold_report *hold, const char *trace_path) {
    struct tracefmt_reader *files;
    struct tracefmt_error error;
    if (!hold->thread) {
        log_message("chaos held no thread back in this run");
        return;
    }
    log_message("chaos last held back thread %d, for %.2f ms from event %" PRIu64 ", at:",
                hold->thread, (double)hold->length_ns / 1e6, hold->event);
    if (tracefmt_reader_open(trace_path, &files, &error) == 0) {
        stack_copy_log_backtrace(&hold->place, files, trace_path);
        tracefmt_reader_close(files);
    }
}

static void log_command(const char *place, const char *trace_path) {
    AUTO_FREE char *operand = text_path_operand(trace_path);
    const char *words[] = {"reprise", "debug", place, operand};
    AUTO_FREE char *command = text_quote_command(words, ARRAY_LENGTH(words));
    log_message("to debug it: %s", command);
}

void post_mortem_log_culprit(const struct record_outcome *outcome, const char *trace_path,
                             bool is_wanted) {
    is_wanted |= outcome->crashed_process || outcome->hung;
    if (!is_wanted && (outcome->interrupted || outcome->wait_status == 0))
        return;
    struct outline outline = {0};
    const struct outline_process *culprit = NULL;
    struct tracefmt_reader *reader;
    if (tracefmt_reader_open_abridged(trace_path, &reader, &(struct tracefmt_error){0}) == 0) {
        if (index_load(&outline, reader) == 0)
            culprit = culprit_find(&outline);
        tracefmt_reader_close(reader);
    }
    bool was_struck = culprit && culprit_was_struck(culprit);
    bool is_first = culprit && culprit->index == 0;
    /* A signal that merely ended the program is no news to whoever sent it. */
    is_wanted |= was_struck &&
                 (culprit->report_event || (!is_first && WTERMSIG(culprit->status) != SIGPIPE));
    if (is_wanted && culprit) {
        culprit_log(culprit);
        culprit_log_others(&outline, culprit);
    }
    if (is_wanted)
        log_command(was_struck || (culprit && !is_first) ? "--crash" : "-e", trace_path);
    outline_free(&outline);
}

int post_mortem_status(const struct record_outcome *outcome) {
    return outcome->hung ? W_EXITCODE(EXIT_TIMED_OUT, 0) : outcome->wait_status;
}
