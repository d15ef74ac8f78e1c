/* The public writer. It encodes events into the open frame, and hands full frames to the sink.
 * Small events go by a belt, and are encoded on its thread. All else waits for those first. */
#include "writer.h"

#include "fail.h"
#include "fingerprint.h"
#include "header.h"
#include "index.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static void discard_staged(struct tracefmt_writer *writer) {
    if (writer->staged >= 0)
        close(writer->staged);
    writer->staged = -1;
    tf_buffer_clear(&writer->cuts);
}

static void release(struct tracefmt_writer *writer) {
    tf_belt_end(&writer->belt);
    if (writer->sink)
        tf_sink_end(writer->sink);
    tf_store_close(&writer->store);
    discard_staged(writer);
    tf_buffer_free(&writer->cuts);
    tf_buffer_free(&writer->extras.fingerprints);
    tf_versions_free(&writer->versions);
    if (writer->ring && !writer->is_aside)
        tf_ring_free(writer->ring);
    if (!writer->is_aside)
        tf_folder_close(&writer->folder);
    tf_buffer_free(&writer->frame);
    tf_echoes_free(writer->echoes);
    free(writer);
}

void tf_writer_free(struct tracefmt_writer **writer) {
    if (*writer)
        release(*writer);
    *writer = NULL;
}

static int refuse_entry(const char *name, void *path, struct tracefmt_error *error) {
    return tf_fail(error, ENOTEMPTY,
                   "%s already holds files, such as %s; name a new or an empty folder",
                   (const char *)path, name);
}

static int claim_folder(struct tracefmt_writer *writer, const char *path,
                        struct tracefmt_error *error) {
    writer->made_folder = TEMP_FAILURE_RETRY(mkdir(path, 0700)) == 0;
    if (!writer->made_folder && errno != EEXIST)
        return tf_fail_errno(error, "cannot create the trace folder %s", path);
    int status = tf_folder_open(&writer->folder, path, error);
    if (status == -ENOTDIR)
        return tf_fail(error, ENOTDIR, "%s is a file; name a new or an empty folder", path);
    if (status == 0)
        status = tf_folder_each(&writer->folder, refuse_entry, (void *)path, error);
    if (status == 0 && fchmod(writer->folder.fd, 0700) < 0)
        return tf_fail_errno(error, "cannot make the trace folder %s private", path);
    return status;
}

static void *encode_parcels(void *context);

static struct tracefmt_writer *allocate(bool is_compact) {
    struct tracefmt_writer *writer = malloc(sizeof *writer);
    if (writer)
        *writer = (struct tracefmt_writer){
            .folder.fd = -1, .store = TF_NO_STORE, .staged = -1, .tally = TF_EMPTY_TALLY};
    if (writer && is_compact && !(writer->echoes = tf_echoes_create()))
        tf_writer_free(&writer);
    return writer;
}

static int create(const char *path, const char *store, bool is_ring,
                  const struct tracefmt_header *header, struct tracefmt_writer **new_writer,
                  struct tracefmt_error *error) {
    struct tracefmt_writer *writer = allocate(header->intercepts & TRACEFMT_INTERCEPT_COMPACT);
    if (!writer)
        return tf_fail_memory(error);
    int status = claim_folder(writer, path, error);
    writer->folder.is_ring = is_ring;
    /* Of two writers that race for a folder, only one creates `events`. */
    if (status == 0)
        status = tf_sink_start(&writer->folder, TF_EVENTS_FILE, &writer->sink, error);
    if (status == 0 && is_ring)
        status = tf_ring_create(writer, error);
    if (status == 0)
        status = tf_header_write(&writer->folder, header, error);
    if (status == 0 && is_ring)
        status = tf_ring_start(writer, error);
    if (status < 0) {
        tracefmt_writer_discard(writer);
        return status;
    }
    writer->store = tf_store_open(store, &writer->folder);
    if (writer->echoes)
        tf_belt_start(&writer->belt, encode_parcels, writer);
    *new_writer = writer;
    return 0;
}

int tracefmt_writer_create(const char *path, const char *store,
                           const struct tracefmt_header *header, struct tracefmt_writer **writer,
                           struct tracefmt_error *error) {
    return create(path, store, false, header, writer, error);
}

int tracefmt_ring_create(const char *path, const struct tracefmt_header *header,
                         struct tracefmt_writer **writer, struct tracefmt_error *error) {
    return create(path, NULL, true, header, writer, error);
}

