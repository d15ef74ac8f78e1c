#include "manifest.h"

#include "fail.h"
#include "header.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MANIFEST_PREFIX "at-"
#define CHUNK_PREFIX "pages-"

_Static_assert(sizeof(struct tf_chunk_row) == 64, "a row is stored as in memory");

struct tf_snapshot_name tf_manifest_name(uint64_t event, uint32_t thread) {
    struct tf_snapshot_name name;
    snprintf(name.text, sizeof name.text, MANIFEST_PREFIX "%" PRIu64 "-%" PRIu32, event, thread);
    return name;
}

struct tf_snapshot_name tf_chunk_name(struct tracefmt_content hash) {
    struct tf_snapshot_name name;
    snprintf(name.text, sizeof name.text, CHUNK_PREFIX "%016" PRIx64 "%016" PRIx64, hash.high,
             hash.low);
    return name;
}

bool tf_is_spelled(const char *name, const char *prefix, const char *letters) {
    size_t length = strlen(prefix);
    return strncmp(name, prefix, length) == 0 && !name[length + strspn(name + length, letters)];
}

bool tf_is_manifest_name(const char *name) {
    return tf_is_spelled(name, MANIFEST_PREFIX, "0123456789-");
}

static bool is_chunk_name(const char *name) {
    return tf_is_spelled(name, CHUNK_PREFIX, "0123456789abcdef");
}

bool tf_names_snapshots(const char *name) {
    return tf_is_manifest_name(name) || is_chunk_name(name) ||
           strcmp(name, TF_SNAPSHOTS_FOLDER) == 0;
}

int tf_subfolder_open(const struct tf_folder *trace, const char *name, struct tf_folder *folder,
                      struct tracefmt_error *error) {
    *folder = (struct tf_folder){
        .fd = -1, .identity = trace->identity, .is_ring = strcmp(name, TF_RING_FOLDER) == 0};
    char *path;
    if (asprintf(&path, "%s/%s", trace->path, name) < 0)
        return tf_fail_memory(error);
    folder->path = path;
    folder->fd = (int)TEMP_FAILURE_RETRY(
        openat(trace->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, 0));
    if (folder->fd >= 0 || errno == ENOENT || errno == ENOTDIR)
        return folder->fd >= 0;
    return tf_fail_errno(error, "cannot open the folder %s", path);
}

int tf_learn_identity(struct tf_folder *trace, struct tracefmt_error *error) {
    struct tf_header header = {0};
    int status = tf_header_read(trace, &header, error);
    tf_header_free(&header);
    return status;
}

static int remove_manifest(const char *name, void *folder, struct tracefmt_error *error) {
    return tf_is_manifest_name(name) ? tf_folder_remove_file(folder, name, error) : 0;
}

static int remove_chunk(const char *name, void *folder, struct tracefmt_error *error) {
    return is_chunk_name(name) || strncmp(name, TF_PARTIAL_FILE, strlen(TF_PARTIAL_FILE)) == 0
               ? tf_folder_remove_file(folder, name, error)
               : 0;
}

int tf_snapshots_remove(const struct tf_folder *trace, const char *name,
                        struct tracefmt_error *error) {
    struct tf_folder folder;
    int status = tf_subfolder_open(trace, name, &folder, error);
    /* Manifests go first, so a removal that is cut short leaves no damage. */
    if (status > 0 && (status = tf_folder_each(&folder, remove_manifest, &folder, error)) == 0 &&
        (status = tf_folder_each(&folder, remove_chunk, &folder, error)) == 0)
        unlinkat(trace->fd, name, AT_REMOVEDIR);
    tf_folder_close(&folder);
    return status;
}

bool tf_label_encode(struct tf_buffer *body, const struct tracefmt_snapshot_label *label,
                     bool is_ring) {
    if (!tf_buffer_reserve(body,
                           (4 + 4 * label->thread_count + label->object_count) * TF_VARINT_MAX))
        return false;
    uint8_t *out = tf_put_varint(body->bytes + body->size, label->event);
    out = tf_put_varint(out, label->thread);
    out = tf_put_varint(out, label->thread_count);
    for (size_t i = 0; i < label->thread_count; i++) {
        out = tf_put_varint(out, label->threads[i].id);
        out = tf_put_varint(out, label->threads[i].process);
        out = tf_put_varint(out, label->threads[i].ticks);
        if (is_ring)
            out = tf_put_varint(out, label->threads[i].serial);
    }
    out = tf_put_varint(out, label->object_count);
    for (size_t i = 0; i < label->object_count; i++)
        out = tf_put_varint(out, label->objects[i]);
    body->size = (size_t)(out - body->bytes);
    return true;
}

