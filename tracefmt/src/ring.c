#include "ring.h"

#include "fail.h"
#include "snapshot_writer.h"
#include "window.h"
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STAT_BLOCK_BYTES = 512 };

struct stored {
    struct tracefmt_content content; /* First, since it is the key. */
    uint64_t bytes;
    size_t holders, users; /* The segments that need it, and those of them in the window. */
    uint64_t last_holder;
};

struct segment {
    uint64_t number;
    uint64_t sizes[TF_PART_KINDS];  /* That of the last one's events is the sink's. */
    struct tf_buffer files;         /* A pointer to each stored one that it holds. */
    struct tracefmt_summary before; /* Of all the recorder's events. */
    uint64_t last_event;            /* Once another follows it. */
    struct segment *next;

    bool begins_lap; /* The rest is of use only then. */
    uint64_t origin_ns, head_events;
    struct tf_tally lead; /* Of head and bridge, but it follows the first process further. */
    struct tf_buffer bases;
};

struct tf_ring {
    struct tf_folder folder;
    struct segment *first, *last, *dropped;
    uint64_t last_number;
    void *files; /* A tsearch tree. */
    uint64_t file_bytes;

    struct segment *coming; /* Of the lap under way, or NULL. Once that is cut, it is `last`. */
    struct tracefmt_writer *head, *bridge;
};

/* ---- Stored files ---- */

static int compare_contents(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct tracefmt_content));
}

static struct stored *find_stored(struct tracefmt_writer *writer, struct tracefmt_content content) {
    struct tf_ring *ring = writer->ring;
    struct stored **node = tfind(&content, &ring->files, compare_contents);
    if (node)
        return *node;
    struct stat status = {0};
    fstatat(writer->folder.fd, tf_content_name(content).text, &status, AT_SYMLINK_NOFOLLOW);
    struct stored *file = malloc(sizeof *file);
    if (file)
        *file = (struct stored){content, .bytes = (uint64_t)status.st_blocks * STAT_BLOCK_BYTES};
    if (file && tsearch(file, &ring->files, compare_contents))
        return file;
    free(file);
    return NULL;
}

int tf_ring_note_file(struct tracefmt_writer *writer, struct tracefmt_content content,
                      struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    struct segment *holder = writer->is_aside ? ring->coming : ring->last;
    if (tf_content_is_zeros(content))
        return 0;
    struct stored *file = find_stored(writer, content);
    if (file && file->last_holder == holder->number)
        return 0;
    if (!file || !tf_buffer_add(&holder->files, &file, sizeof(void *)))
        return tf_fail_memory(error);
    file->last_holder = holder->number;
    file->holders++;
    ring->file_bytes += file->users++ ? 0 : file->bytes;
    return 0;
}

int tf_ring_note_event(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                       struct tracefmt_error *error) {
    bool changes_tasks = event->kind == TRACEFMT_EVENT_EXIT || event->kind == TRACEFMT_EVENT_START;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        changes_tasks |=
            effect->kind == TRACEFMT_EFFECT_SPAWN || effect->kind == TRACEFMT_EFFECT_IMAGE;
        if (effect->kind == TRACEFMT_EFFECT_OBJECT &&
            tf_ring_note_file(writer, effect->object.content, error) < 0)
            return -error->code;
    }
    for (struct segment *segment = writer->ring->first;
         changes_tasks && !writer->is_aside && segment; segment = segment->next) {
        struct tf_tally tally = segment->lead;
        tf_tally_add(&tally, event);
        segment->lead.first_task = tally.first_task;
        segment->lead.summary.status = tally.summary.status;
    }
    return 0;
}

/* ---- Segments ---- */

static void free_segment(struct segment *segment) {
    tf_buffer_free(&segment->files);
    tf_buffer_free(&segment->bases);
    free(segment);
}

static void remove_part(struct tf_ring *ring, struct segment *segment, enum tf_part_kind kind) {
    unlinkat(ring->folder.fd, tf_part_name(kind, segment->number).text, 0);
    segment->sizes[kind] = 0;
}

