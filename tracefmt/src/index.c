#include "index.h"

#include "fail.h"

#include <errno.h>
#include <zstd.h>

enum { INDEX_MAX = 1 << 30, COMPRESSION_LEVEL = 1 };

static const struct tf_envelope_kind index_file = {TF_INDEX_FILE, "REPRIDX\n",
                                                   .body_max = INDEX_MAX};

struct head {
    uint64_t events, ticks, threads, processes, wall_ns;
    int64_t status;
    uint64_t cpu_needs, first_task, landmark_count, outline_size;
};

int tf_index_write(const struct tf_folder *folder, const struct tf_tally *tally,
                   const struct tf_landmarks *landmarks, const struct tracefmt_index *index,
                   struct tracefmt_error *error) {
    const struct tracefmt_summary *totals = &tally->summary;
    size_t size = index->size;
    if (index->events != totals->events)
        return tf_fail(error, EINVAL, "the index for %s is not of all its events", folder->path);
    if (size > INDEX_MAX)
        return tf_fail(error, E2BIG, "%s/" TF_INDEX_FILE " would be over the size limit",
                       folder->path);
    struct head head = {
        totals->events, totals->ticks,    totals->threads,   totals->processes, totals->wall_ns,
        totals->status, tally->cpu_needs, tally->first_task, landmarks->count,  size};
    size_t room = ZSTD_compressBound(size);
    uint8_t *body = malloc(sizeof head + sizeof landmarks->places + room);
    if (!body)
        return tf_fail_memory(error);
    uint8_t *stored = tf_put_bytes(tf_put_bytes(body, &head, sizeof head), landmarks->places,
                                   landmarks->count * sizeof *landmarks->places);
    size_t stored_size = ZSTD_compress(stored, room, index->outline, size, COMPRESSION_LEVEL);
    uint64_t checksum;
    int status = ZSTD_isError(stored_size)
                     ? tf_fail_memory(error)
                     : tf_envelope_write(folder, &index_file, body, stored - body + stored_size,
                                         &checksum, error);
    free(body);
    return status;
}

static int malformed(const struct tf_folder *folder, struct tracefmt_error *error) {
    return tf_fail_damaged(error, folder->path, TF_INDEX_FILE, TF_BODY_OFFSET,
                           "its fields are malformed");
}

static int parse(const struct tf_folder *folder, struct tf_cursor *body, struct tf_index *index,
                 struct tf_buffer *outline, struct tracefmt_error *error) {
    struct head head;
    tf_take_copy(body, &head, sizeof head);
    if (head.landmark_count > TF_LANDMARKS_MAX)
        return malformed(folder, error);
    struct tf_landmarks *landmarks = &index->landmarks;
    tf_take_copy(body, landmarks->places, head.landmark_count * sizeof *landmarks->places);
    if (body->failed || head.outline_size > INDEX_MAX ||
        head.outline_size > tf_cursor_left(body) * TF_BEST_ZSTD_RATIO)
        return malformed(folder, error);
    landmarks->count = head.landmark_count;
    index->tally = (struct tf_tally){
        {false, head.events, head.ticks, head.threads, head.processes, head.wall_ns, head.status},
        head.cpu_needs,
        head.first_task};
    if (!outline)
        return 0;
    if (!tf_buffer_reserve(outline, head.outline_size))
        return tf_fail_memory(error);
    outline->size =
        ZSTD_decompress(outline->bytes, head.outline_size, body->next, tf_cursor_left(body));
    return outline->size == head.outline_size ? 0 : malformed(folder, error);
}

int tf_index_read(const struct tf_folder *folder, struct tf_index *index, struct tf_buffer *outline,
                  struct tracefmt_error *error) {
    if (!tf_folder_has(folder, TF_INDEX_FILE))
        return tf_fail(error, ENOENT, "%s has no index", folder->path);
    struct tf_envelope envelope;
    int status = tf_envelope_read(folder, &index_file, &envelope, error);
    if (status == 0)
        status = parse(folder, &envelope.body, index, outline, error);
    free(envelope.bytes);
    return status;
}
