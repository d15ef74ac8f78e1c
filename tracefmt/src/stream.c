#include "stream.h"

#include "fail.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

/* Of a frame, when events may be abridged. The stack of a new program fits. */
#define MOST_IN_MEMORY TF_ECHO_FRAME_MAX

static const struct tf_part *part_of_frame(const struct tf_stream *stream) {
    return tf_window_part(stream->file->window, stream->frame_offset);
}

static int damaged(struct tf_stream *stream, const char *problem) {
    const struct tf_part *part = part_of_frame(stream);
    return tf_fail_damaged(&stream->failure, stream->file->folder->path, part->name.text,
                           stream->frame_offset - part->start, "%s, at event %" PRIu64, problem,
                           stream->events_read + 1);
}

static int fail_to_read(struct tf_stream *stream) {
    return tf_fail_errno(&stream->failure, "cannot read %s/%s", stream->file->folder->path,
                         part_of_frame(stream)->name.text);
}

static int read_exactly(struct tf_stream *stream, void *bytes, size_t size, uint64_t offset) {
    const struct tf_part *part = part_of_frame(stream);
    ssize_t count = tf_read_at(part->fd, bytes, size, offset - part->start);
    if (count < 0)
        return fail_to_read(stream);
    return (size_t)count < size ? damaged(stream, "it shrank while being read") : 0;
}

static bool is_sealed(const struct tf_events_file *file, const struct tf_frame_label *label) {
    return memcmp(label->magic, TF_FRAME_MAGIC, sizeof label->magic) == 0 &&
           label->label_checksum ==
               XXH3_64bits_withSeed(label, offsetof(struct tf_frame_label, label_checksum),
                                    file->folder->identity);
}

static uint64_t first_event_of(const struct tf_part *part, const struct tf_frame_label *label) {
    return label->first_event - part->row.first_event + part->row.events_before + 1;
}

/* It gives the label the window's numbers. */
static int check_label(struct tf_stream *stream, struct tf_frame_label *label) {
    if (!is_sealed(stream->file, label))
        return damaged(stream, "a frame's label does not match its checksum");
    label->first_event = first_event_of(part_of_frame(stream), label);
    if (label->first_event != stream->events_read + 1)
        return damaged(stream, "a frame is missing or out of order");
    if (label->event_count == 0 || label->event_count > TF_FRAME_MAX ||
        label->plain_size > TF_FRAME_MAX ||
        label->plain_size > label->stored_size * TF_BEST_ZSTD_RATIO ||
        label->stored_size > TF_STORED_MAX(label->plain_size))
        return damaged(stream, "a frame is outside the format's limits");
    return 0;
}

static int unpack(struct tf_stream *stream, const struct tf_frame_label *label) {
    if (!stream->decompressor)
        stream->decompressor = ZSTD_createDCtx();
    if (!stream->decompressor || !tf_buffer_reserve(&stream->stored, label->stored_size) ||
        !tf_buffer_reserve(&stream->plain, label->plain_size))
        return tf_fail_memory(&stream->failure);
    int status = read_exactly(stream, stream->stored.bytes, label->stored_size,
                              stream->frame_offset + sizeof *label);
    if (status < 0)
        return status;
    if (XXH3_64bits(stream->stored.bytes, label->stored_size) != label->stored_checksum)
        return damaged(stream, "a frame does not match its checksum");
    if (ZSTD_decompressDCtx(stream->decompressor, stream->plain.bytes, label->plain_size,
                            stream->stored.bytes, label->stored_size) != label->plain_size)
        return damaged(stream, "a frame does not decompress");
    stream->plain.size = label->plain_size;
    tf_buffer_clear(&stream->stored);
    return 0;
}

static int fail_inflow(struct tf_stream *stream, int status, const char *problem) {
    errno = -status;
    return status == 0 || status == -EBADMSG ? damaged(stream, problem) : fail_to_read(stream);
}

