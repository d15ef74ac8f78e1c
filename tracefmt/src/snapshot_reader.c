/* Lists and checks snapshots, and turns one into events. */
#include "chunk.h"
#include "fail.h"
#include "record.h"
#include "trace.h"
#include "window.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

struct tracefmt_snapshot {
    struct tf_folder folder;
    struct tf_manifest manifest;
    struct tf_decoder decoder;
    void *checked; /* A tsearch tree of the starts of rows, up to their checksums. */
    int verified;  /* How many manifests. */
    uint64_t number;
    struct tracefmt_event event;
    struct tf_unpacker unpacker;
};

enum { ROW_KEY_BYTES = offsetof(struct tf_chunk_row, object) };

/* As tf_subfolder_open. A ring has its recorder's snapshots, unless it has been given others. For
 * those this gives its window too, if that is asked for. */
static int open_folder(const char *path, struct tf_folder *folder, struct tf_window **window,
                       struct tracefmt_error *error) {
    struct tf_folder trace;
    *folder = (struct tf_folder){.fd = -1};
    int status = tf_trace_open(&trace, path, error);
    const char *name =
        tf_folder_has(&trace, TF_SNAPSHOTS_FOLDER) ? TF_SNAPSHOTS_FOLDER : TF_RING_FOLDER;
    if (status == 0 && tf_folder_has(&trace, name) &&
        (status = tf_learn_identity(&trace, error)) == 0)
        status = tf_subfolder_open(&trace, name, folder, error);
    if (status > 0 && window && folder->is_ring)
        status = trace.is_ring ? tf_window_open(&trace, window, error) ?: 1 : 0;
    tf_folder_close(&trace);
    return status;
}

struct listing {
    struct tf_folder folder;
    struct tf_window *window; /* Or NULL. */
    struct tf_buffer labels;
    uint64_t bytes;
};

/* What to take off the recorder's number of an event, modulo 2^64. */
static uint64_t events_dropped(const struct tf_window *window) {
    const struct tf_part_row *first = window ? tf_window_first_events(window) : NULL;
    return first ? first->first_event - 1 - first->events_before : 0;
}

/* Returns false for one that lies before the window. */
static bool move_to_window(const struct tf_window *window, struct tracefmt_snapshot_label *label) {
    if (label->event < tf_window_first_events(window)->first_event)
        return false;
    label->event -= events_dropped(window);
    struct tracefmt_snapshot_thread *threads = (void *)label->threads;
    for (size_t i = 0; i < label->thread_count; i++)
        threads[i].ticks -= tf_window_base_ticks(window, threads[i].serial);
    return true;
}

static int list_entry(const char *name, void *context, struct tracefmt_error *error) {
    struct listing *listing = context;
    if (!tf_is_manifest_name(name))
        return 0;
    struct tf_manifest manifest;
    int status = tf_manifest_read(&listing->folder, name, &manifest, error);
    if (status == 0 && listing->window && !move_to_window(listing->window, &manifest.label))
        status = -ERANGE;
    if (status == 0 && !tf_buffer_add(&listing->labels, &manifest.label, sizeof manifest.label))
        status = tf_fail_memory(error);
    if (status == 0)
        manifest.label = (struct tracefmt_snapshot_label){0};
    tf_manifest_free(&manifest);
    return status == -ENOMEM ? status : 0;
}

static int compare_labels(const void *left, const void *right) {
    const struct tracefmt_snapshot_label *a = left, *b = right;
    return a->event != b->event ? (a->event > b->event) - (a->event < b->event)
                                : (a->thread > b->thread) - (a->thread < b->thread);
}

int tracefmt_snapshot_list(const char *path, struct tracefmt_snapshot_list *list,
                           struct tracefmt_error *error) {
    struct listing listing = {0};
    int status = open_folder(path, &listing.folder, &listing.window, error);
    if (status > 0)
        status = tf_folder_each(&listing.folder, list_entry, &listing, error);
    tf_window_close(listing.window);
    tf_folder_close(&listing.folder);
    *list = (struct tracefmt_snapshot_list){(void *)listing.labels.bytes,
                                            listing.labels.size / sizeof *list->labels};
    if (list->count > 0)
        qsort(list->labels, list->count, sizeof *list->labels, compare_labels);
    return status;
}

void tracefmt_snapshot_list_free(struct tracefmt_snapshot_list *list) {
    for (size_t i = 0; i < list->count; i++)
        tf_label_free(&list->labels[i]);
    free(list->labels);
    *list = (struct tracefmt_snapshot_list){0};
}

