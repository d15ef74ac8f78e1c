#include "window.h"

#include "fail.h"
#include "manifest.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct tf_envelope_kind window_file = {TF_WINDOW_FILE, "REPRWIN\n",
                                                    .body_max = 128 << 20};
static const char *const prefixes[TF_PART_KINDS] = {"events-", "head-", "bridge-"};

struct head {
    uint64_t origin_ns, events, ticks, threads, processes, wall_ns;
    int64_t status;
    uint64_t cpu_needs, first_task, part_count;
};

static struct {
    struct tf_window *window; /* Or NULL. */
    struct stat folder;
} held;

struct tf_part_name tf_part_name(enum tf_part_kind kind, uint64_t number) {
    struct tf_part_name name;
    snprintf(name.text, sizeof name.text, "%s%" PRIu64, prefixes[kind], number);
    return name;
}

bool tf_is_part_name(const char *name) {
    for (size_t kind = 0; kind < TF_PART_KINDS; kind++)
        if (tf_is_spelled(name, prefixes[kind], "0123456789"))
            return true;
    return false;
}

int tf_window_write(const struct tf_folder *trace, uint64_t origin_ns, const struct tf_tally *tally,
                    const struct tf_buffer *rows, const struct tf_buffer *bases,
                    struct tracefmt_error *error) {
    const struct tracefmt_summary *totals = &tally->summary;
    struct head head = {origin_ns,         totals->events,
                        totals->ticks,     totals->threads,
                        totals->processes, totals->wall_ns,
                        totals->status,    tally->cpu_needs,
                        tally->first_task, rows->size / sizeof(struct tf_part_row)};
    struct tf_buffer body = {0};
    uint64_t checksum;
    int status =
        tf_buffer_add(&body, &head, sizeof head) && tf_buffer_add(&body, rows->bytes, rows->size) &&
                tf_buffer_add(&body, bases->bytes, bases->size)
            ? tf_envelope_write(trace, &window_file, body.bytes, body.size, &checksum, error)
            : tf_fail_memory(error);
    tf_buffer_free(&body);
    return status;
}

static void empty(struct tf_window *window) {
    for (size_t i = 0; i < window->part_count; i++)
        if (window->parts[i].fd >= 0)
            close(window->parts[i].fd);
    free(window->parts);
    tf_buffer_free(&window->bases);
    window->parts = NULL;
    window->part_count = window->size = 0;
}

static void release(struct tf_window *window) {
    empty(window);
    free(window->index);
    free(window);
}

void tf_window_close(struct tf_window *window) {
    if (window && --window->users == 0)
        release(window);
}

static int parse(const struct tf_folder *trace, struct tf_cursor *body, struct tf_window *window,
                 struct tracefmt_error *error) {
    struct head head;
    tf_take_copy(body, &head, sizeof head);
    bool is_sound =
        head.part_count > 0 && head.part_count <= tf_cursor_left(body) / sizeof(struct tf_part_row);
    if (is_sound && !(window->parts = calloc(head.part_count, sizeof *window->parts)))
        return tf_fail_memory(error);
    while (is_sound && window->part_count < head.part_count) {
        struct tf_part *part = &window->parts[window->part_count++];
        tf_take_copy(body, &part->row, sizeof part->row);
        part->fd = -1;
        is_sound = window->part_count == head.part_count ? part->row.kind == TF_PART_EVENTS
                                                         : part->row.kind < TF_PART_KINDS;
    }
    if (!is_sound)
        return tf_fail_damaged(error, trace->path, TF_WINDOW_FILE, TF_BODY_OFFSET,
                               "its fields are malformed");
    window->origin_ns = head.origin_ns;
    window->tally = (struct tf_tally){
        {false, head.events, head.ticks, head.threads, head.processes, head.wall_ns, head.status},
        head.cpu_needs,
        head.first_task};
    return tf_buffer_add(&window->bases, body->next, tf_cursor_left(body)) ? 0
                                                                           : tf_fail_memory(error);
}

/* The recorder removes a part only while it has the lock. */
static int open_part(const struct tf_folder *trace, const struct tf_folder *ring,
                     struct tf_part *part, bool is_last, struct tracefmt_error *error) {
    struct tf_part_name name = tf_part_name(part->row.kind, part->row.number);
    snprintf(part->name.text, sizeof part->name.text, TF_RING_FOLDER "/%.40s", name.text);
    uint64_t size;
    if ((part->fd = tf_folder_open_nested(trace, ring->fd, part->name.text, &size, error)) < 0)
        return part->fd;
    TEMP_FAILURE_RETRY(flock(part->fd, LOCK_SH));
    if (!tf_folder_has(ring, name.text))
        return tf_fail_damaged(error, trace->path, part->name.text, 0, "the file is missing");
    if (is_last)
        part->row.size = size;
    return size == part->row.size
               ? 0
               : tf_fail_damaged(error, trace->path, part->name.text,
                                 size < part->row.size ? size : part->row.size,
                                 "it has %" PRIu64 " bytes, but was closed with %" PRIu64, size,
                                 part->row.size);
}

