/* The public reader. It holds a trace's files against each other. */
#include "ahead.h"
#include "content.h"
#include "fail.h"
#include "header.h"
#include "index.h"
#include "packed.h"
#include "patch.h"
#include "stream.h"
#include "summary.h"
#include "trace.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

struct tracefmt_reader {
    struct tf_folder folder;
    struct tf_ahead ahead; /* Not beside the stream, which another CPU may be writing. */
    tracefmt_watcher *watcher;
    void *watcher_context;
    struct tf_header header;
    struct tf_events_file events;
    struct tf_stream stream;
    struct stat opened; /* The folder, as it was then. */
    bool has_summary, is_live;
    struct tf_tally tally;
    struct tf_rebuilt rebuilt;
    bool has_sought_index;
    struct tf_index index; /* Of no events, unless a sound one has been read. */
    int lock;              /* Or -1. */
    void *checked_files;   /* A tsearch tree of tracefmt_content. */
};

static int open_events(struct tracefmt_reader *reader, struct tracefmt_error *error) {
    struct tf_events_file *events = &reader->events;
    events->is_compact = reader->header.fields.intercepts & TRACEFMT_INTERCEPT_COMPACT;
    int status = tf_window_open(&reader->folder, &events->window, error);
    if (status == 0 && reader->folder.is_ring)
        status = tf_subfolder_open(&reader->folder, TF_RING_FOLDER, &events->ring, error);
    if (status < 0)
        return status;
    const struct tf_window *window = events->window;
    reader->header.fields.start_ns += window->origin_ns;
    reader->has_summary = window->is_closed;
    reader->is_live = !window->is_closed && reader->lock < 0 &&
                      (window->index || tf_trace_is_recording(&reader->folder));
    uint64_t closed_size = window->size;
    if (window->is_closed &&
        (status = tf_summary_read(&reader->folder, &reader->tally, &closed_size, error)) < 0)
        return status;
    events->event_count = reader->tally.summary.events;
    const struct tf_part *last = &window->parts[window->part_count - 1];
    closed_size -= last->start;
    if (last->row.size != closed_size)
        return tf_fail_damaged(error, reader->folder.path, last->name.text,
                               last->row.size < closed_size ? last->row.size : closed_size,
                               "it has %" PRIu64 " bytes, but was closed with %" PRIu64,
                               last->row.size, closed_size);
    return 0;
}

static int open_reader(const char *path, bool is_locked, struct tracefmt_reader **new_reader,
                       struct tracefmt_error *error) {
    struct tracefmt_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return tf_fail_memory(error);
    *reader = (struct tracefmt_reader){
        .events = {.folder = &reader->folder, .ring.fd = -1, .landmarks = &reader->index.landmarks},
        .stream.file = &reader->events,
        .lock = -1,
    };
    int status = is_locked ? tf_trace_open_locked(&reader->folder, path, &reader->lock, error)
                           : tf_trace_open(&reader->folder, path, error);
    if (status == 0 && fstat(reader->folder.fd, &reader->opened) < 0)
        status = tf_fail_errno(error, "cannot examine %s", path);
    if (status == 0)
        status = tf_header_read(&reader->folder, &reader->header, error);
    if (status == 0)
        status = open_events(reader, error);
    if (status < 0) {
        tracefmt_reader_close(reader);
        return status;
    }
    *new_reader = reader;
    return 0;
}

int tracefmt_reader_open(const char *path, struct tracefmt_reader **reader,
                         struct tracefmt_error *error) {
    return open_reader(path, false, reader, error);
}

int tracefmt_reader_open_locked(const char *path, struct tracefmt_reader **reader,
                                struct tracefmt_error *error) {
    int status = open_reader(path, true, reader, error);
    if (status == 0)
        (*reader)->events.is_abridged = (*reader)->has_sought_index = true;
    return status;
}

int tracefmt_reader_open_abridged(const char *path, struct tracefmt_reader **reader,
                                  struct tracefmt_error *error) {
    int status = tracefmt_reader_open(path, reader, error);
    if (status == 0)
        (*reader)->events.is_abridged = true;
    return status;
}

