#include "patch.h"

#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

/* A patch is changes, each followed by its bytes, and then a trailer. */
struct change {
    uint64_t offset, size; /* With size 0 the block becomes zeros. */
};

struct trailer {
    struct tracefmt_content base, result;
    uint64_t size, depth;
    uint64_t checksum; /* Each change, and then the fields above, is hashed with the last hash as
                          seed. */
};

struct block {
    uint64_t offset, hash;
};

struct tf_patch_name tf_patch_name(struct tracefmt_content content) {
    struct tf_patch_name name;
    snprintf(name.text, sizeof name.text, TF_PATCH_PREFIX "%s",
             tf_content_name(content).text + strlen(TF_CONTENT_PREFIX));
    return name;
}

bool tf_patch_parse(const char *name, struct tracefmt_content *content) {
    struct tf_content_name whole;
    size_t prefix = strlen(TF_PATCH_PREFIX);
    return strncmp(name, TF_PATCH_PREFIX, prefix) == 0 &&
           snprintf(whole.text, sizeof whole.text, TF_CONTENT_PREFIX "%s", name + prefix) ==
               sizeof whole.text - 1 &&
           tf_content_parse(whole.text, content);
}

bool tf_patch_or_file_exists(const struct tf_folder *trace, struct tracefmt_content content) {
    return tf_folder_has(trace, tf_content_name(content).text) ||
           tf_folder_has(trace, tf_patch_name(content).text);
}

static uint64_t final_checksum(const struct trailer *trailer, uint64_t of_changes) {
    return XXH3_64bits_withSeed(trailer, offsetof(struct trailer, checksum), of_changes);
}

/* ---- Writing ---- */

struct comparison {
    struct tf_cursor old_blocks; /* Those not yet passed. */
    struct tf_buffer blocks;
    int patch;
    uint64_t written, most, checksum;
    bool is_too_large;
};

static int list_block(void *list, uint64_t offset, const uint8_t *bytes, size_t size) {
    struct block block = {offset, XXH3_64bits(bytes, size)};
    return tf_buffer_add(list, &block, sizeof block) ? 0 : -1;
}

/* Fails if the file is damaged, which must not spread. */
static bool list_blocks(const struct tf_folder *trace, struct tf_base *base) {
    struct tracefmt_error ignored;
    struct tracefmt_content actual;
    uint64_t size;
    int fd = tf_folder_open_file(trace, tf_content_name(base->content).text, &size, &ignored);
    if (fd < 0)
        return false;
    if (tf_content_visit(fd, size, &actual, list_block, &base->blocks) < 0 ||
        !tf_content_equal(actual, base->content))
        tf_buffer_free(&base->blocks);
    close(fd);
    return base->blocks.size > 0;
}

static int put_change(struct comparison *comparison, struct change change, const uint8_t *bytes) {
    uint8_t record[sizeof change + TF_BLOCK_SIZE];
    size_t size = sizeof change + change.size;
    tf_put_bytes(tf_put_bytes(record, &change, sizeof change), bytes, change.size);
    comparison->is_too_large = comparison->written + size > comparison->most;
    if (comparison->is_too_large ||
        tf_write_at(comparison->patch, record, size, comparison->written) < 0)
        return -1;
    comparison->written += size;
    comparison->checksum = XXH3_64bits_withSeed(record, size, comparison->checksum);
    return 0;
}

/* Clears the base's blocks below `offset` that are yet to be passed, and gives the next one. */
static int clear_up_to(struct comparison *comparison, uint64_t offset, struct block *next) {
    for (;; tf_take_bytes(&comparison->old_blocks, sizeof *next)) {
        *next = (struct block){UINT64_MAX, 0};
        if (tf_cursor_left(&comparison->old_blocks) > 0)
            memcpy(next, comparison->old_blocks.next, sizeof *next);
        if (next->offset >= offset)
            return 0;
        if (put_change(comparison, (struct change){next->offset, 0}, (const uint8_t *)"") < 0)
            return -1;
    }
}

static int compare_block(void *context, uint64_t offset, const uint8_t *bytes, size_t size) {
    struct comparison *comparison = context;
    struct block old, new = {offset, XXH3_64bits(bytes, size)};
    if (!tf_buffer_add(&comparison->blocks, &new, sizeof new) ||
        clear_up_to(comparison, offset, &old) < 0)
        return -1;
    if (old.offset == offset)
        tf_take_bytes(&comparison->old_blocks, sizeof old);
    bool is_same = old.offset == offset && old.hash == new.hash;
    return is_same ? 0 : put_change(comparison, (struct change){offset, size}, bytes);
}

