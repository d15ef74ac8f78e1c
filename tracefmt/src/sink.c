#include "sink.h"

#include "fail.h"
#include "frame.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

enum { QUEUE_LENGTH = 4, COMPRESSION_LEVEL = 1 };
#define QUEUE_BYTES_MAX ((size_t)32 << 20)

struct job {
    struct tf_buffer records;
    uint64_t event_count;
};

struct tf_sink {
    const struct tf_folder *folder;
    int fd;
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
    uint64_t file_size, events_written;
};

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
    size_t size = ZSTD_compressCCtx(sink->compressor, stored, room, job->records.bytes,
                                    job->records.size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        return tf_fail(&sink->error, EIO, "cannot compress events: %s", ZSTD_getErrorName(size));

    memcpy(label.magic, TF_FRAME_MAGIC, sizeof label.magic);
    label.stored_size = (uint32_t)size;
    label.stored_checksum = XXH3_64bits(stored, size);
    label.label_checksum = XXH3_64bits_withSeed(
        &label, offsetof(struct tf_frame_label, label_checksum), sink->folder->identity);
    tf_put_bytes(sink->frame.bytes, &label, sizeof label);
    if (tf_write_at(sink->fd, sink->frame.bytes, sizeof label + size, sink->file_size) < 0)
        return tf_fail_errno(&sink->error, "cannot write %s/" TF_EVENTS_FILE, sink->folder->path);
    sink->file_size += sizeof label + size;
    sink->events_written += job->event_count;
    return 0;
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
        if (!sink->failed && write_frame(sink, job) < 0)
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

/* The thread takes no signal: the supervisor's are for its main thread, and SIGXFSZ would kill. */
static int start_thread(struct tf_sink *sink, struct tracefmt_error *error) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(&sink->thread, NULL, run, sink);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = code;
    return code ? tf_fail_errno(error, "cannot start the thread that writes the trace") : 0;
}

static void release(struct tf_sink *sink) {
    if (sink->fd >= 0)
        close(sink->fd);
    for (size_t i = 0; i < QUEUE_LENGTH; i++)
        tf_buffer_free(&sink->queue[i].records);
    tf_buffer_free(&sink->frame);
    ZSTD_freeCCtx(sink->compressor);
    free(sink);
}

int tf_sink_start(const struct tf_folder *folder, struct tf_sink **new_sink,
                  struct tracefmt_error *error) {
    struct tf_sink *sink = malloc(sizeof *sink);
    if (!sink)
        return tf_fail_memory(error);
    *sink = (struct tf_sink){
        .folder = folder,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .compressor = ZSTD_createCCtx(),
    };
    sink->fd = (int)TEMP_FAILURE_RETRY(
        openat(folder->fd, TF_EVENTS_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    int status;
    if (sink->fd < 0)
        status = tf_fail_errno(error, "cannot create %s/" TF_EVENTS_FILE, folder->path);
    else
        status = sink->compressor ? start_thread(sink, error) : tf_fail_memory(error);
    if (status < 0) {
        if (sink->fd >= 0)
            unlinkat(folder->fd, TF_EVENTS_FILE, 0);
        release(sink);
        return status;
    }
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

void tf_sink_submit(struct tf_sink *sink, struct tf_buffer *records, uint64_t event_count) {
    pthread_mutex_lock(&sink->lock);
    struct job *job = &sink->queue[sink->submitted++ % QUEUE_LENGTH];
    struct tf_buffer spare = job->records;
    *job = (struct job){*records, event_count};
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

void tf_sink_end(struct tf_sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->ending = true;
    pthread_cond_broadcast(&sink->changed);
    pthread_mutex_unlock(&sink->lock);
    pthread_join(sink->thread, NULL);
    release(sink);
}