int tf_writer_open_aside(const struct tracefmt_writer *ring, const struct tf_folder *folder,
                         const char *name, struct tracefmt_writer **writer,
                         struct tracefmt_error *error) {
    if (!(*writer = allocate(ring->echoes)))
        return tf_fail_memory(error);
    (*writer)->is_aside = true;
    (*writer)->ring = ring->ring;
    (*writer)->folder = ring->folder;
    int status = tf_sink_start(folder, name, &(*writer)->sink, error);
    if (status < 0)
        tf_writer_free(writer);
    return status;
}

/* Gives the cause of a failure, or a new one, if someone has removed the trace. */
static int explain(const struct tracefmt_writer *writer, int status, struct tracefmt_error *error) {
    if (tf_folder_has(&writer->folder, TF_HEADER_FILE) &&
        tf_folder_has(&writer->folder, TF_EVENTS_FILE))
        return status;
    return tf_fail(error, ENOENT, "%s was removed while it was being recorded; record again",
                   writer->folder.path);
}

static void end_frame(struct tracefmt_writer *writer) {
    if (writer->echoes)
        tf_echoes_end_frame(writer->echoes, &writer->frame);
    if (writer->frame_events > 0)
        tf_sink_submit(writer->sink, &writer->frame, writer->frame_events, &writer->cuts,
                       writer->staged);
    writer->frame_events = 0;
    writer->last_lead = TF_LEAD_RECORD;
    writer->last_wall_ns = 0;
}

static bool frame_is_full(const struct tracefmt_writer *writer) {
    size_t noise = writer->echoes ? tf_echoes_room(writer->echoes) : 0;
    return writer->frame.size + noise >= TF_FRAME_TARGET || writer->frame_events == TF_FRAME_EVENTS;
}

static bool is_large(const struct tracefmt_event *event, const struct tf_extras *extras) {
    enum { MOST_EFFECT_OVERHEAD = 128 };
    size_t size = extras->fingerprints.size;
    for (size_t i = 0; i < event->effect_count && size <= TF_FRAME_TARGET; i++)
        size += MOST_EFFECT_OVERHEAD + event->effects[i].size;
    return extras->has_staged || size > TF_FRAME_TARGET;
}

static int put_record(struct tracefmt_writer *writer, uint8_t lead,
                      const struct tracefmt_event *event, struct tracefmt_error *error) {
    if (writer->echoes && is_large(event, &writer->extras)) {
        end_frame(writer);
        lead = TF_LEAD_RECORD;
    }
    size_t start = writer->frame.size;
    if (writer->echoes && !tf_buffer_add(&writer->frame, &lead, sizeof lead))
        return tf_fail_memory(error);
    int status = tf_record_encode(&writer->frame, &writer->cuts, &writer->last_wall_ns, event,
                                  &writer->extras, error);
    if (status == 0 && writer->echoes &&
        !tf_buffer_reserve(&writer->frame, tf_echoes_room(writer->echoes)))
        status = tf_fail_memory(error);
    if (status < 0) {
        writer->frame.size = start;
        return status;
    }
    writer->extras.fingerprints.size = 0;
    writer->extras.has_patches = false;
    if (lead == TF_LEAD_NEW_SITE)
        tf_echoes_add_site(writer->echoes, event);
    return 0;
}

static int put_event(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                     struct tracefmt_error *error) {
    const struct tf_extras *extras = &writer->extras;
    unsigned lead =
        !writer->echoes || writer->staged >= 0 || extras->has_patches || extras->pages ||
                extras->fingerprints.size
            ? TF_LEAD_RECORD
            : tf_echo_encode(writer->echoes, &writer->frame, &writer->last_wall_ns, event);
    writer->last_lead = lead;
    return lead < TF_LEAD_FIRST_SITE ? put_record(writer, lead, event, error) : 0;
}

static int flush(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    uint64_t events_size;
    end_frame(writer);
    return tf_sink_drain(writer->sink, &events_size, error);
}

static int append(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                  struct tracefmt_error *error) {
    int status = tf_sink_check(writer->sink, error);
    writer->extras.has_staged = writer->staged >= 0;
    if (status == 0)
        status = put_event(writer, event, error);
    if (status < 0) {
        writer->lost_event = true;
        return status;
    }
    tf_tally_add(&writer->tally, event);
    writer->frame_events++;
    if (writer->extras.has_staged) {
        status = flush(writer, error);
        discard_staged(writer);
    } else if (frame_is_full(writer)) {
        end_frame(writer);
    }
    return status;
}

static int append_repeat(struct tracefmt_writer *writer, struct tracefmt_event event,
                         const struct tracefmt_repeat *repeat, struct tracefmt_error *error) {
    struct tracefmt_effect write =
        event.effect_count ? *event.effects : (struct tracefmt_effect){0};
    write.data = repeat->words;
    event.effects = &write;
    event.ticks = repeat->ticks;
    event.register_hash = repeat->register_hash;
    return append(writer, &event, error);
}