static int compare(struct comparison *comparison, int fd, struct trailer *trailer) {
    struct block beyond;
    if (tf_content_visit(fd, trailer->size, &trailer->result, compare_block, comparison) < 0 ||
        clear_up_to(comparison, trailer->size, &beyond) < 0)
        return -1;
    trailer->checksum = final_checksum(trailer, comparison->checksum);
    if (tf_write_at(comparison->patch, trailer, sizeof *trailer, comparison->written) < 0)
        return -1;
    return (int)TEMP_FAILURE_RETRY(
        ftruncate(comparison->patch, (off_t)(comparison->written + sizeof *trailer)));
}

int tf_patch_write(const struct tf_folder *trace, struct tf_base *base, int fd, uint64_t size,
                   struct tracefmt_content *content, struct tracefmt_error *error) {
    /* Once the patches outweigh the file it starts afresh, so that opening it stays quick. */
    if ((!base->blocks.size && !list_blocks(trace, base)) ||
        base->cost > base->blocks.size / sizeof(struct block) * TF_BLOCK_SIZE)
        return 0;
    struct comparison comparison = {
        .old_blocks = tf_cursor_over(&base->blocks),
        .patch = tf_partial_begin(trace, size, 0444, error),
        .most = size / 4 * 3,
    };
    if (comparison.patch < 0)
        return comparison.patch;
    struct trailer trailer = {.base = base->content, .size = size, .depth = base->depth + 1};
    int status = 1;
    if (compare(&comparison, fd, &trailer) < 0)
        status = comparison.is_too_large
                     ? 0
                     : tf_fail_errno(error, "cannot copy a file's changes into %s", trace->path);
    *content = trailer.result;
    if (status <= 0 || tf_content_is_zeros(*content) || tf_patch_or_file_exists(trace, *content)) {
        tf_partial_abandon(trace, comparison.patch);
    } else if (tf_partial_commit(trace, comparison.patch, tf_patch_name(*content).text, error) <
               0) {
        status = -error->code;
    } else {
        tf_buffer_free(&base->blocks);
        *base =
            (struct tf_base){*content, trailer.depth,
                             base->cost + comparison.written + TF_BLOCK_SIZE, comparison.blocks};
        return 1;
    }
    tf_buffer_free(&comparison.blocks);
    return status;
}

/* ---- Reading ---- */

/* Returns 1, or 0 for damage, or -1 with errno. The changes go to `target` unless that is -1. */
static int read_changes(int fd, uint64_t end, const struct trailer *trailer, int target) {
    struct {
        struct change change;
        uint8_t bytes[TF_BLOCK_SIZE];
    } record;
    uint64_t checksum = 0;
    for (uint64_t at = 0; at < end; at += sizeof record.change + record.change.size) {
        ssize_t count = tf_read_at(fd, &record, MIN(sizeof record, end - at), at);
        if (count < (ssize_t)sizeof record.change)
            return count < 0 ? -1 : 0;
        uint64_t offset = record.change.offset, size = record.change.size;
        if (size > count - sizeof record.change || offset >= trailer->size ||
            size > trailer->size - offset)
            return 0;
        checksum = XXH3_64bits_withSeed(&record, sizeof record.change + size, checksum);
        if (size == 0) {
            size = MIN(TF_BLOCK_SIZE, trailer->size - offset);
            memset(record.bytes, 0, size);
        }
        if (target >= 0 && tf_write_at(target, record.bytes, size, offset) < 0)
            return -1;
    }
    return final_checksum(trailer, checksum) == trailer->checksum;
}

/* Checks the patch, and applies it to `target` unless that is -1. */
static int read_patch(const struct tf_folder *trace, struct tracefmt_content content, int target,
                      struct trailer *trailer, struct tracefmt_error *error) {
    struct tf_patch_name name = tf_patch_name(content);
    uint64_t size;
    *trailer = (struct trailer){0};
    int fd = tf_folder_open_file(trace, name.text, &size, error);
    if (fd < 0)
        return fd;
    uint64_t end = size - MIN(size, sizeof *trailer);
    int sound = tf_read_at(fd, trailer, sizeof *trailer, end) < 0
                    ? -1
                    : tf_content_equal(trailer->result, content);
    if (sound > 0 && target >= 0 && TEMP_FAILURE_RETRY(ftruncate(target, (off_t)trailer->size)) < 0)
        sound = -1;
    if (sound > 0)
        sound = read_changes(fd, end, trailer, target);
    int status = 0;
    if (sound < 0)
        status = tf_fail_errno(error, "cannot %s %s/%s", target < 0 ? "read" : "apply", trace->path,
                               name.text);
    else if (sound == 0)
        status =
            tf_fail_damaged(error, trace->path, name.text, 0, "it does not match its checksum");
    close(fd);
    return status;
}

