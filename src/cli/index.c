/* reprise index: gives a trace the side files that make it quick to open. */
#include "cli/index.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/trace_progress.h"
#include "cli/traces.h"
#include "outline/index.h"
#include "replay/snapshots.h"

static int make_snapshots(struct tracefmt_reader *reader, const char *path,
                          const struct outline *outline) {
    AUTO_FREE char *cache = traces_cache_folder();
    struct replay_options options = {.reader = reader, .path = path, .quiet = true};
    TRY(setup_for_replay(&options.setup, NULL, reader));
    options.setup.cache_folder = cache;
    struct trace_progress progress;
    trace_progress_start_replay(&progress, reader);
    int count = snapshots_make(&options, outline);
    trace_progress_end(&progress);
    return count;
}

/* It trusts nothing of an earlier index. */
int index_trace(const char *path, uint64_t least_ns, struct outline *outline) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_locked(path, &reader, &error) < 0)
        return error_from_trace(&error);
    struct trace_progress progress;
    trace_progress_start(&progress, reader, "indexing");
    int status = outline_read(outline, reader, UINT64_MAX);
    if (status == 0)
        status = index_save_read(outline, reader);
    trace_progress_end(&progress);
    if (status == 0 && outline->times.latest_ns >= least_ns)
        status = error_prepend(make_snapshots(reader, path, outline),
                               "the index is written, but not all the snapshots");
    tracefmt_reader_close(reader);
    return status;
}

static void report(const char *path, const struct outline *outline, int snapshots) {
    AUTO_FREE char *name = text_escape(path);
    size_t processes = outline->processes.count;
    printf("%s is indexed: %" PRIu64 " event%s, %zu process%s, %d snapshot%s\n", name,
           outline->events, outline->events == 1 ? "" : "s", processes, processes == 1 ? "" : "es",
           snapshots, snapshots == 1 ? "" : "s");
}

static int run(const struct arguments *arguments) {
    AUTO_FREE char *path = NULL;
    TRY(traces_resolve(arguments->operands[0], &path));
    struct outline outline = {0};
    int status = index_trace(path, 0, &outline);
    if (status >= 0)
        report(path, &outline, status);
    outline_free(&outline);
    return status < 0 ? status : 0;
}

const struct command index_command = {
    .name = "index",
    .summary = "make an older trace quick to open",
    .operands = "[TRACE]",
    .description = "Writes the index of a trace, which spares other commands from reading all its "
                   "events, and replays it to make its snapshots anew. 'record' does both by "
                   "itself, so this is for a trace from an older "
                   "reprise, or one whose index or snapshots are lost or damaged. The events stay "
                   "as they are. "
                   "TRACE defaults to the latest.",
    .max_operands = 1,
    .run = run,
};