static int unpack_abridged(struct tf_stream *stream, const struct tf_frame_label *label) {
    struct tf_inflow *inflow = &stream->inflow;
    if (!tf_buffer_reserve(&stream->plain, 0))
        return tf_fail_memory(&stream->failure);
    const struct tf_part *part = part_of_frame(stream);
    if (!tf_inflow_open(inflow, part->fd, stream->frame_offset - part->start + sizeof *label,
                        label->stored_size, label->stored_checksum))
        return fail_inflow(stream, inflow->status, "a frame does not match its checksum");
    int status = 0;
    while (status == 0 && inflow->position < label->plain_size)
        status = stream->echoes && tf_inflow_varint(inflow, &stream->plain) != TF_LEAD_RECORD
                     ? -EBADMSG
                     : tf_record_abridge(inflow, MOST_IN_MEMORY, &stream->plain, &stream->cuts);
    return status == 0 && inflow->position == label->plain_size
               ? 0
               : fail_inflow(stream, status, "a record is malformed");
}

static int compare_cuts(const void *a, const void *b) {
    uint64_t left = ((const struct tf_cut *)a)->at, right = ((const struct tf_cut *)b)->at;
    return (left > right) - (left < right);
}

static void note_rests(struct tf_stream *stream) {
    for (size_t i = 0; stream->cuts.size > 0 && i < stream->decoder.event.effect_count; i++) {
        struct tracefmt_effect *effect = &stream->decoder.effects[i];
        struct tf_cut key = {.at = (const uint8_t *)effect->data + effect->size -
                                   stream->plain.bytes};
        const struct tf_cut *cut = bsearch(&key, stream->cuts.bytes, stream->cuts.size / sizeof key,
                                           sizeof key, compare_cuts);
        if (cut)
            effect->rest = (__typeof__(effect->rest)){cut->size, cut->position, stream};
    }
}

int tracefmt_effect_next_piece(const struct tracefmt_effect *effect, struct tracefmt_piece *piece,
                               struct tracefmt_error *error) {
    piece->offset += piece->size;
    if (piece->offset < effect->size) {
        *piece = (struct tracefmt_piece){0, effect->data, effect->size};
        return 1;
    }
    uint64_t done = piece->offset - effect->size;
    struct tf_stream *stream = effect->rest.source;
    piece->size = 0;
    if (!stream || done >= effect->rest.size)
        return 0;
    tf_inflow_seek(&stream->inflow, effect->rest.position + done);
    piece->size = tf_inflow_take(&stream->inflow, effect->rest.size - done, &piece->bytes);
    if (piece->size > 0)
        return 1;
    int status = fail_inflow(stream, stream->inflow.status, "it changed while being read");
    *error = stream->failure;
    return status;
}

/* Called when no whole frame is left. */
static int check_end(struct tf_stream *stream) {
    const struct tf_events_file *file = stream->file;
    if (file->window->is_closed &&
        (stream->frame_offset != file->window->size || stream->events_read != file->event_count))
        return damaged(stream, "it does not end where the summary says");
    return 0;
}

static size_t place_count(const struct tf_stream *stream) {
    return stream->places.size / sizeof(struct tf_frame_place);
}

static const struct tf_frame_place *place_at(const struct tf_stream *stream, size_t index) {
    return (const struct tf_frame_place *)stream->places.bytes + index;
}

static int remember_frame(struct tf_stream *stream) {
    struct tf_frame_place place = {stream->events_read, stream->frame_offset};
    size_t count = place_count(stream);
    if (count > 0 && place_at(stream, count - 1)->offset >= place.offset)
        return 0;
    return tf_buffer_add(&stream->places, &place, sizeof place) ? 0
                                                                : tf_fail_memory(&stream->failure);
}

/* Returns 1 with the label of the next frame, or 0 if no whole frame is left. */
static int read_label(struct tf_stream *stream, struct tf_frame_label *label) {
    stream->frame_offset = stream->next_frame_offset;
    uint64_t left = stream->file->window->size - stream->frame_offset;
    if (left < sizeof *label)
        return check_end(stream);
    int status = read_exactly(stream, label, sizeof *label, stream->frame_offset);
    if (status == 0)
        status = check_label(stream, label);
    if (status < 0)
        return status;
    if (left - sizeof *label < label->stored_size)
        return check_end(stream);
    status = remember_frame(stream);
    stream->next_frame_offset += sizeof *label + label->stored_size;
    return status < 0 ? status : 1;
}

