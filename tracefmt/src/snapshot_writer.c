/* Writes snapshots, and counts how many of them name each chunk. */
#include "snapshot_writer.h"

#include "fail.h"
#include "record.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

enum { USUAL_LEVEL = 1, HURRIED_LEVEL = -4, DISK_BLOCK_BYTES = 4096 };
#define STORED_ROOM ZSTD_COMPRESSBOUND(TRACEFMT_CHUNK_BYTES)

struct chunk {
    struct tracefmt_content hash; /* First, since it is the key. */
    uint64_t checksum, bytes;
    uint64_t references, uses; /* The second leaves out those of retired snapshots. */
};

struct written {
    struct tf_snapshot_name name;
    uint64_t bytes;          /* Of its manifest. */
    struct tf_buffer chunks; /* A pointer for each reference that it holds. */
    uint64_t event, segment;
    bool is_retired;
    struct written *next;
};

struct tracefmt_snapshot_writer {
    struct tf_folder trace, folder;
    uint32_t number; /* Unless it is the main one. It seeds the names of its chunks. */
    ZSTD_CCtx *compressor;
    _Atomic uint64_t bytes;

    pthread_mutex_t lock; /* Guards this group, and what it leads to. */
    void *chunks;         /* A tsearch tree. */
    struct written *committed;

    struct written *current; /* This group is the snapshot under way. */
    struct tf_buffer body, records, rows;
    uint64_t added_bytes;
    uint8_t stored[STORED_ROOM];
};

static int prepare(struct tracefmt_snapshot_writer *writer, const char *path, const char *name,
                   struct tracefmt_error *error) {
    struct tf_folder *trace = &writer->trace;
    int status = tf_trace_open(trace, path, error);
    if (status == 0)
        status = tf_learn_identity(trace, error);
    if (status == 0 && !writer->number)
        status = tf_snapshots_remove(trace, name, error);
    if (status < 0)
        return status;
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        return tf_fail_memory(error);
    if (mkdirat(trace->fd, name, 0777) < 0 && errno != EEXIST)
        return tf_fail_errno(error, "cannot make a folder for snapshots in %s", path);
    status = tf_subfolder_open(trace, name, &writer->folder, error);
    if (status == 0)
        return tf_fail(error, EEXIST, "%s is not the trace's own; move it out of the way",
                       writer->folder.path);
    if (writer->number)
        snprintf(writer->folder.partial, sizeof writer->folder.partial, TF_PARTIAL_FILE "-%u",
                 writer->number);
    return status < 0 ? status : 0;
}

static int open_writer(const char *path, const char *name, uint32_t number,
                       struct tracefmt_snapshot_writer **new_writer, struct tracefmt_error *error) {
    struct tracefmt_snapshot_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return tf_fail_memory(error);
    writer->folder.fd = -1;
    writer->number = number;
    pthread_mutex_init(&writer->lock, NULL);
    int status = prepare(writer, path, name, error);
    if (status < 0)
        tracefmt_snapshot_writer_close(writer);
    else
        *new_writer = writer;
    return status;
}

int tracefmt_snapshot_writer_open(const char *path, struct tracefmt_snapshot_writer **writer,
                                  struct tracefmt_error *error) {
    return open_writer(path, TF_SNAPSHOTS_FOLDER, 0, writer, error);
}

int tracefmt_snapshot_writer_join(const char *path, uint32_t number,
                                  struct tracefmt_snapshot_writer **writer,
                                  struct tracefmt_error *error) {
    return open_writer(path, TF_SNAPSHOTS_FOLDER, number, writer, error);
}

int tracefmt_ring_open_snapshots(const char *path, struct tracefmt_snapshot_writer **snapshots,
                                 struct tracefmt_error *error) {
    return open_writer(path, TF_RING_FOLDER, 0, snapshots, error);
}

static int compare_hashes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct tracefmt_content));
}

static void retire(struct tracefmt_snapshot_writer *writer, struct written *written) {
    if (written->is_retired)
        return;
    written->is_retired = true;
    writer->bytes -= written->bytes;
    struct chunk **chunks = (void *)written->chunks.bytes;
    for (size_t i = 0; i < written->chunks.size / sizeof(void *); i++)
        writer->bytes -= --chunks[i]->uses ? 0 : chunks[i]->bytes;
}

static void release_chunk(struct tracefmt_snapshot_writer *writer, struct chunk *chunk) {
    if (--chunk->references > 0)
        return;
    unlinkat(writer->folder.fd, tf_chunk_name(chunk->hash).text, 0);
    tdelete(chunk, &writer->chunks, compare_hashes);
    free(chunk);
}

