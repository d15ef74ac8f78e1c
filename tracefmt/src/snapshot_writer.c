/* Writes snapshots, and counts how many of them name each chunk. */
#include "fail.h"
#include "manifest.h"
#include "record.h"
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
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
    uint64_t checksum, bytes, references;
};

struct written {
    struct tf_snapshot_name name;
    uint64_t bytes;          /* Of its manifest. */
    struct tf_buffer chunks; /* A pointer for each reference that it holds. */
    struct written *next;
};

struct tracefmt_snapshot_writer {
    struct tf_folder trace, folder;
    void *chunks; /* A tsearch tree. */
    struct written *committed;
    uint64_t bytes;
    uint32_t number; /* Unless it is the main one. It seeds the names of its chunks. */
    ZSTD_CCtx *compressor;

    struct written *current; /* This group is the snapshot under way. */
    struct tf_buffer body, records, rows;
    uint8_t stored[STORED_ROOM];
};

static int prepare(struct tracefmt_snapshot_writer *writer, const char *path,
                   struct tracefmt_error *error) {
    struct tf_folder *trace = &writer->trace;
    int status = tf_trace_open(trace, path, error);
    if (status == 0)
        status = tf_learn_identity(trace, error);
    if (status == 0 && !writer->number)
        status = tf_snapshots_remove(trace, error);
    if (status < 0)
        return status;
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        return tf_fail_memory(error);
    if (mkdirat(trace->fd, TF_SNAPSHOTS_FOLDER, 0777) < 0 && errno != EEXIST)
        return tf_fail_errno(error, "cannot make a folder for snapshots in %s", path);
    status = tf_snapshots_open(trace, &writer->folder, error);
    if (status == 0)
        return tf_fail(error, EEXIST, "%s is not the trace's own; move it out of the way",
                       writer->folder.path);
    if (writer->number)
        snprintf(writer->folder.partial, sizeof writer->folder.partial, TF_PARTIAL_FILE "-%u",
                 writer->number);
    return status < 0 ? status : 0;
}

int tracefmt_snapshot_writer_open(const char *path, struct tracefmt_snapshot_writer **new_writer,
                                  struct tracefmt_error *error) {
    return tracefmt_snapshot_writer_join(path, 0, new_writer, error);
}

int tracefmt_snapshot_writer_join(const char *path, uint32_t number,
                                  struct tracefmt_snapshot_writer **new_writer,
                                  struct tracefmt_error *error) {
    struct tracefmt_snapshot_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return tf_fail_memory(error);
    writer->folder.fd = -1;
    writer->number = number;
    int status = prepare(writer, path, error);
    if (status < 0)
        tracefmt_snapshot_writer_close(writer);
    else
        *new_writer = writer;
    return status;
}

static int compare_hashes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct tracefmt_content));
}

static void remove_file(struct tracefmt_snapshot_writer *writer, struct tf_snapshot_name name,
                        uint64_t bytes) {
    unlinkat(writer->folder.fd, name.text, 0);
    writer->bytes -= bytes;
}

static void release_chunk(struct tracefmt_snapshot_writer *writer, struct chunk *chunk) {
    if (--chunk->references > 0)
        return;
    remove_file(writer, tf_chunk_name(chunk->hash), chunk->bytes);
    tdelete(chunk, &writer->chunks, compare_hashes);
    free(chunk);
}

static void free_written(struct written *written) {
    tf_buffer_free(&written->chunks);
    free(written);
}

static void release(struct tracefmt_snapshot_writer *writer, struct written *written) {
    void **chunks = (void *)written->chunks.bytes;
    for (size_t i = 0; i < written->chunks.size / sizeof *chunks; i++)
        release_chunk(writer, chunks[i]);
    free_written(written);
}

void tracefmt_snapshot_abandon(struct tracefmt_snapshot_writer *writer) {
    if (writer->current)
        release(writer, writer->current);
    writer->current = NULL;
    tf_buffer_free(&writer->body);
    tf_buffer_free(&writer->records);
    tf_buffer_free(&writer->rows);
}

void tracefmt_snapshot_writer_close(struct tracefmt_snapshot_writer *writer) {
    if (!writer)
        return;
    tracefmt_snapshot_abandon(writer);
    if (writer->folder.fd >= 0 && !writer->committed && !writer->number)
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

int tracefmt_snapshot_begin(struct tracefmt_snapshot_writer *writer,
                            const struct tracefmt_snapshot_label *label,
                            struct tracefmt_error *error) {
    struct tf_snapshot_name name = tf_manifest_name(label->event, label->thread);
    if (*find(writer, name))
        return tf_fail(error, EEXIST, "%s/%s exists already", writer->folder.path, name.text);
    writer->current = calloc(1, sizeof *writer->current);
    if (!writer->current || !tf_label_encode(&writer->body, label))
        return tf_fail_memory(error);
    writer->current->name = name;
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
    tf_buffer_add(&writer->current->chunks, node, sizeof chunk);
    return *node;
}

int tracefmt_snapshot_add_pages(struct tracefmt_snapshot_writer *writer,
                                const struct tracefmt_pages *pages, const void *bytes, bool hurries,
                                struct tracefmt_error *error) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, pages->size, writer->number);
    struct chunk *chunk = hold_chunk(writer, (struct tracefmt_content){hash.low64, hash.high64});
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
    written->next = writer->committed;
    writer->committed = written;
    writer->current = NULL;
    tracefmt_snapshot_abandon(writer);
    return 0;
}

void tracefmt_snapshot_remove(struct tracefmt_snapshot_writer *writer, uint64_t event,
                              uint32_t thread) {
    struct written **link = find(writer, tf_manifest_name(event, thread)), *written = *link;
    if (!written)
        return;
    *link = written->next;
    remove_file(writer, written->name, written->bytes);
    release(writer, written);
}

uint64_t tracefmt_snapshot_writer_bytes(const struct tracefmt_snapshot_writer *writer) {
    return writer->bytes;
}