static void rewind_frame(struct tf_stream *stream) {
    const struct tf_frame_label *label = &stream->loaded;
    stream->frame_offset = stream->loaded_offset;
    stream->next_frame_offset = stream->loaded_offset + sizeof *label + label->stored_size;
    stream->records = tf_cursor_over(&stream->plain);
    stream->events_read = label->first_event - 1;
    stream->events_left = label->event_count;
    stream->decoder.last_wall_ns = 0;
    if (stream->echoes)
        tf_echoes_begin_frame(stream->echoes, &stream->records);
}

static int load_frame(struct tf_stream *stream, const struct tf_frame_label *label) {
    stream->loaded.event_count = 0;
    if (stream->file->is_compact && !stream->echoes && !(stream->echoes = tf_echoes_create()))
        return tf_fail_memory(&stream->failure);
    tf_buffer_clear(&stream->plain);
    tf_buffer_clear(&stream->cuts);
    int status = stream->file->is_abridged && label->plain_size > MOST_IN_MEMORY
                     ? unpack_abridged(stream, label)
                     : unpack(stream, label);
    if (status < 0)
        return status;
    stream->loaded = *label;
    stream->loaded_offset = stream->frame_offset;
    rewind_frame(stream);
    return 1;
}

/* As tf_record_decode. */
static int decode(struct tf_stream *stream) {
    struct tf_decoder *decoder = &stream->decoder;
    decoder->pages.next = decoder->pages.end;
    unsigned lead = stream->lead = stream->echoes ? tf_take_byte(&stream->records) : TF_LEAD_RECORD;
    if (lead > TF_LEAD_NEW_SITE) {
        decoder->fingerprints.next = decoder->fingerprints.end;
        stream->event =
            tf_echo_decode(stream->echoes, lead, &stream->records, &decoder->last_wall_ns);
        return stream->event ? 0 : -EBADMSG;
    }
    stream->event = &decoder->event;
    decoder->takes_pages = stream->file->folder->is_ring && lead == TF_LEAD_RECORD;
    int status = tf_record_decode(decoder, &stream->records);
    if (status < 0)
        return status;
    note_rests(stream);
    bool is_sound = lead == TF_LEAD_RECORD || (stream->loaded.plain_size <= TF_ECHO_FRAME_MAX &&
                                               tf_echoes_add_site(stream->echoes, stream->event));
    return is_sound ? 0 : -EBADMSG;
}

static int advance(struct tf_stream *stream) {
    if (stream->events_left == 0) {
        struct tf_frame_label label = {0};
        int status = read_label(stream, &label);
        if (status > 0)
            status = load_frame(stream, &label);
        if (status <= 0)
            return status;
    }
    struct tf_decoder *decoder = &stream->decoder;
    int status = decode(stream);
    if (status == -ENOMEM)
        return tf_fail_memory(&stream->failure);
    if (status == -EPROTONOSUPPORT)
        return tf_fail_newer(&stream->failure, stream->file->folder->path,
                             "%s %" PRIu64 " in event %" PRIu64, decoder->unknown.what,
                             decoder->unknown.value, stream->events_read + 1);
    if (status < 0 || (--stream->events_left == 0 && tf_cursor_left(&stream->records) > 0))
        return damaged(stream, "a record is malformed");
    stream->event->number = ++stream->events_read;
    return 1;
}

/* An event that a seek passes over needs none of this. */
static int fit_to_ring(struct tf_stream *stream) {
    struct tracefmt_event *event = stream->event;
    struct tf_cursor pages = stream->decoder.pages;
    event->wall_ns = tf_window_time(stream->file->window->origin_ns, event->wall_ns);
    if (tf_cursor_left(&pages) == 0)
        return 1;
    struct tf_chunk_row row;
    if (tf_cursor_left(&pages) != sizeof row || !tf_has_sound_rows(pages))
        return damaged(stream, "a row of pages is malformed");
    tf_take_copy(&pages, &row, sizeof row);
    if (!stream->unpacker && !(stream->unpacker = calloc(1, sizeof *stream->unpacker)))
        return tf_fail_memory(&stream->failure);
    return tf_chunk_unpack(stream->unpacker, &stream->file->ring, &row, event, &stream->failure)
               ?: 1;
}