static int append_repeats(struct tracefmt_writer *writer, const struct tracefmt_event *last,
                          const struct tracefmt_repeat *repeats, size_t count,
                          struct tracefmt_error *error) {
    enum { AT_ONCE = 1024 };
    for (size_t taken = 1; count > 0; repeats += taken, count -= taken, taken = 1) {
        if (!tf_echo_can_repeat(writer->echoes, writer->last_lead, last)) {
            int status = append_repeat(writer, *last, repeats, error);
            if (status < 0)
                return status;
            continue;
        }
        taken = MIN(MIN(count, AT_ONCE), TF_FRAME_EVENTS - writer->frame_events);
        if (!tf_echo_encode_repeats(writer->echoes, &writer->frame, writer->last_lead, repeats,
                                    taken)) {
            writer->lost_event = true;
            return tf_fail_memory(error);
        }
        for (size_t i = 0; i < taken; i++)
            writer->tally.summary.ticks += repeats[i].ticks;
        writer->tally.summary.events += taken;
        writer->frame_events += taken;
        if (frame_is_full(writer))
            end_frame(writer);
    }
    return 0;
}

static void encode_parcel(void *context, const struct tf_parcel *parcel) {
    struct tracefmt_writer *writer = context;
    if (!writer->has_failed && (append(writer, &parcel->event, &writer->failure) < 0 ||
                                append_repeats(writer, &parcel->event, parcel->repeats,
                                               parcel->repeat_count, &writer->failure) < 0))
        writer->has_failed = true;
}

static void *encode_parcels(void *context) {
    struct tf_belt *belt = ((struct tracefmt_writer *)context)->belt;
    for (const struct tf_parcel *parcel; (parcel = tf_belt_unpack(belt));)
        encode_parcel(context, parcel);
    return NULL;
}

/* Puts all events in the frame, so that the caller can use the whole writer. */
static int settle(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    if (writer->packed)
        tf_belt_take_back(writer->belt, encode_parcel, writer);
    writer->packed = NULL;
    if (!writer->has_failed)
        return 0;
    *error = writer->failure;
    return -error->code;
}

int tracefmt_writer_append(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                           struct tracefmt_error *error) {
    if (writer->ring && tf_ring_note_event(writer, event, error) < 0) {
        writer->lost_event = true;
        return -error->code;
    }
    if (writer->belt && !writer->has_extras && !writer->has_failed &&
        tf_sink_check(writer->sink, error) == 0 && tf_belt_can_carry(event) &&
        tf_record_is_valid(event)) {
        writer->packed = tf_belt_pack(writer->belt, event);
        return 0;
    }
    int status = settle(writer, error) ?: append(writer, event, error);
    writer->has_extras &= status < 0;
    return status;
}

int tracefmt_ring_share_staged(struct tracefmt_writer *writer, struct tracefmt_writer *bridge,
                               struct tracefmt_error *error) {
    discard_staged(bridge);
    if (!writer->has_extras || writer->staged < 0)
        return 0;
    bridge->staged = fcntl(writer->staged, F_DUPFD_CLOEXEC, 0);
    return bridge->staged < 0 ? tf_fail_errno(error, "cannot copy a large event's data") : 0;
}

int tracefmt_writer_repeat(struct tracefmt_writer *writer, const struct tracefmt_event *last,
                           const struct tracefmt_repeat *repeats, size_t count,
                           struct tracefmt_error *error) {
    struct tf_parcel *parcel = writer->packed;
    if (parcel && parcel->event.effect_count == last->effect_count &&
        tracefmt_event_can_repeat(&parcel->event) &&
        count <= TF_PARCEL_REPEATS - parcel->repeat_count) {
        if (count > 0)
            memcpy(parcel->repeats + parcel->repeat_count, repeats, count * sizeof *repeats);
        tf_belt_add_repeats(writer->belt, parcel, count);
        return 0;
    }
    int status = settle(writer, error);
    if (!tracefmt_event_can_repeat(last)) {
        writer->lost_event = true;
        return tf_fail(error, EINVAL, "that event cannot be repeated");
    }
    return status ?: append_repeats(writer, last, repeats, count, error);
}

int tracefmt_writer_stage(struct tracefmt_writer *writer, uint64_t position, const void *bytes,
                          size_t size, struct tracefmt_error *error) {
    const struct tf_folder *folder = &writer->folder;
    int status = settle(writer, error);
    if (status < 0)
        return status;
    writer->has_extras = true;
    if (position == 0)
        discard_staged(writer);
    if (writer->staged < 0) {
        end_frame(writer); /* The caller cannot flush while it gathers a large event. */
        writer->staged = tf_partial_begin(folder, 0, 0600, error);
        if (writer->staged < 0 || tf_folder_remove_file(folder, TF_PARTIAL_FILE, error) < 0)
            return explain(writer, -error->code, error);
    }
    if (tf_is_zeros(bytes, size))
        return 0;
    status = tf_folder_check_size(folder, position + size, error);
    if (status == 0 && tf_write_at(writer->staged, bytes, size, position) < 0)
        return tf_fail_errno(error, "cannot write a large event's data in %s", folder->path);
    return status;
}