static void retire(struct tf_ring *ring, struct segment *segment) {
    struct stored **files = (void *)segment->files.bytes;
    for (size_t i = 0; i < segment->files.size / sizeof(void *); i++)
        ring->file_bytes -= --files[i]->users ? 0 : files[i]->bytes;
    segment->next = ring->dropped;
    ring->dropped = segment;
}

/* Unless a reader has it. */
static bool erase(struct tracefmt_writer *writer, struct tracefmt_snapshot_writer *snapshots,
                  struct segment *segment) {
    struct tf_ring *ring = writer->ring;
    int lock = openat(ring->folder.fd, tf_part_name(TF_PART_EVENTS, segment->number).text,
                      O_WRONLY | O_CLOEXEC);
    if (lock < 0 && errno != ENOENT)
        return false;
    bool is_free = lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    for (enum tf_part_kind kind = 0; is_free && kind < TF_PART_KINDS; kind++)
        remove_part(ring, segment, kind);
    if (lock >= 0)
        close(lock);
    if (!is_free)
        return false;
    tf_snapshots_remove_retired(snapshots, segment->number);
    struct stored **files = (void *)segment->files.bytes;
    for (size_t i = 0; i < segment->files.size / sizeof(void *); i++) {
        if (--files[i]->holders > 0)
            continue;
        unlinkat(writer->folder.fd, tf_content_name(files[i]->content).text, 0);
        tdelete(files[i], &ring->files, compare_contents);
        free(files[i]);
    }
    return true;
}

void tracefmt_ring_sweep(struct tracefmt_writer *writer,
                         struct tracefmt_snapshot_writer *snapshots) {
    for (struct segment **link = &writer->ring->dropped, *segment; (segment = *link);) {
        if (erase(writer, snapshots, segment)) {
            *link = segment->next;
            free_segment(segment);
        } else {
            link = &segment->next;
        }
    }
}

static struct segment *add_segment(struct tf_ring *ring) {
    struct segment *segment = malloc(sizeof *segment);
    if (segment)
        *segment = (struct segment){++ring->last_number, .lead = TF_EMPTY_TALLY};
    return segment;
}

/* ---- The window ---- */

struct tf_tally tf_ring_totals(const struct tracefmt_writer *writer, uint64_t *size) {
    const struct segment *first = writer->ring->first;
    *size += first->sizes[TF_PART_HEAD] + first->sizes[TF_PART_BRIDGE];
    for (const struct segment *segment = first; segment->next; segment = segment->next)
        *size += segment->sizes[TF_PART_EVENTS];
    if (!first->sizes[TF_PART_HEAD])
        return writer->tally;
    const struct tracefmt_summary *all = &writer->tally.summary;
    struct tf_tally tally = first->lead;
    tally.cpu_needs = writer->tally.cpu_needs;
    tally.summary.events += all->events - first->before.events;
    tally.summary.ticks += all->ticks - first->before.ticks;
    tally.summary.threads += all->threads - first->before.threads;
    tally.summary.processes += all->processes - first->before.processes;
    tally.summary.wall_ns = tf_window_time(first->origin_ns, all->wall_ns);
    return tally;
}

static bool add_row(struct tf_buffer *rows, const struct segment *segment, enum tf_part_kind kind,
                    uint64_t first_event, uint64_t events_before) {
    struct tf_part_row row = {kind, segment->number, first_event, events_before,
                              segment->sizes[kind]};
    return (kind != TF_PART_EVENTS && !row.size) || tf_buffer_add(rows, &row, sizeof row);
}

static int publish(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    const struct segment *first = writer->ring->first;
    struct tf_buffer rows = {0};
    bool has_all = add_row(&rows, first, TF_PART_HEAD, 1, 0) &&
                   add_row(&rows, first, TF_PART_BRIDGE, 1, first->head_events);
    for (const struct segment *segment = first; segment; segment = segment->next)
        has_all &=
            add_row(&rows, segment, TF_PART_EVENTS, segment->before.events + 1,
                    first->lead.summary.events + segment->before.events - first->before.events);
    int status = has_all ? tracefmt_writer_flush(writer, error) : tf_fail_memory(error);
    if (status == 0) {
        struct tf_tally tally = tf_ring_totals(writer, &(uint64_t){0});
        status =
            tf_window_write(&writer->folder, first->origin_ns, &tally, &rows, &first->bases, error);
    }
    tf_buffer_free(&rows);
    return status;
}