static int open_parts(const struct tf_folder *trace, struct tf_window *window,
                      struct tracefmt_error *error) {
    struct tf_folder ring;
    int status = tf_subfolder_open(trace, TF_RING_FOLDER, &ring, error);
    if (status == 0)
        status = tf_fail_damaged(error, trace->path, TF_RING_FOLDER, 0, "the folder is missing");
    for (size_t i = 0; status >= 0 && i < window->part_count; i++) {
        status = open_part(trace, &ring, &window->parts[i], i + 1 == window->part_count, error);
        window->parts[i].start = window->size;
        window->size += window->parts[i].row.size;
    }
    tf_folder_close(&ring);
    return status;
}

/* A part that is missing is no damage if the window has moved on meanwhile. */
static int load_ring(const struct tf_folder *trace, struct tf_window *window,
                     struct tracefmt_error *error) {
    for (uint64_t tried = 0;; empty(window)) {
        struct tf_envelope envelope;
        int status = tf_envelope_read(trace, &window_file, &envelope, error)
                         ?: parse(trace, &envelope.body, window, error);
        free(envelope.bytes);
        if (status < 0)
            return status;
        status = open_parts(trace, window, error);
        if (status == 0 || envelope.checksum == tried)
            return status;
        tried = envelope.checksum;
    }
}

static int load_plain(const struct tf_folder *trace, struct tf_window *window,
                      struct tracefmt_error *error) {
    if (!(window->parts = malloc(sizeof *window->parts)))
        return tf_fail_memory(error);
    int fd = tf_folder_open_file(trace, TF_EVENTS_FILE, &window->size, error);
    window->parts[window->part_count++] =
        (struct tf_part){{.first_event = 1, .size = window->size}, {TF_EVENTS_FILE}, fd, 0};
    return fd < 0 ? fd : 0;
}

/* A ring's header comes after its first part, and before its first window. */
static bool is_yet_to_start(const struct tf_folder *trace) {
    struct stat first;
    return !tf_folder_has(trace, TF_WINDOW_FILE) &&
           fstatat(trace->fd, TF_RING_FOLDER "/events-1", &first, AT_SYMLINK_NOFOLLOW) == 0 &&
           first.st_size == 0;
}

int tf_window_open(const struct tf_folder *trace, struct tf_window **new_window,
                   struct tracefmt_error *error) {
    struct stat folder;
    if (held.window && fstat(trace->fd, &folder) == 0 && folder.st_dev == held.folder.st_dev &&
        folder.st_ino == held.folder.st_ino) {
        held.window->users++;
        *new_window = held.window;
        return 0;
    }
    struct tf_window *window = calloc(1, sizeof *window);
    if (!window)
        return tf_fail_memory(error);
    window->users = 1;
    /* The summary first: a recording may be ending at this moment, and it writes that last. */
    window->is_closed = tf_folder_has(trace, TF_SUMMARY_FILE);
    int status =
        (trace->is_ring && !is_yet_to_start(trace) ? load_ring : load_plain)(trace, window, error);
    if (status < 0)
        release(window);
    else
        *new_window = window;
    return status;
}

void tracefmt_hold(const char *path) {
    tf_window_close(held.window);
    held.window = NULL;
    struct tf_folder trace = {.fd = -1};
    struct tracefmt_error ignored;
    struct tf_index *index = path ? calloc(1, sizeof *index) : NULL;
    if (index && tf_trace_open(&trace, path, &ignored) == 0 && tf_trace_is_recording(&trace) &&
        tf_learn_identity(&trace, &ignored) == 0 && fstat(trace.fd, &held.folder) == 0) {
        tf_index_read(&trace, index, NULL, &ignored); /* First, so that it covers no later event. */
        if (tf_window_open(&trace, &held.window, &ignored) == 0) {
            held.window->index = index;
            index = NULL;
        }
    }
    free(index);
    tf_folder_close(&trace);
}

const struct tf_part *tf_window_part(const struct tf_window *window, uint64_t offset) {
    const struct tf_part *part = &window->parts[window->part_count - 1];
    while (part->start > offset)
        part--;
    return part;
}

const struct tf_part_row *tf_window_first_events(const struct tf_window *window) {
    const struct tf_part *part = window->parts;
    while (part->row.kind != TF_PART_EVENTS)
        part++;
    return &part->row;
}

int tf_compare_bases(const void *left, const void *right) {
    const struct tf_base_ticks *a = left, *b = right;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

uint64_t tf_window_base_ticks(const struct tf_window *window, uint64_t serial) {
    const struct tf_base_ticks *base =
        bsearch(&(struct tf_base_ticks){serial, 0}, window->bases.bytes,
                window->bases.size / sizeof *base, sizeof *base, tf_compare_bases);
    return base ? base->ticks : 0;
}
