#include "outline/index.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/trace_error.h"
#include "outline/saved.h"

static int pass_on(int status, const struct tracefmt_error *error) {
    return status < 0 ? error_from_trace(error) : status;
}

/* Leaves the outline empty on failure. */
static int load_saved(struct outline *outline, struct tracefmt_reader *reader) {
    struct tracefmt_index index;
    struct tracefmt_error error;
    TRY(pass_on(tracefmt_reader_load_index(reader, &index, &error), &error));
    AUTO_FREE uint8_t *bytes = index.outline;
    struct codec codec = {.is_loading = true, .next = bytes, .end = bytes + index.size};
    outline->events = index.events;
    bool is_ours = saved_code_outline(&codec, outline);
    if (is_ours && !codec.has_failed)
        return 0;
    outline_free(outline);
    return codec.has_failed
               ? error_set(EBADMSG, "the index is damaged: its outline is malformed; "
                                    "'reprise index' mends this")
               : error_set(EPROTONOSUPPORT, "the index is for another version of reprise");
}

int index_load(struct outline *outline, struct tracefmt_reader *reader) {
    struct tracefmt_error error;
    if (load_saved(outline, reader) < 0) {
        DEBUG_LOG("reading every event: %s", error_message());
        TRY(pass_on(tracefmt_reader_seek(reader, 1, &error), &error));
    }
    return outline_read(outline, reader, UINT64_MAX);
}

int index_verify(struct tracefmt_reader *reader) {
    struct outline outline = {0};
    int status = load_saved(&outline, reader);
    outline_free(&outline);
    return status == -ENOENT || status == -EPROTONOSUPPORT || status == -ERANGE ? 0 : status;
}

static struct tracefmt_index encode(struct outline *outline) {
    struct codec codec = {0};
    saved_code_outline(&codec, outline);
    return (struct tracefmt_index){outline->events, codec.saved.items, codec.saved.count};
}

int index_save_recorded(struct outline *outline, struct tracefmt_writer *writer) {
    struct tracefmt_error error;
    struct tracefmt_index index = encode(outline);
    int status = tracefmt_writer_save_index(writer, &index, &error);
    free(index.outline);
    return pass_on(status, &error);
}

int index_save_read(struct outline *outline, struct tracefmt_reader *reader) {
    struct tracefmt_error error;
    struct tracefmt_index index = encode(outline);
    int status = tracefmt_reader_save_index(reader, &index, &error);
    free(index.outline);
    return pass_on(status, &error);
}