static int add_whole(struct tracefmt_writer *writer, int fd, uint64_t size,
                     struct tracefmt_content *content, struct tracefmt_error *error) {
    struct tf_buffer marks = {0};
    int status = tf_store_add(&writer->store, &writer->folder, fd, size, content, &marks, error);
    if (status > 0 &&
        !tf_fingerprint_put(&writer->extras.fingerprints,
                            &(struct tf_fingerprint){size, *content, tf_cursor_over(&marks)}))
        status = tf_fail_memory(error);
    tf_buffer_free(&marks);
    return status < 0 ? status : 0;
}

static int add_on_base(struct tracefmt_writer *writer, struct tf_base *base, int fd, uint64_t size,
                       struct tracefmt_content *content, struct tracefmt_error *error) {
    /* The caller cannot flush while a large file is being copied. */
    enum { QUICKLY_COPIED = 16 << 20 };
    int status = settle(writer, error);
    if (status < 0)
        return status;
    writer->has_extras = true;
    if (size > QUICKLY_COPIED)
        end_frame(writer);
    if (writer->ring) /* A patch would keep its base from being dropped. */
        base = NULL;
    if (base && !tf_content_is_zeros(base->content)) {
        status = tf_patch_write(&writer->folder, base, fd, size, content, error);
        writer->extras.has_patches |= base->depth > 0;
    }
    if (status == 0 && (status = add_whole(writer, fd, size, content, error)) == 0 && base) {
        tf_buffer_free(&base->blocks);
        *base = (struct tf_base){.content = *content};
    }
    if (status == 0 && writer->ring)
        status = tf_ring_note_file(writer, *content, error);
    return status < 0 ? explain(writer, status, error) : 0;
}

int tracefmt_writer_add_file(struct tracefmt_writer *writer, int fd, uint64_t size,
                             struct tracefmt_content *content, struct tracefmt_error *error) {
    struct stat file;
    struct tf_base *base =
        fstat(fd, &file) < 0 ? NULL
                             : tf_versions_find(&writer->versions, file.st_dev, file.st_ino, size);
    return add_on_base(writer, base, fd, size, content, error);
}

int tracefmt_writer_add_version(struct tracefmt_writer *writer, uint64_t key, int fd, uint64_t size,
                                struct tracefmt_content *content, struct tracefmt_error *error) {
    enum { NO_DEVICE = 0 };
    return add_on_base(writer, tf_versions_find(&writer->versions, NO_DEVICE, key, size), fd, size,
                       content, error);
}

int tracefmt_writer_flush(struct tracefmt_writer *writer, struct tracefmt_error *error) {
    return settle(writer, error) ?: flush(writer, error);
}

int tracefmt_writer_save_index(struct tracefmt_writer *writer, const struct tracefmt_index *index,
                               struct tracefmt_error *error) {
    if (writer->ring)
        return tf_fail(error, EINVAL, "a ring gets its index only once it is closed");
    return tracefmt_writer_flush(writer, error)
               ?: tf_index_write(&writer->folder, &writer->tally, tf_sink_landmarks(writer->sink),
                                 index, error);
}

int tracefmt_writer_close(struct tracefmt_writer *writer, bool complete,
                          struct tracefmt_error *error) {
    uint64_t events_size;
    int status = settle(writer, error);
    end_frame(writer);
    status = explain(writer, tf_sink_drain(writer->sink, &events_size, error) ?: status, error);
    /* After a failed write there is no summary, so the torn tail reads as it would after a crash.
     */
    if (status == 0) {
        struct tf_tally tally = writer->ring ? tf_ring_totals(writer, &events_size) : writer->tally;
        tally.summary.complete = complete && !writer->lost_event;
        status = tf_summary_write(&writer->folder, &tally, events_size, error);
    }
    release(writer);
    return status;
}

void tracefmt_writer_discard(struct tracefmt_writer *writer) {
    struct tracefmt_error ignored;
    tf_belt_end(&writer->belt);
    if (writer->sink) /* Without one, whatever the folder holds is someone else's. */
        tf_trace_empty(&writer->folder, &ignored);
    if (writer->made_folder && writer->folder.path)
        rmdir(writer->folder.path);
    release(writer);
}
