#include "chunk.h"

#include "fail.h"

#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

int tf_chunk_load(struct tf_unpacker *unpacker, const struct tf_folder *folder,
                  const struct tf_chunk_row *row, struct tracefmt_error *error) {
    struct tf_snapshot_name name = tf_chunk_name(row->hash);
    uint64_t size;
    int fd = tf_folder_open_file(folder, name.text, &size, error);
    if (fd < 0)
        return fd;
    int got = (int)tf_read_at(fd, unpacker->stored, MIN(size, sizeof unpacker->stored), 0);
    if (got < 0)
        got = tf_fail_errno(error, "cannot read %s/%s", folder->path, name.text);
    close(fd);
    if (got >= 0 && XXH3_64bits_withSeed(unpacker->stored, got, folder->identity) != row->checksum)
        return tf_fail_damaged(error, folder->path, name.text, 0, "it does not match its checksum");
    return got;
}

static size_t describe_pages(struct tf_unpacker *unpacker, const struct tf_chunk_row *row) {
    size_t done = 0, count = 0;
    bool goes_on = false;
    for (uint64_t page = 0; page < TRACEFMT_CHUNK_PAGES; page++) {
        bool is_present = row->mask[page / 64] >> page % 64 & 1;
        if (is_present && !goes_on) {
            uint64_t start = row->start + page * TRACEFMT_PAGE_BYTES;
            struct tracefmt_effect *effect = &unpacker->effects[count++];
            *effect = row->object
                          ? (struct tracefmt_effect){TRACEFMT_EFFECT_OBJECT_WRITE,
                                                     .change = {row->object, start, 0}}
                          : (struct tracefmt_effect){TRACEFMT_EFFECT_WRITE, .write = {start, 0}};
            effect->data = unpacker->plain + done;
        }
        goes_on = is_present;
        if (is_present) {
            size_t size = MIN(row->size - done, TRACEFMT_PAGE_BYTES);
            unpacker->effects[count - 1].size += size;
            done += size;
        }
    }
    return count;
}

int tf_chunk_unpack(struct tf_unpacker *unpacker, const struct tf_folder *folder,
                    const struct tf_chunk_row *row, struct tracefmt_event *event,
                    struct tracefmt_error *error) {
    if (!unpacker->decompressor && !(unpacker->decompressor = ZSTD_createDCtx()))
        return tf_fail_memory(error);
    int size = tf_chunk_load(unpacker, folder, row, error);
    if (size < 0)
        return size;
    if (ZSTD_decompressDCtx(unpacker->decompressor, unpacker->plain, sizeof unpacker->plain,
                            unpacker->stored, (size_t)size) != row->size)
        return tf_fail_damaged(error, folder->path, tf_chunk_name(row->hash).text, 0,
                               "it cannot be decompressed");
    event->effects = unpacker->effects;
    event->effect_count = describe_pages(unpacker, row);
    return 0;
}