static int measure_entry(const char *name, void *context, struct tracefmt_error *error) {
    (void)error;
    struct listing *listing = context;
    struct stat status;
    if (!tf_is_part_name(name) &&
        fstatat(listing->folder.fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        listing->bytes += (uint64_t)status.st_size;
    return 0;
}

int tracefmt_snapshot_measure(const char *path, uint64_t *bytes, struct tracefmt_error *error) {
    struct listing listing = {0};
    int status = open_folder(path, &listing.folder, NULL, error);
    if (status > 0)
        status = tf_folder_each(&listing.folder, measure_entry, &listing, error);
    tf_folder_close(&listing.folder);
    *bytes = listing.bytes;
    return status;
}

static int compare_rows(const void *a, const void *b) {
    return memcmp(a, b, ROW_KEY_BYTES);
}

static int check_chunk(struct tracefmt_snapshot *snapshot, const struct tf_chunk_row *row,
                       struct tracefmt_error *error) {
    if (tfind(row, &snapshot->checked, compare_rows))
        return 0;
    int status = tf_chunk_load(&snapshot->unpacker, &snapshot->folder, row, error);
    if (status < 0)
        return status;
    void *key = malloc(ROW_KEY_BYTES);
    if (key && tsearch(memcpy(key, row, ROW_KEY_BYTES), &snapshot->checked, compare_rows))
        return 0;
    free(key);
    return tf_fail_memory(error);
}

static bool has_sound_records(struct tracefmt_snapshot *snapshot) {
    for (struct tf_cursor records = snapshot->manifest.records; tf_cursor_left(&records) > 0;)
        if (tf_record_decode(&snapshot->decoder, &records) < 0 ||
            snapshot->decoder.event.reach != TRACEFMT_REACH_NOWHERE)
            return false;
    return true;
}

static int load(struct tracefmt_snapshot *snapshot, const char *name,
                struct tracefmt_error *error) {
    tf_manifest_free(&snapshot->manifest);
    int status = tf_manifest_read(&snapshot->folder, name, &snapshot->manifest, error);
    if (status == 0 && !has_sound_records(snapshot))
        return tf_fail_damaged(error, snapshot->folder.path, name, TF_BODY_OFFSET,
                               "its events cannot be read");
    for (struct tf_cursor rows = snapshot->manifest.rows; status == 0 && tf_cursor_left(&rows);) {
        struct tf_chunk_row row;
        tf_take_copy(&rows, &row, sizeof row);
        status = check_chunk(snapshot, &row, error);
    }
    return status;
}

int tracefmt_snapshot_open(const char *path, const struct tracefmt_snapshot_label *label,
                           struct tracefmt_snapshot **new_snapshot, struct tracefmt_error *error) {
    struct tracefmt_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return tf_fail_memory(error);
    struct tf_window *window = NULL;
    int status = open_folder(path, &snapshot->folder, &window, error);
    uint64_t event = label->event + events_dropped(window);
    snapshot->number = label->event;
    tf_window_close(window);
    if (status == 0)
        status = tf_fail_damaged(error, path, TF_SNAPSHOTS_FOLDER, 0, "the folder is missing");
    if (status > 0)
        status = load(snapshot, tf_manifest_name(event, label->thread).text, error);
    if (status < 0)
        tracefmt_snapshot_close(snapshot);
    else
        *new_snapshot = snapshot;
    return status;
}

void tracefmt_snapshot_close(struct tracefmt_snapshot *snapshot) {
    if (!snapshot)
        return;
    ZSTD_freeDCtx(snapshot->unpacker.decompressor);
    tdestroy(snapshot->checked, free);
    tf_decoder_free(&snapshot->decoder);
    tf_manifest_free(&snapshot->manifest);
    tf_folder_close(&snapshot->folder);
    free(snapshot);
}

static int read_pages(struct tracefmt_snapshot *snapshot, struct tracefmt_error *error) {
    struct tf_chunk_row row;
    tf_take_copy(&snapshot->manifest.rows, &row, sizeof row);
    snapshot->event = (struct tracefmt_event){.kind = TRACEFMT_EVENT_PREEMPTION, .task = row.task};
    return tf_chunk_unpack(&snapshot->unpacker, &snapshot->folder, &row, &snapshot->event, error)
               ?: 1;
}

int tracefmt_snapshot_next(struct tracefmt_snapshot *snapshot, const struct tracefmt_event **event,
                           struct tracefmt_error *error) {
    struct tf_manifest *manifest = &snapshot->manifest;
    int status = 0;
    if (tf_cursor_left(&manifest->records) > 0) {
        /* It has been decoded once before, so this cannot fail. */
        status = tf_record_decode(&snapshot->decoder, &manifest->records) == 0;
        snapshot->event = snapshot->decoder.event;
    } else if (tf_cursor_left(&manifest->rows) > 0) {
        status = read_pages(snapshot, error);
    }
    snapshot->event.number = snapshot->number;
    *event = &snapshot->event;
    return status;
}

static int verify_entry(const char *name, void *context, struct tracefmt_error *error) {
    struct tracefmt_snapshot *snapshot = context;
    if (!tf_is_manifest_name(name))
        return 0;
    int status = load(snapshot, name, error);
    snapshot->verified += status == 0;
    /* A recorder may have thinned it out meanwhile. */
    return tf_folder_has(&snapshot->folder, name) ? status : 0;
}

int tracefmt_snapshot_verify(const char *path, struct tracefmt_error *error) {
    struct tracefmt_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return tf_fail_memory(error);
    int status = open_folder(path, &snapshot->folder, NULL, error);
    if (status > 0)
        status = tf_folder_each(&snapshot->folder, verify_entry, snapshot, error);
    if (status == 0)
        status = snapshot->verified;
    tracefmt_snapshot_close(snapshot);
    return status;
}
