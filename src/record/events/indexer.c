#include "record/events/indexer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "outline/index.h"

/* Fewer events are read about as quickly as an index. */
enum { FEWEST_NEW_EVENTS = 1000, PAUSE_PER_COST = 100 };

static void warn(struct recorder *recorder) {
    if (!recorder->indexing.has_failed)
        log_message("warning: the trace may be slow to open until 'reprise index' is run: %s",
                    error_message());
    recorder->indexing.has_failed = true;
}

void indexer_review(struct recorder *recorder) {
    uint64_t start_ns = clock_now_ns();
    if (!recorder->writer || record_keeps_ring(recorder->options) ||
        start_ns < recorder->indexing.due_ns ||
        recorder->outline.events - recorder->indexing.events < FEWEST_NEW_EVENTS)
        return;
    if (index_save_recorded(&recorder->outline, recorder->writer) < 0)
        warn(recorder);
    recorder->indexing.events = recorder->outline.events;
    recorder->indexing.due_ns = start_ns + (clock_now_ns() - start_ns) * PAUSE_PER_COST;
}

/* The recorder's outline has only the latest lap. */
static int index_ring(const char *path) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_locked(path, &reader, &error) < 0)
        return error_from_trace(&error);
    struct outline outline = {0};
    int status = outline_read(&outline, reader, UINT64_MAX) ?: index_save_read(&outline, reader);
    outline_free(&outline);
    tracefmt_reader_close(reader);
    return status;
}

int indexer_close_trace(struct recorder *recorder, bool is_complete) {
    struct tracefmt_writer *writer = recorder->writer;
    struct tracefmt_error error;
    recorder->writer = NULL;
    bool is_ring = record_keeps_ring(recorder->options);
    int indexed = is_ring ? 0 : index_save_recorded(&recorder->outline, writer);
    if (tracefmt_writer_close(writer, is_complete, &error) < 0)
        return error_from_trace(&error);
    if (is_ring && is_complete)
        indexed = index_ring(recorder->options->trace_path);
    if (indexed < 0)
        warn(recorder);
    return 0;
}