int tf_ring_create(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring = calloc(1, sizeof *ring);
    if (!ring)
        return tf_fail_memory(error);
    ring->folder.fd = -1;
    if (!(ring->first = ring->last = add_segment(ring)))
        return tf_fail_memory(error);
    ring->first->begins_lap = true;
    if (mkdirat(writer->folder.fd, TF_RING_FOLDER, 0777) < 0)
        return tf_fail_errno(error, "cannot make a folder in %s", writer->folder.path);
    if (tf_subfolder_open(&writer->folder, TF_RING_FOLDER, &ring->folder, error) < 0)
        return -error->code;
    return tf_sink_switch(writer->sink, &ring->folder, tf_part_name(TF_PART_EVENTS, 1).text, error);
}

int tf_ring_start(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    writer->ring->folder.identity = writer->folder.identity;
    return publish(writer, error);
}

int tracefmt_ring_drop_lap(struct tracefmt_writer *writer,
                           struct tracefmt_snapshot_writer *snapshots,
                           struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    struct segment *old = ring->first, *kept = old->next;
    while (kept && !kept->begins_lap)
        kept = kept->next;
    if (!kept)
        return tf_fail(error, EINVAL, "%s has only one lap", writer->folder.path);
    ring->first = kept;
    int status = publish(writer, error);
    if (status < 0) {
        ring->first = old;
        return status;
    }
    for (struct segment *next; old != kept; old = next) {
        next = old->next;
        tf_snapshots_retire(snapshots, old->number, old->last_event);
        retire(ring, old);
    }
    tracefmt_ring_sweep(writer, snapshots);
    return 0;
}

struct tracefmt_ring_usage tracefmt_ring_usage(const struct tracefmt_writer *writer) {
    const struct tf_ring *ring = writer->ring;
    struct tracefmt_ring_usage usage = {.file_bytes = ring->file_bytes,
                                        .event_bytes = tf_sink_size(writer->sink)};
    for (const struct segment *segment = ring->first; segment; segment = segment->next)
        for (size_t kind = 0; kind < TF_PART_KINDS; kind++)
            usage.event_bytes += segment->sizes[kind];
    usage.event_bytes += ring->bridge ? tf_sink_size(ring->bridge->sink) : 0;
    return usage;
}

/* ---- A new lap ---- */

static int open_side(struct tracefmt_writer *writer, enum tf_part_kind kind,
                     struct tracefmt_writer **side, struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    return tf_writer_open_aside(writer, &ring->folder,
                                tf_part_name(kind, ring->coming->number).text, side, error);
}

static int close_side(struct tf_ring *ring, enum tf_part_kind kind, struct tracefmt_writer **side,
                      struct tracefmt_error *error) {
    int status = tracefmt_writer_flush(*side, error);
    const struct tracefmt_summary *added = &(*side)->tally.summary;
    struct tracefmt_summary *lead = &ring->coming->lead.summary;
    lead->events += added->events;
    lead->ticks += added->ticks;
    lead->threads += added->threads;
    lead->processes += added->processes;
    if (!(ring->coming->sizes[kind] = tf_sink_size((*side)->sink)))
        remove_part(ring, ring->coming, kind);
    tf_writer_free(side);
    return status;
}

int tracefmt_ring_begin_lap(struct tracefmt_writer *writer, uint64_t wall_ns,
                            struct tracefmt_writer **head, struct tracefmt_writer **bridge,
                            struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    if (!(ring->coming = add_segment(ring)))
        return tf_fail_memory(error);
    ring->coming->origin_ns = wall_ns;
    int status = open_side(writer, TF_PART_HEAD, &ring->head, error)
                     ?: open_side(writer, TF_PART_BRIDGE, &ring->bridge, error);
    *head = ring->head;
    *bridge = ring->bridge;
    return status;
}

