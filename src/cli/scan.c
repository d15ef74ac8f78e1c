#include "cli/scan.h"

#include "base/log.h"
#include "base/trace_error.h"
#include "cli/trace_progress.h"
#include "outline/index.h"

static bool is_complete(struct tracefmt_reader *reader) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    return tracefmt_reader_was_closed(reader) &&
           tracefmt_reader_summary(reader, &summary, &error) == 0 && summary.complete;
}

int scan_trace(struct tracefmt_reader *reader, scan_visit *visit, void *context) {
    struct trace_progress progress;
    trace_progress_start(&progress, reader, "reading");
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    int status;
    while ((status = tracefmt_reader_next(reader, &event, &error)) > 0 && visit(context, event))
        continue;
    trace_progress_end(&progress);
    if (status == 0 && !is_complete(reader))
        log_message("the trace is incomplete: its recording did not finish");
    return status < 0 ? error_from_trace(&error) : 0;
}

int scan_outline(struct tracefmt_reader *reader, struct outline *outline) {
    *outline = (struct outline){0};
    struct trace_progress progress;
    trace_progress_start(&progress, reader, "finding the processes");
    int status = index_load(outline, reader);
    trace_progress_end(&progress);
    return status;
}
