#include "sink.h"

#include "fail.h"
#include "thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>
#define ZSTD_STATIC_LINKING_ONLY /* For the name of one parameter, which may be refused. */
#include <zstd.h>

enum { QUEUE_LENGTH = 4, COMPRESSION_LEVEL = 1 };
#define QUEUE_BYTES_MAX ((size_t)16 << 20)
#define PIECE_SIZE ((size_t)256 << 10)

struct job {
    struct tf_buffer records;
    uint64_t event_count;
    const struct tf_buffer *cuts; /* NULL unless the frame is spliced. */
    int staged;
};

struct tf_sink {
    const struct tf_folder *folder;
    char name[48];
    int fd;
    int lock_fd; /* The first file, once there is another. Until then -1. */
    pthread_t thread;
    atomic_bool failed; /* Set once `error` is filled. */
    struct tracefmt_error error;

    pthread_mutex_t lock; /* Guards this group. A queued job belongs to the thread. */
    pthread_cond_t changed;
    struct job queue[QUEUE_LENGTH];
    uint64_t submitted, finished;
    size_t queued_bytes;
    bool ending;

    ZSTD_CCtx *compressor; /* This group belongs to the thread while any job is queued. */
    struct tf_buffer frame;
    _Atomic uint64_t file_size;
    uint64_t events_written;
    struct tf_landmarks landmarks;
};

static void finish_label(const struct tf_sink *sink, struct tf_frame_label *label) {
    memcpy(label->magic, TF_FRAME_MAGIC, sizeof label->magic);
    label->label_checksum = XXH3_64bits_withSeed(
        label, offsetof(struct tf_frame_label, label_checksum), sink->folder->identity);
}

static int write_at(struct tf_sink *sink, const void *bytes, size_t size, uint64_t offset) {
    if (tf_write_at(sink->fd, bytes, size, sink->file_size + offset) < 0)
        return tf_fail_errno(&sink->error, "cannot write %s/%s", sink->folder->path, sink->name);
    return 0;
}

static int fail_to_compress(struct tf_sink *sink, size_t code) {
    return tf_fail(&sink->error, EIO, "cannot compress events: %s", ZSTD_getErrorName(code));
}