int tracefmt_ring_cut(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    struct segment *segment = ring->coming;
    int status = close_side(ring, TF_PART_BRIDGE, &ring->bridge, error)
                     ?: tracefmt_writer_flush(writer, error);
    uint64_t size = tf_sink_size(writer->sink);
    if (status == 0)
        status = tf_sink_switch(writer->sink, &ring->folder,
                                tf_part_name(TF_PART_EVENTS, segment->number).text, error);
    if (status < 0)
        return status;
    segment->before = writer->tally.summary;
    segment->lead.first_task = ring->head->tally.first_task;
    ring->last->sizes[TF_PART_EVENTS] = size;
    ring->last->last_event = segment->before.events;
    ring->last = ring->last->next = segment;
    status = publish(writer, error);
    writer->lost_event |= status < 0;
    return status;
}

int tracefmt_ring_add_pages(struct tracefmt_writer *writer,
                            struct tracefmt_snapshot_writer *snapshots, uint64_t event,
                            uint32_t thread, uint64_t anonymous_shift,
                            struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    struct tf_manifest manifest;
    int status =
        tf_snapshots_claim(snapshots, event, thread, ring->coming->number, &manifest, error);
    for (size_t i = 0; status == 0 && i < manifest.label.thread_count; i++) {
        const struct tracefmt_snapshot_thread *each = &manifest.label.threads[i];
        struct tf_base_ticks base = {each->serial, each->ticks};
        if (!tf_buffer_add(&ring->coming->bases, &base, sizeof base))
            status = tf_fail_memory(error);
    }
    while (status == 0 && tf_cursor_left(&manifest.rows) > 0) {
        struct tf_chunk_row row;
        tf_take_copy(&manifest.rows, &row, sizeof row);
        row.object += row.object >= TRACEFMT_SNAPSHOT_OBJECTS ? anonymous_shift : 0;
        ring->head->extras.pages = &row;
        status = tracefmt_writer_append(
            ring->head,
            &(struct tracefmt_event){.kind = TRACEFMT_EVENT_PREEMPTION, .task = row.task}, error);
        ring->head->extras.pages = NULL;
    }
    tf_manifest_free(&manifest);
    return status;
}

int tracefmt_ring_commit_lap(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    struct tf_ring *ring = writer->ring;
    struct segment *segment = ring->coming;
    segment->head_events = ring->head->tally.summary.events;
    int status = close_side(ring, TF_PART_HEAD, &ring->head, error);
    if (status < 0)
        return status;
    if (segment->bases.size > 0)
        qsort(segment->bases.bytes, segment->bases.size / sizeof(struct tf_base_ticks),
              sizeof(struct tf_base_ticks), tf_compare_bases);
    segment->begins_lap = true;
    ring->coming = NULL;
    return 0;
}

void tracefmt_ring_abandon_lap(struct tracefmt_writer *writer,
                               struct tracefmt_snapshot_writer *snapshots) {
    struct tf_ring *ring = writer->ring;
    struct segment *segment = ring->coming;
    if (!segment)
        return;
    tf_writer_free(&ring->head);
    tf_writer_free(&ring->bridge);
    remove_part(ring, segment, TF_PART_HEAD);
    remove_part(ring, segment, TF_PART_BRIDGE);
    if (segment != ring->last)
        retire(ring, segment);
    ring->coming = NULL;
    tracefmt_ring_sweep(writer, snapshots);
}

void tf_ring_free(struct tf_ring *ring) {
    tf_writer_free(&ring->head);
    tf_writer_free(&ring->bridge);
    if (ring->coming && ring->coming != ring->last)
        free_segment(ring->coming);
    for (struct segment *segment; (segment = ring->first); free_segment(segment))
        ring->first = segment->next;
    for (struct segment *segment; (segment = ring->dropped); free_segment(segment))
        ring->dropped = segment->next;
    tdestroy(ring->files, free);
    tf_folder_close(&ring->folder);
    free(ring);
}

static int remove_if_part(const char *name, void *folder, struct tracefmt_error *error) {
    return tf_is_part_name(name) ? tf_folder_remove_file(folder, name, error) : 0;
}

int tf_ring_remove(const struct tf_folder *trace, struct tracefmt_error *error) {
    struct tf_folder folder;
    int status = tf_subfolder_open(trace, TF_RING_FOLDER, &folder, error);
    if (status > 0)
        status = tf_folder_each(&folder, remove_if_part, &folder, error);
    tf_folder_close(&folder);
    return status ?: tf_snapshots_remove(trace, TF_RING_FOLDER, error);
}