static void free_written(struct written *written) {
    tf_buffer_free(&written->chunks);
    free(written);
}

static void release(struct tracefmt_snapshot_writer *writer, struct written *written) {
    retire(writer, written);
    void **chunks = (void *)written->chunks.bytes;
    for (size_t i = 0; i < written->chunks.size / sizeof *chunks; i++)
        release_chunk(writer, chunks[i]);
    free_written(written);
}

void tracefmt_snapshot_abandon(struct tracefmt_snapshot_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    if (writer->current)
        release(writer, writer->current);
    pthread_mutex_unlock(&writer->lock);
    writer->current = NULL;
    tf_buffer_free(&writer->body);
    tf_buffer_free(&writer->records);
    tf_buffer_free(&writer->rows);
}

void tracefmt_snapshot_writer_close(struct tracefmt_snapshot_writer *writer) {
    if (!writer)
        return;
    tracefmt_snapshot_abandon(writer);
    if (writer->folder.fd >= 0 && !writer->committed && !writer->number && !writer->folder.is_ring)
        unlinkat(writer->trace.fd, TF_SNAPSHOTS_FOLDER, AT_REMOVEDIR);
    for (struct written *written; (written = writer->committed); free_written(written))
        writer->committed = written->next;
    tdestroy(writer->chunks, free);
    ZSTD_freeCCtx(writer->compressor);
    tf_folder_close(&writer->folder);
    tf_folder_close(&writer->trace);
    free(writer);
}

/* The link that leads to the snapshot with this name, or else the last. */
static struct written **find(struct tracefmt_snapshot_writer *writer,
                             struct tf_snapshot_name name) {
    struct written **link = &writer->committed;
    while (*link && strcmp((*link)->name.text, name.text) != 0)
        link = &(*link)->next;
    return link;
}

bool tracefmt_snapshot_exists(struct tracefmt_snapshot_writer *writer, uint64_t event,
                              uint32_t thread) {
    pthread_mutex_lock(&writer->lock);
    bool exists = *find(writer, tf_manifest_name(event, thread));
    pthread_mutex_unlock(&writer->lock);
    return exists;
}

int tracefmt_snapshot_begin(struct tracefmt_snapshot_writer *writer,
                            const struct tracefmt_snapshot_label *label,
                            struct tracefmt_error *error) {
    struct tf_snapshot_name name = tf_manifest_name(label->event, label->thread);
    writer->added_bytes = 0;
    if (tracefmt_snapshot_exists(writer, label->event, label->thread))
        return tf_fail(error, EEXIST, "%s/%s exists already", writer->folder.path, name.text);
    writer->current = calloc(1, sizeof *writer->current);
    if (!writer->current || !tf_label_encode(&writer->body, label, writer->folder.is_ring))
        return tf_fail_memory(error);
    writer->current->name = name;
    writer->current->event = label->event;
    return 0;
}

int tracefmt_snapshot_add_event(struct tracefmt_snapshot_writer *writer,
                                const struct tracefmt_event *event, struct tracefmt_error *error) {
    uint64_t last_wall_ns = 0;
    return tf_record_encode(&writer->records, NULL, &last_wall_ns, event, &(struct tf_extras){0},
                            error);
}

static int store(struct tracefmt_snapshot_writer *writer, struct chunk *chunk, const void *bytes,
                 size_t plain_size, int level, struct tracefmt_error *error) {
    size_t size = ZSTD_compressCCtx(writer->compressor, writer->stored, sizeof writer->stored,
                                    bytes, plain_size, level);
    if (ZSTD_isError(size))
        return tf_fail(error, EIO, "cannot compress memory: %s", ZSTD_getErrorName(size));
    int status = tf_folder_write_file(&writer->folder, tf_chunk_name(chunk->hash).text,
                                      writer->stored, size, error);
    if (status < 0)
        return status;
    chunk->checksum = XXH3_64bits_withSeed(writer->stored, size, writer->folder.identity);
    chunk->bytes = roundup(size, DISK_BLOCK_BYTES);
    writer->bytes += chunk->bytes;
    writer->added_bytes += chunk->bytes;
    return 0;
}