/* Tiny events are mostly noise, in which a search for short matches costs more than it saves. */
static void tune(struct tf_sink *sink, const struct job *job) {
    enum { TINY_EVENT = 12, LONG_MATCH = 7, STRIDE = 16, ALWAYS = 1 };
    ZSTD_CCtx_reset(sink->compressor, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(sink->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    if (job->cuts || job->records.size > TINY_EVENT * job->event_count ||
        ZSTD_isError(
            ZSTD_CCtx_setParameter(sink->compressor, ZSTD_c_literalCompressionMode, ALWAYS)))
        return;
    ZSTD_CCtx_setParameter(sink->compressor, ZSTD_c_minMatch, LONG_MATCH);
    ZSTD_CCtx_setParameter(sink->compressor, ZSTD_c_targetLength, STRIDE);
}

static int write_frame(struct tf_sink *sink, const struct job *job) {
    struct tf_frame_label label = {
        .first_event = sink->events_written + 1,
        .event_count = job->event_count,
        .plain_size = (uint32_t)job->records.size,
    };
    size_t room = ZSTD_compressBound(job->records.size);
    if (!tf_buffer_reserve(&sink->frame, sizeof label + room))
        return tf_fail_memory(&sink->error);
    uint8_t *stored = sink->frame.bytes + sizeof label;
    tune(sink, job);
    size_t size =
        ZSTD_compress2(sink->compressor, stored, room, job->records.bytes, job->records.size);
    if (ZSTD_isError(size))
        return fail_to_compress(sink, size);

    label.stored_size = (uint32_t)size;
    label.stored_checksum = XXH3_64bits(stored, size);
    finish_label(sink, &label);
    tf_put_bytes(sink->frame.bytes, &label, sizeof label);
    if (write_at(sink, sink->frame.bytes, sizeof label + size, 0) < 0)
        return -sink->error.code;
    sink->file_size += sizeof label + size;
    sink->events_written += job->event_count;
    return 0;
}

/* A frame that is written as it is compressed. */
struct outflow {
    struct tf_sink *sink;
    XXH3_state_t *hash;
    uint64_t size; /* Stored so far. */
};

static int pour(struct outflow *flow, const void *bytes, size_t size, ZSTD_EndDirective end) {
    struct tf_sink *sink = flow->sink;
    ZSTD_inBuffer in = {bytes, size, 0};
    size_t pending;
    do {
        ZSTD_outBuffer out = {sink->frame.bytes, PIECE_SIZE, 0};
        pending = ZSTD_compressStream2(sink->compressor, &out, &in, end);
        if (ZSTD_isError(pending))
            return fail_to_compress(sink, pending);
        if (write_at(sink, out.dst, out.pos, sizeof(struct tf_frame_label) + flow->size) < 0)
            return -sink->error.code;
        XXH3_64bits_update(flow->hash, out.dst, out.pos);
        flow->size += out.pos;
    } while (in.pos < in.size || (end == ZSTD_e_end && pending > 0));
    return 0;
}

static int pour_cut(struct outflow *flow, const struct tf_cut *cut, int staged) {
    uint8_t *piece = flow->sink->frame.bytes + PIECE_SIZE;
    int status = 0;
    for (uint64_t done = 0; status == 0 && done < cut->size; done += PIECE_SIZE) {
        size_t size = MIN(PIECE_SIZE, cut->size - done);
        ssize_t count = tf_read_at(staged, piece, size, cut->position + done);
        if (count < 0)
            return tf_fail_errno(&flow->sink->error, "cannot read back a large event's data");
        memset(piece + count, 0, size - count); /* Zeros are not staged. */
        status = pour(flow, piece, size, ZSTD_e_continue);
    }
    return status;
}

/* Until the frame is whole its label claims more than it can take, so that it reads as torn. */
static int pour_frame(struct outflow *flow, const struct job *job) {
    struct tf_sink *sink = flow->sink;
    const struct tf_buffer *records = &job->records, *cuts = job->cuts;
    const struct tf_cut *list = (const void *)cuts->bytes;
    size_t count = cuts->size / sizeof *list, plain_size = records->size, done = 0;
    for (size_t i = 0; i < count; i++)
        plain_size += list[i].size;
    struct tf_frame_label label = {
        .first_event = sink->events_written + 1,
        .event_count = job->event_count,
        .plain_size = (uint32_t)plain_size,
        .stored_size = (uint32_t)TF_STORED_MAX(plain_size),
    };
    finish_label(sink, &label);
    XXH3_64bits_reset(flow->hash);
    tune(sink, job);
    ZSTD_CCtx_setPledgedSrcSize(sink->compressor, plain_size);
    int status = write_at(sink, &label, sizeof label, 0);
    for (size_t i = 0; status == 0 && i < count; done = list[i++].at)
        if ((status = pour(flow, records->bytes + done, list[i].at - done, ZSTD_e_continue)) == 0)
            status = pour_cut(flow, &list[i], job->staged);
    if (status == 0)
        status = pour(flow, records->bytes + done, records->size - done, ZSTD_e_end);
    label.stored_size = (uint32_t)flow->size;
    label.stored_checksum = XXH3_64bits_digest(flow->hash);
    finish_label(sink, &label);
    if (status < 0 || (status = write_at(sink, &label, sizeof label, 0)) < 0)
        return status;
    sink->file_size += sizeof label + flow->size;
    sink->events_written += job->event_count;
    return 0;
}

static int write_spliced_frame(struct tf_sink *sink, const struct job *job) {
    struct outflow flow = {.sink = sink, .hash = XXH3_createState()};
    int status = flow.hash && tf_buffer_reserve(&sink->frame, 2 * PIECE_SIZE)
                     ? pour_frame(&flow, job)
                     : tf_fail_memory(&sink->error);
    XXH3_freeState(flow.hash);
    return status;
}

static void *run(void *argument) {
    struct tf_sink *sink = argument;
    pthread_mutex_lock(&sink->lock);
    while (!sink->ending) {
        if (sink->finished == sink->submitted) {
            pthread_cond_wait(&sink->changed, &sink->lock);
            continue;
        }
        struct job *job = &sink->queue[sink->finished % QUEUE_LENGTH];
        size_t size = job->records.size;
        pthread_mutex_unlock(&sink->lock);
        tf_landmarks_add(&sink->landmarks,
                         (struct tf_frame_place){sink->events_written, sink->file_size});
        if (!sink->failed && (job->cuts ? write_spliced_frame : write_frame)(sink, job) < 0)
            sink->failed = true;
        tf_buffer_clear(&job->records);
        tf_buffer_clear(&sink->frame);
        pthread_mutex_lock(&sink->lock);
        sink->queued_bytes -= size;
        sink->finished++;
        pthread_cond_broadcast(&sink->changed);
    }
    pthread_mutex_unlock(&sink->lock);
    return NULL;
}

static int start_thread(struct tf_sink *sink, struct tracefmt_error *error) {
    int code = tf_thread_start(&sink->thread, run, sink);
    errno = code;
    return code ? tf_fail_errno(error, "cannot start the thread that writes the trace") : 0;
}

static void release(struct tf_sink *sink) {
    if (sink->fd >= 0)
        close(sink->fd);
    if (sink->lock_fd >= 0)
        close(sink->lock_fd);
    for (size_t i = 0; i < QUEUE_LENGTH; i++)
        tf_buffer_free(&sink->queue[i].records);
    tf_buffer_free(&sink->frame);
    ZSTD_freeCCtx(sink->compressor);
    free(sink);
}

int tf_sink_switch(struct tf_sink *sink, const struct tf_folder *folder, const char *name,
                   struct tracefmt_error *error) {
    int fd = (int)TEMP_FAILURE_RETRY(
        openat(folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd < 0)
        return tf_fail_errno(error, "cannot create %s/%s", folder->path, name);
    if (sink->lock_fd < 0)
        sink->lock_fd = sink->fd;
    else
        close(sink->fd);
    sink->fd = fd;
    sink->folder = folder;
    sink->file_size = 0;
    snprintf(sink->name, sizeof sink->name, "%s", name);
    return 0;
}

uint64_t tf_sink_size(const struct tf_sink *sink) {
    return sink->file_size;
}

int tf_sink_start(const struct tf_folder *folder, const char *name, struct tf_sink **new_sink,
                  struct tracefmt_error *error) {
    struct tf_sink *sink = malloc(sizeof *sink);
    if (!sink)
        return tf_fail_memory(error);
    *sink = (struct tf_sink){
        .fd = -1,
        .lock_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .compressor = ZSTD_createCCtx(),
    };
    int status = tf_sink_switch(sink, folder, name, error);
    if (status == 0)
        status = sink->compressor ? start_thread(sink, error) : tf_fail_memory(error);
    if (status < 0) {
        if (sink->fd >= 0)
            unlinkat(folder->fd, name, 0);
        release(sink);
        return status;
    }
    if (strcmp(name, TF_EVENTS_FILE) == 0)
        flock(sink->fd, LOCK_EX | LOCK_NB); /* Only a guard against removal, so it may fail. */
    *new_sink = sink;
    return 0;
}

int tf_sink_check(struct tf_sink *sink, struct tracefmt_error *error) {
    if (!sink->failed)
        return 0;
    *error = sink->error;
    return -error->code;
}

void tf_sink_submit(struct tf_sink *sink, struct tf_buffer *records, uint64_t event_count,
                    const struct tf_buffer *cuts, int staged) {
    pthread_mutex_lock(&sink->lock);
    struct job *job = &sink->queue[sink->submitted++ % QUEUE_LENGTH];
    struct tf_buffer spare = job->records;
    *job = (struct job){*records, event_count, cuts->size ? cuts : NULL, staged};
    *records = spare;
    sink->queued_bytes += job->records.size;
    pthread_cond_broadcast(&sink->changed);
    while (sink->submitted - sink->finished == QUEUE_LENGTH || sink->queued_bytes > QUEUE_BYTES_MAX)
        pthread_cond_wait(&sink->changed, &sink->lock);
    pthread_mutex_unlock(&sink->lock);
}

int tf_sink_drain(struct tf_sink *sink, uint64_t *size, struct tracefmt_error *error) {
    pthread_mutex_lock(&sink->lock);
    while (sink->finished != sink->submitted)
        pthread_cond_wait(&sink->changed, &sink->lock);
    pthread_mutex_unlock(&sink->lock);
    *size = sink->file_size;
    return tf_sink_check(sink, error);
}

const struct tf_landmarks *tf_sink_landmarks(const struct tf_sink *sink) {
    return &sink->landmarks;
}

void tf_sink_end(struct tf_sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->ending = true;
    pthread_cond_broadcast(&sink->changed);
    pthread_mutex_unlock(&sink->lock);
    pthread_join(sink->thread, NULL);
    release(sink);
}