void tracefmt_reader_close(struct tracefmt_reader *reader) {
    if (!reader)
        return;
    tf_ahead_end(&reader->ahead);
    tf_window_close(reader->events.window);
    tf_folder_close(&reader->events.ring);
    if (reader->lock >= 0)
        close(reader->lock);
    tdestroy(reader->checked_files, free);
    tf_rebuilt_free(&reader->rebuilt);
    tf_stream_free(&reader->stream);
    tf_header_free(&reader->header);
    tf_folder_close(&reader->folder);
    free(reader);
}

const struct tracefmt_header *tracefmt_reader_header(const struct tracefmt_reader *reader) {
    return &reader->header.fields;
}

bool tracefmt_reader_was_closed(const struct tracefmt_reader *reader) {
    return reader->events.window->is_closed;
}

bool tracefmt_reader_is_live(const struct tracefmt_reader *reader) {
    return reader->is_live;
}

bool tracefmt_reader_is_ring(const struct tracefmt_reader *reader) {
    return reader->folder.is_ring;
}

void tracefmt_reader_watch(struct tracefmt_reader *reader, tracefmt_watcher *watcher,
                           void *context) {
    reader->watcher = watcher;
    reader->watcher_context = context;
}

static int next_watched(const struct tracefmt_reader *reader, struct tf_stream *stream,
                        const struct tracefmt_event **event, struct tracefmt_error *error) {
    int status = tf_stream_next(stream, event, error);
    if (status > 0 && reader->watcher)
        reader->watcher(reader->watcher_context, *event);
    return status;
}

int tracefmt_reader_next(struct tracefmt_reader *reader, const struct tracefmt_event **event,
                         struct tracefmt_error *error) {
    if (!reader->ahead.belt || !(*event = tf_ahead_next(&reader->ahead)))
        return next_watched(reader, &reader->stream, event, error);
    if (reader->watcher)
        reader->watcher(reader->watcher_context, *event);
    return 1;
}

void tracefmt_reader_read_ahead(struct tracefmt_reader *reader) {
    tf_ahead_start(&reader->ahead, &reader->stream);
}

size_t tracefmt_reader_repeats(struct tracefmt_reader *reader, struct tracefmt_repeat *repeats,
                               size_t most, uint64_t most_ticks) {
    if (reader->watcher)
        return 0;
    return reader->ahead.belt ? tf_ahead_repeats(&reader->ahead, repeats, most, most_ticks)
                              : tf_stream_repeats(&reader->stream, repeats, most, most_ticks);
}

static void consult_index(struct tracefmt_reader *reader) {
    struct tracefmt_error ignored;
    if (!reader->has_sought_index && reader->events.window->index)
        reader->index = *reader->events.window->index;
    else if (!reader->has_sought_index)
        tf_index_read(&reader->folder, &reader->index, NULL, &ignored);
    reader->has_sought_index = true;
}

int tracefmt_reader_seek(struct tracefmt_reader *reader, uint64_t number,
                         struct tracefmt_error *error) {
    if (reader->ahead.belt && number == reader->ahead.events_read + 1)
        return 0;
    tf_ahead_end(&reader->ahead);
    if (number > 1)
        consult_index(reader);
    return tf_stream_seek(&reader->stream, number, error);
}

/* The thread has left the stream at some later place. */
static int take_stream_back(struct tracefmt_reader *reader, struct tracefmt_error *error) {
    uint64_t next = reader->ahead.belt ? reader->ahead.events_read + 1 : 0;
    tf_ahead_end(&reader->ahead);
    return next ? tf_stream_seek(&reader->stream, next, error) : 0;
}

int tracefmt_reader_load_index(struct tracefmt_reader *reader, struct tracefmt_index *index,
                               struct tracefmt_error *error) {
    struct tf_buffer outline = {0};
    reader->has_sought_index = true;
    int status = take_stream_back(reader, error)
                     ?: tf_index_read(&reader->folder, &reader->index, &outline, error);
    uint64_t events = reader->index.tally.summary.events;
    if (status == 0)
        status = tf_stream_seek(&reader->stream, events + 1, error);
    if (status < 0)
        tf_buffer_free(&outline);
    *index = (struct tracefmt_index){events, outline.bytes, outline.size};
    return status;
}