/* Returns NULL if memory ran out. */
static struct chunk *hold_chunk(struct tracefmt_snapshot_writer *writer,
                                struct tracefmt_content hash) {
    void *chunk = calloc(1, sizeof(struct chunk));
    if (!chunk || !tf_buffer_reserve(&writer->current->chunks, sizeof chunk)) {
        free(chunk);
        return NULL;
    }
    struct chunk **node =
        tsearch(memcpy(chunk, &hash, sizeof hash), &writer->chunks, compare_hashes);
    if (!node || *node != chunk)
        free(chunk);
    if (!node)
        return NULL;
    (*node)->references++;
    writer->bytes += (*node)->uses++ ? 0 : (*node)->bytes;
    tf_buffer_add(&writer->current->chunks, node, sizeof chunk);
    return *node;
}

int tracefmt_snapshot_add_pages(struct tracefmt_snapshot_writer *writer,
                                const struct tracefmt_pages *pages, const void *bytes, bool hurries,
                                struct tracefmt_error *error) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, pages->size, writer->number);
    pthread_mutex_lock(&writer->lock);
    struct chunk *chunk = hold_chunk(writer, (struct tracefmt_content){hash.low64, hash.high64});
    pthread_mutex_unlock(&writer->lock);
    if (!chunk)
        return tf_fail_memory(error);
    int level = hurries ? HURRIED_LEVEL : USUAL_LEVEL;
    int status = chunk->bytes ? 0 : store(writer, chunk, bytes, pages->size, level, error);
    if (status < 0)
        return status;
    struct tf_chunk_row row = {chunk->hash,  chunk->checksum,     pages->object,
                               pages->start, .task = pages->task, .size = pages->size};
    memcpy(row.mask, pages->mask, sizeof row.mask);
    return tf_buffer_add(&writer->rows, &row, sizeof row) ? 0 : tf_fail_memory(error);
}

int tracefmt_snapshot_commit(struct tracefmt_snapshot_writer *writer,
                             struct tracefmt_error *error) {
    struct written *written = writer->current;
    int status = tf_manifest_write(&writer->folder, written->name.text, &writer->body,
                                   &writer->records, &writer->rows, error);
    if (status < 0)
        return status;
    written->bytes = roundup(writer->body.size, DISK_BLOCK_BYTES);
    writer->bytes += written->bytes;
    pthread_mutex_lock(&writer->lock);
    written->next = writer->committed;
    writer->committed = written;
    pthread_mutex_unlock(&writer->lock);
    writer->current = NULL;
    tracefmt_snapshot_abandon(writer);
    return 0;
}

static void remove_at(struct tracefmt_snapshot_writer *writer, struct written **link) {
    struct written *written = *link;
    *link = written->next;
    unlinkat(writer->folder.fd, written->name.text, 0);
    release(writer, written);
}

void tracefmt_snapshot_remove(struct tracefmt_snapshot_writer *writer, uint64_t event,
                              uint32_t thread) {
    pthread_mutex_lock(&writer->lock);
    struct written **link = find(writer, tf_manifest_name(event, thread));
    if (*link && !(*link)->is_retired)
        remove_at(writer, link);
    pthread_mutex_unlock(&writer->lock);
}

int tf_snapshots_claim(struct tracefmt_snapshot_writer *writer, uint64_t event, uint32_t thread,
                       uint64_t segment, struct tf_manifest *manifest,
                       struct tracefmt_error *error) {
    struct tf_snapshot_name name = tf_manifest_name(event, thread);
    pthread_mutex_lock(&writer->lock);
    struct written *written = *find(writer, name);
    if (written)
        written->segment = segment;
    pthread_mutex_unlock(&writer->lock);
    return tf_manifest_read(&writer->folder, name.text, manifest, error);
}

void tf_snapshots_retire(struct tracefmt_snapshot_writer *writer, uint64_t segment,
                         uint64_t last_event) {
    pthread_mutex_lock(&writer->lock);
    for (struct written *written = writer->committed; written; written = written->next) {
        if (!written->segment && written->event <= last_event)
            written->segment = segment;
        if (written->segment == segment)
            retire(writer, written);
    }
    pthread_mutex_unlock(&writer->lock);
}

void tf_snapshots_remove_retired(struct tracefmt_snapshot_writer *writer, uint64_t segment) {
    pthread_mutex_lock(&writer->lock);
    for (struct written **link = &writer->committed; *link;)
        if ((*link)->segment == segment)
            remove_at(writer, link);
        else
            link = &(*link)->next;
    pthread_mutex_unlock(&writer->lock);
}

uint64_t tracefmt_snapshot_added_bytes(const struct tracefmt_snapshot_writer *writer) {
    return writer->added_bytes;
}

uint64_t tracefmt_snapshot_writer_bytes(const struct tracefmt_snapshot_writer *writer) {
    return writer->bytes;
}
