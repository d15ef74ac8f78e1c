/* reprise verify: checks a trace's bytes without running anything. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"
#include "outline/index.h"

enum { VERDICT_WHOLE = 0, VERDICT_DAMAGED = 1, VERDICT_INCOMPLETE = 3 };

static int check_side_files(struct tracefmt_reader *reader, const char *path) {
    TRY(index_verify(reader));
    struct tracefmt_error error;
    return tracefmt_snapshot_verify(path, &error) < 0 ? error_from_trace(&error) : 0;
}

static int check(const char *path, struct tracefmt_summary *summary) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(path, &reader, &error) < 0)
        return error_from_trace(&error);
    struct trace_progress progress;
    trace_progress_start(&progress, reader, "verifying");
    int status = tracefmt_reader_verify(reader, summary, &error);
    trace_progress_end(&progress);
    if (status < 0)
        error_from_trace(&error);
    else
        status = check_side_files(reader, path);
    tracefmt_reader_close(reader);
    return status;
}

static int run(const struct arguments *arguments) {
    AUTO_FREE char *path = NULL;
    TRY(traces_resolve(arguments->operands[0], &path));
    struct tracefmt_summary summary;
    int status = check(path, &summary);
    if (status == -EBADMSG) {
        log_message("%s", error_message());
        return VERDICT_DAMAGED;
    }
    TRY(status);
    AUTO_FREE char *name = text_escape(path);
    printf("%s is %s: %" PRIu64 " event%s, no damage\n", name,
           summary.complete ? "whole" : "incomplete", summary.events,
           summary.events == 1 ? "" : "s");
    return summary.complete ? VERDICT_WHOLE : VERDICT_INCOMPLETE;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "check a trace for damage",
    .operands = "[TRACE]",
    .description = "Checks every file of a trace against its checksums, and names the first damage "
                   "that it finds. Exits 0 if the trace is whole, 3 if it is sound but the "
                   "recording was cut short, and 1 if it is damaged. TRACE defaults to the latest.",
    .max_operands = 1,
    .run = run,
};