/* Returns false if memory ran out. */
static bool decode_label(struct tf_cursor *body, struct tracefmt_snapshot_label *label,
                         bool is_ring) {
    label->event = tf_take_varint(body);
    label->thread = (uint32_t)tf_take_at_most(body, UINT32_MAX);
    label->thread_count = tf_take_at_most(body, tf_cursor_left(body) / 3);
    struct tracefmt_snapshot_thread *threads = calloc(label->thread_count + 1, sizeof *threads);
    label->threads = threads;
    for (size_t i = 0; threads && i < label->thread_count; i++) {
        threads[i].id = (uint32_t)tf_take_at_most(body, UINT32_MAX);
        threads[i].process = (uint32_t)tf_take_at_most(body, UINT32_MAX);
        threads[i].ticks = tf_take_varint(body);
        threads[i].serial = is_ring ? tf_take_varint(body) : 0;
    }
    label->object_count = tf_take_at_most(body, tf_cursor_left(body));
    uint64_t *objects = calloc(label->object_count + 1, sizeof *objects);
    label->objects = objects;
    for (size_t i = 0; objects && i < label->object_count; i++)
        objects[i] = tf_take_varint(body);
    return threads && objects;
}

void tf_label_free(struct tracefmt_snapshot_label *label) {
    free((void *)label->threads);
    free((void *)label->objects);
}

static struct tf_envelope_kind kind_for(const char *name) {
    return (struct tf_envelope_kind){name, "REPRSNP\n", .body_max = (size_t)128 << 20};
}

int tf_manifest_write(const struct tf_folder *folder, const char *name, struct tf_buffer *body,
                      const struct tf_buffer *records, const struct tf_buffer *rows,
                      struct tracefmt_error *error) {
    uint8_t size[TF_VARINT_MAX];
    if (!tf_buffer_add(body, size, (size_t)(tf_put_varint(size, records->size) - size)) ||
        !tf_buffer_add(body, records->bytes, records->size) ||
        !tf_buffer_add(body, rows->bytes, rows->size))
        return tf_fail_memory(error);
    struct tf_envelope_kind kind = kind_for(name);
    uint64_t checksum;
    return tf_envelope_write(folder, &kind, body->bytes, body->size, &checksum, error);
}

bool tf_has_sound_rows(struct tf_cursor rows) {
    while (tf_cursor_left(&rows) > 0) {
        struct tf_chunk_row row;
        tf_take_copy(&rows, &row, sizeof row);
        uint64_t pages = 0;
        for (size_t i = 0; i < TRACEFMT_CHUNK_PAGES / 64; i++)
            pages += (uint64_t)__builtin_popcountll(row.mask[i]);
        if (row.size == 0 || (row.size - 1) / TRACEFMT_PAGE_BYTES + 1 != pages)
            return false;
    }
    return true;
}

int tf_manifest_read(const struct tf_folder *folder, const char *name, struct tf_manifest *manifest,
                     struct tracefmt_error *error) {
    struct tf_envelope_kind kind = kind_for(name);
    struct tf_envelope envelope;
    int status = tf_envelope_read(folder, &kind, &envelope, error);
    *manifest = (struct tf_manifest){.file = envelope.bytes};
    if (status < 0)
        return status;
    struct tf_cursor *body = &envelope.body;
    const struct tracefmt_snapshot_label *label = &manifest->label;
    if (!decode_label(body, &manifest->label, folder->is_ring))
        return tf_fail_memory(error);
    uint64_t size = tf_take_varint(body);
    const uint8_t *records = tf_take_bytes(body, size);
    if (body->failed || label->thread_count == 0 || !tf_has_sound_rows(*body) ||
        strcmp(name, tf_manifest_name(label->event, label->thread).text) != 0)
        return tf_fail_damaged(error, folder->path, name, TF_BODY_OFFSET, "it is malformed");
    manifest->records = (struct tf_cursor){.next = records, .end = records + size};
    manifest->rows = *body;
    return 0;
}

void tf_manifest_free(struct tf_manifest *manifest) {
    tf_label_free(&manifest->label);
    free(manifest->file);
}