int tf_patch_check(const struct tf_folder *trace, struct tracefmt_content content,
                   struct tracefmt_content *base, struct tracefmt_error *error) {
    struct trailer trailer;
    int status = read_patch(trace, content, -1, &trailer, error);
    *base = trailer.base;
    return status;
}

static size_t find_copy(const struct tf_rebuilt *rebuilt, struct tracefmt_content content) {
    size_t index = 0;
    while (index < rebuilt->count && !tf_content_equal(rebuilt->copies[index].content, content))
        index++;
    return index;
}

/* The caller gets the descriptor. */
static int take_copy(struct tf_rebuilt *rebuilt, size_t index) {
    struct tf_copy *copy = &rebuilt->copies[index];
    int fd = copy->fd;
    memmove(copy, copy + 1, (--rebuilt->count - index) * sizeof *copy);
    return fd;
}

static void keep_copy(struct tf_rebuilt *rebuilt, struct tf_copy copy) {
    if (rebuilt->count == sizeof rebuilt->copies / sizeof copy)
        close(take_copy(rebuilt, rebuilt->count - 1));
    memmove(rebuilt->copies + 1, rebuilt->copies, rebuilt->count++ * sizeof copy);
    rebuilt->copies[0] = copy;
}

void tf_rebuilt_free(struct tf_rebuilt *rebuilt) {
    while (rebuilt->count > 0)
        close(take_copy(rebuilt, 0));
}

/* Lists `*content` and its bases, up to one that is whole or rebuilt, which it leaves there. */
static int list_chain(const struct tf_folder *trace, const struct tf_rebuilt *rebuilt,
                      struct tracefmt_content *content, struct tf_buffer *chain, uint64_t *largest,
                      struct tracefmt_error *error) {
    for (struct trailer trailer = {.depth = UINT64_MAX};
         trailer.depth > 1 && find_copy(rebuilt, *content) == rebuilt->count;
         *content = trailer.base) {
        uint64_t depth = trailer.depth;
        int status = read_patch(trace, *content, -1, &trailer, error);
        if (status < 0)
            return status;
        if (trailer.depth >= depth)
            return tf_fail_damaged(error, trace->path, tf_patch_name(*content).text, 0,
                                   "it is out of order");
        if (!tf_buffer_add(chain, content, sizeof *content))
            return tf_fail_memory(error);
        *largest = MAX(*largest, trailer.size);
    }
    return 0;
}

static int make_nameless_file(uint64_t size) {
    enum { MOST_IN_MEMORY = 64 << 20 };
    const char *folder = getenv("TMPDIR");
    int fd = size > MOST_IN_MEMORY ? open(folder && *folder ? folder : "/var/tmp",
                                          O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)
                                   : -1;
    return fd >= 0 ? fd : memfd_create("reprise-file", MFD_CLOEXEC);
}

static int rebuild(const struct tf_folder *trace, int whole, const struct tf_buffer *chain,
                   uint64_t largest, struct tracefmt_error *error) {
    struct tracefmt_content content;
    struct trailer trailer;
    uint64_t size = MAX(lseek(whole, 0, SEEK_END), 0);
    if (tf_folder_check_size(trace, MAX(size, largest), error) < 0)
        return -error->code;
    int target = make_nameless_file(MAX(size, largest)), status = 0;
    if (target < 0 || tf_content_scan(whole, size, target, &content, NULL) < 0)
        status = tf_fail_errno(error, "cannot make a temporary copy of a file of %s", trace->path);
    for (size_t at = chain->size; status == 0 && at > 0; at -= sizeof content) {
        memcpy(&content, chain->bytes + at - sizeof content, sizeof content);
        status = read_patch(trace, content, target, &trailer, error);
    }
    if (status < 0 && target >= 0)
        close(target);
    return status < 0 ? status : target;
}

int tf_patch_open(const struct tf_folder *trace, struct tf_rebuilt *rebuilt,
                  struct tracefmt_content content, tf_file_opener *open_whole, void *context,
                  struct tracefmt_error *error) {
    struct tf_buffer chain = {0};
    struct tracefmt_content start = content;
    uint64_t largest = 0;
    int fd = list_chain(trace, rebuilt, &start, &chain, &largest, error);
    size_t index = find_copy(rebuilt, start);
    if (fd == 0)
        fd = index < rebuilt->count ? take_copy(rebuilt, index) : open_whole(context, start, error);
    if (fd >= 0 && chain.size > 0) { /* In a copy, since the base may still be in use. */
        int base = fd;
        fd = rebuild(trace, base, &chain, largest, error);
        close(base);
    }
    tf_buffer_free(&chain);
    if (fd < 0)
        return fd;
    keep_copy(rebuilt, (struct tf_copy){content, fd});
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0
               ? tf_fail_errno(error, "cannot open a temporary copy of a file of %s", trace->path)
               : fd;
}