int tf_stream_next(struct tf_stream *stream, const struct tracefmt_event **event,
                   struct tracefmt_error *error) {
    int status = stream->failure.code ? -stream->failure.code : advance(stream);
    if (status > 0 && stream->file->folder->is_ring)
        status = fit_to_ring(stream);
    if (status < 0)
        *error = stream->failure;
    *event = status > 0 ? stream->event : NULL;
    return status;
}

size_t tf_stream_repeats(struct tf_stream *stream, struct tracefmt_repeat *repeats, size_t most,
                         uint64_t most_ticks) {
    if (stream->lead < TF_LEAD_FIRST_SITE || stream->failure.code || stream->events_left == 0)
        return 0;
    /* A frame's last event is left to `advance`, which checks that nothing follows it. */
    size_t count = tf_echo_decode_repeats(stream->echoes, stream->lead, &stream->records, repeats,
                                          MIN(most, stream->events_left - 1), most_ticks);
    stream->events_left -= count;
    stream->events_read += count;
    return count;
}

static bool holds(const struct tf_frame_label *label, uint64_t number) {
    return number >= label->first_event && number - label->first_event < label->event_count;
}

/* The last of these frames that starts at or before event `number`. */
static struct tf_frame_place last_before(const struct tf_frame_place *places, size_t count,
                                         uint64_t number) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (places[middle].events_before < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? places[low - 1] : (struct tf_frame_place){0};
}

static struct tf_frame_place nearest_place(const struct tf_stream *stream, uint64_t number) {
    const struct tf_events_file *file = stream->file;
    struct tf_frame_place met =
        last_before((const void *)stream->places.bytes, place_count(stream), number);
    struct tf_frame_place hint =
        last_before(file->landmarks->places, file->landmarks->count, number);
    struct tf_frame_label label;
    const struct tf_part *part = tf_window_part(file->window, hint.offset);
    return hint.events_before > met.events_before && hint.offset < file->window->size &&
                   tf_read_at(part->fd, &label, sizeof label, hint.offset - part->start) ==
                       sizeof label &&
                   is_sealed(file, &label) && first_event_of(part, &label) == hint.events_before + 1
               ? hint
               : met;
}

/* Returns 1 at the start of the frame that holds event `number`, or 0 at the end of the file.
 * Only the labels of the frames on the way are read. */
static int enter_frame(struct tf_stream *stream, uint64_t number) {
    if (holds(&stream->loaded, number)) {
        rewind_frame(stream);
        return 1;
    }
    struct tf_frame_place place = nearest_place(stream, number);
    stream->next_frame_offset = place.offset;
    stream->events_read = place.events_before;
    stream->events_left = 0;
    struct tf_frame_label label = {0};
    int status;
    while ((status = read_label(stream, &label)) > 0 && !holds(&label, number))
        stream->events_read += label.event_count;
    return status > 0 ? load_frame(stream, &label) : status;
}

int tf_stream_seek(struct tf_stream *stream, uint64_t number, struct tracefmt_error *error) {
    bool lies_ahead_in_frame = !stream->failure.code && number > stream->events_read &&
                               number - stream->events_read <= stream->events_left;
    stream->failure.code = 0;
    int status = lies_ahead_in_frame ? 1 : enter_frame(stream, number ?: UINT64_MAX);
    while (status > 0 && stream->events_read + 1 < number)
        status = advance(stream);
    stream->lead = TF_LEAD_RECORD;
    if (status < 0) {
        *error = stream->failure;
        return status;
    }
    if (stream->events_read + 1 != number)
        return tf_fail(error, ERANGE, "%s has no event %" PRIu64 ": its events are 1 to %" PRIu64,
                       stream->file->folder->path, number, stream->events_read);
    return 0;
}

void tf_stream_free(struct tf_stream *stream) {
    tf_buffer_free(&stream->places);
    ZSTD_freeDCtx(stream->decompressor);
    tf_buffer_free(&stream->stored);
    tf_buffer_free(&stream->plain);
    tf_buffer_free(&stream->cuts);
    tf_inflow_free(&stream->inflow);
    tf_decoder_free(&stream->decoder);
    tf_echoes_free(stream->echoes);
    if (stream->unpacker)
        ZSTD_freeDCtx(stream->unpacker->decompressor);
    free(stream->unpacker);
}