int tracefmt_reader_save_index(struct tracefmt_reader *reader, const struct tracefmt_index *index,
                               struct tracefmt_error *error) {
    if (reader->lock < 0)
        return tf_fail(error, EINVAL, "%s is not locked", reader->folder.path);
    struct tf_tally tally = {0}; /* No event can follow, so it needs no first task. */
    int status = take_stream_back(reader, error) ?: tracefmt_reader_summary(reader, &tally.summary, error)
                     ?: tf_stream_seek(&reader->stream, tally.summary.events + 1, error)
                     ?: tf_folder_remove_file(&reader->folder, TF_PARTIAL_FILE, error);
    struct tf_landmarks landmarks = {0};
    const struct tf_frame_place *places = (const void *)reader->stream.places.bytes;
    for (size_t i = 0; i < reader->stream.places.size / sizeof *places; i++)
        tf_landmarks_add(&landmarks, places[i]);
    tally.cpu_needs = reader->tally.cpu_needs;
    return status ?: tf_index_write(&reader->folder, &tally, &landmarks, index, error);
}

static int compare_contents(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct tracefmt_content));
}

static bool is_checked(struct tracefmt_reader *reader, struct tracefmt_content content) {
    return tfind(&content, &reader->checked_files, compare_contents) != NULL;
}

static bool find_fingerprint(struct tf_stream *stream, struct tracefmt_content content,
                             struct tf_fingerprint *found) {
    const struct tracefmt_event *event;
    struct tracefmt_error ignored;
    while (tf_stream_next(stream, &event, &ignored) > 0)
        for (struct tf_cursor list = stream->decoder.fingerprints; tf_cursor_left(&list) > 0;) {
            *found = tf_fingerprint_take(&list);
            if (tf_content_equal(found->content, content))
                return true;
        }
    return false;
}

/* For a file that does not match its name. */
static int locate_damage(struct tracefmt_reader *reader, int fd, uint64_t size,
                         struct tracefmt_content content, struct tracefmt_error *error) {
    struct tf_content_name name = tf_content_name(content);
    struct tf_stream stream = {.file = &reader->events};
    struct tf_fingerprint expected;
    int status = find_fingerprint(&stream, content, &expected)
                     ? tf_fingerprint_check(&expected, &reader->folder, name.text, fd, size, error)
                     : 0;
    tf_stream_free(&stream);
    return status < 0
               ? status
               : tf_fail_damaged(error, reader->folder.path, name.text, 0,
                                 "its %" PRIu64 " bytes do not match the hash in its name", size);
}

static int check_content(struct tracefmt_reader *reader, int fd, uint64_t size,
                         struct tracefmt_content content, struct tracefmt_error *error) {
    struct tf_content_name name = tf_content_name(content);
    struct tracefmt_content actual;
    if (tf_content_scan(fd, size, -1, &actual, NULL) < 0)
        return tf_fail_errno(error, "cannot read %s/%s", reader->folder.path, name.text);
    if (!tf_content_equal(actual, content))
        return locate_damage(reader, fd, size, content, error);
    struct tracefmt_content *key = malloc(sizeof *key);
    if (key)
        *key = content;
    if (key && tsearch(key, &reader->checked_files, compare_contents))
        return 0;
    free(key);
    return tf_fail_memory(error);
}

/* A file that is missing is no damage if someone is removing the trace. */
static int explain(const struct tracefmt_reader *reader, int status, bool is_missing,
                   struct tracefmt_error *error) {
    struct stat now;
    if ((status != -EBADMSG && status != -ENOENT) || fstat(reader->folder.fd, &now) < 0)
        return status;
    bool has_changed = memcmp(&now.st_mtim, &reader->opened.st_mtim, sizeof now.st_mtim) != 0;
    if (tf_folder_has(&reader->folder, TF_HEADER_FILE) && !(has_changed && is_missing))
        return status;
    return tf_fail(error, ENOENT,
                   "%s was removed while in use; remove a trace only when nothing reads it",
                   reader->folder.path);
}

static bool is_patched(const struct tracefmt_reader *reader, struct tracefmt_content content) {
    return !tf_folder_has(&reader->folder, tf_content_name(content).text) &&
           tf_folder_has(&reader->folder, tf_patch_name(content).text);
}

static int open_whole(void *context, struct tracefmt_content content,
                      struct tracefmt_error *error) {
    struct tracefmt_reader *reader = context;
    if (tf_content_is_zeros(content))
        return tf_fail(error, EINVAL, "%s stores no file for content that is all zeros",
                       reader->folder.path);
    uint64_t size;
    int fd = tf_folder_open_file(&reader->folder, tf_content_name(content).text, &size, error);
    if (fd < 0 || is_checked(reader, content))
        return fd;
    int status = check_content(reader, fd, size, content, error);
    if (status == 0)
        return fd;
    close(fd);
    return status;
}

int tracefmt_reader_open_file(struct tracefmt_reader *reader, struct tracefmt_content content,
                              struct tracefmt_error *error) {
    int fd = is_patched(reader, content) ? tf_patch_open(&reader->folder, &reader->rebuilt, content,
                                                         open_whole, reader, error)
                                         : open_whole(reader, content, error);
    return explain(reader, fd, fd < 0 && !tf_patch_or_file_exists(&reader->folder, content), error);
}

/* A patch is checked as an entry of the folder. */
static int verify_file(struct tracefmt_reader *reader, struct tracefmt_content content,
                       struct tracefmt_error *error) {
    if (tf_content_is_zeros(content) || is_checked(reader, content) || is_patched(reader, content))
        return 0;
    int fd = tracefmt_reader_open_file(reader, content, error);
    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}

static int verify_entry(const char *name, void *context, struct tracefmt_error *error) {
    struct tracefmt_reader *reader = context;
    struct tracefmt_content content;
    if (tf_patch_parse(name, &content))
        return tf_patch_check(&reader->folder, content, &content, error)
                   ?: verify_file(reader, content, error);
    /* A ring's recorder may remove at any moment a file that none of these events names. */
    bool may_go = reader->is_live && reader->folder.is_ring;
    return !may_go && tf_content_parse(name, &content) ? verify_file(reader, content, error) : 0;
}

static int verify_objects(struct tracefmt_reader *reader, const struct tracefmt_event *event,
                          struct tracefmt_error *error) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_OBJECT)
            status = verify_file(reader, event->effects[i].object.content, error);
    return status;
}

/* Moves the stream past the events that the index has totals for, and returns those. */
static struct tf_tally skip_indexed(struct tracefmt_reader *reader, struct tf_stream *stream) {
    struct tracefmt_error ignored;
    consult_index(reader);
    const struct tf_tally *tally =
        reader->index.tally.summary.events ? &reader->index.tally : &reader->events.window->tally;
    if (tally->summary.events && tf_stream_seek(stream, tally->summary.events + 1, &ignored) == 0)
        return *tally;
    tf_stream_seek(stream, 1, &ignored);
    return TF_EMPTY_TALLY;
}

/* Reads to the end on a stream of its own, which gives an unclosed trace its summary. */
static int read_through(struct tracefmt_reader *reader, bool with_files,
                        struct tracefmt_error *error) {
    struct tf_stream stream = {.file = &reader->events};
    struct tf_tally tally = with_files ? TF_EMPTY_TALLY : skip_indexed(reader, &stream);
    const struct tracefmt_event *event;
    int status;
    while ((status = next_watched(reader, &stream, &event, error)) > 0) {
        tf_tally_add(&tally, event);
        if (with_files && (status = verify_objects(reader, event, error)) < 0)
            break;
    }
    tf_stream_free(&stream);
    if (status == 0 && !reader->has_summary) {
        reader->tally = tally;
        reader->has_summary = true;
    }
    return status;
}

int tracefmt_reader_summary(struct tracefmt_reader *reader, struct tracefmt_summary *summary,
                            struct tracefmt_error *error) {
    int status = reader->has_summary ? 0 : read_through(reader, false, error);
    *summary = reader->tally.summary;
    return status;
}

int tracefmt_reader_cpu_needs(struct tracefmt_reader *reader, uint64_t *features,
                              struct tracefmt_error *error) {
    int status = reader->has_summary ? 0 : read_through(reader, false, error);
    *features = reader->tally.cpu_needs;
    return status;
}

int tracefmt_reader_verify(struct tracefmt_reader *reader, struct tracefmt_summary *summary,
                           struct tracefmt_error *error) {
    int status = read_through(reader, true, error);
    if (status == 0)
        status = tf_folder_each(&reader->folder, verify_entry, reader, error);
    if (status == 0)
        status = tracefmt_reader_verify_packed(reader, error);
    *summary = reader->tally.summary;
    return status < 0 ? explain(reader, status, false, error) : 0;
}

int tracefmt_reader_verify_packed(struct tracefmt_reader *reader, struct tracefmt_error *error) {
    return explain(reader, tf_packed_check(&reader->folder, error), false, error);
}
