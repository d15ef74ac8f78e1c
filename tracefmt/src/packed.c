#include "packed.h"

#include "envelope.h"
#include "fail.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct tf_envelope_kind list_file = {TF_PACKED_FILE, "REPRPAK\n",
                                                  .body_max = 128 << 20};
static const char *const trees[] = {TRACEFMT_SOURCES, TRACEFMT_DEBUG};
enum { TREES = sizeof trees / sizeof *trees };

bool tf_packed_name_is_valid(const char *name) {
    size_t length = strcspn(name, "/");
    bool is_in_tree = false;
    for (size_t i = 0; i < TREES; i++)
        is_in_tree |= length == strlen(trees[i]) && memcmp(name, trees[i], length) == 0;
    if (!is_in_tree || !name[length] || strlen(name) >= PATH_MAX)
        return false;
    while (name[length]) {
        name += length + 1;
        length = strcspn(name, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(name, ".") == length))
            return false;
    }
    return true;
}

int tf_packed_open_parent(const struct tf_folder *folder, const char *name, bool create) {
    int parent = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    for (const char *slash; parent >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        char part[NAME_MAX + 1];
        snprintf(part, sizeof part, "%.*s", (int)(slash - name), name);
        int child = -1;
        if (!create || TEMP_FAILURE_RETRY(mkdirat(parent, part, 0777)) == 0 || errno == EEXIST)
            child = (int)TEMP_FAILURE_RETRY(
                openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        int code = errno;
        close(parent);
        errno = code;
        parent = child;
    }
    return parent;
}

bool tf_packed_put_row(struct tf_buffer *rows, const struct tf_packed_row *row) {
    size_t start = rows->size;
    if (tf_buffer_add(rows, row->name, strlen(row->name) + 1) &&
        tf_fingerprint_put(rows, &row->fingerprint))
        return true;
    rows->size = start;
    return false;
}

struct tf_packed_row tf_packed_take_row(struct tf_cursor *rows) {
    const char *name = tf_take_string(rows) ?: "";
    return (struct tf_packed_row){name, tf_fingerprint_take(rows)};
}

static int check_rows(const struct tf_folder *folder, const struct tf_envelope *envelope,
                      struct tracefmt_error *error) {
    for (struct tf_cursor rows = envelope->body; tf_cursor_left(&rows) > 0;) {
        uint64_t offset = (uint64_t)(rows.next - envelope->bytes);
        const char *name = tf_packed_take_row(&rows).name;
        if (rows.failed || !tf_packed_name_is_valid(name))
            return tf_fail_damaged(error, folder->path, TF_PACKED_FILE, offset,
                                   rows.failed ? "a row is malformed" : "a name is not allowed");
    }
    return 0;
}

int tf_packed_read(const struct tf_folder *folder, struct tf_buffer *rows,
                   struct tracefmt_error *error) {
    if (!tf_folder_has(folder, TF_PACKED_FILE))
        return 0;
    struct tf_envelope envelope;
    int status = tf_envelope_read(folder, &list_file, &envelope, error);
    if (status == 0)
        status = check_rows(folder, &envelope, error);
    if (status == 0 && !tf_buffer_add(rows, envelope.body.next, tf_cursor_left(&envelope.body)))
        status = tf_fail_memory(error);
    free(envelope.bytes);
    return status;
}

int tf_packed_write(const struct tf_folder *folder, const struct tf_buffer *rows,
                    struct tracefmt_error *error) {
    uint64_t checksum;
    const void *body = rows->size > 0 ? (const void *)rows->bytes : "";
    return tf_envelope_write(folder, &list_file, body, rows->size, &checksum, error);
}

int tf_packed_check_file(const struct tf_folder *folder, const struct tf_packed_row *row,
                         struct tracefmt_error *error) {
    int parent = tf_packed_open_parent(folder, row->name, false);
    if (parent < 0 && (errno == ENOENT || errno == ENOTDIR))
        return tf_fail_damaged(error, folder->path, row->name, 0, "its folder is missing%s",
                               strstr(row->name, "/.") ? ", as after a copy without hidden files"
                                                       : "");
    if (parent < 0)
        return tf_fail_errno(error, "cannot open %s/%s", folder->path, row->name);
    uint64_t size;
    int fd = tf_folder_open_nested(folder, parent, row->name, &size, error);
    close(parent);
    if (fd < 0)
        return fd;
    int status = tf_fingerprint_check(&row->fingerprint, folder, row->name, fd, size, error);
    close(fd);
    return status;
}

typedef int entry_visitor(const struct tf_folder *, const FTSENT *, struct tracefmt_error *);

/* Visits a folder after what it holds, and a symbolic link as itself. */
static int walk_tree(const struct tf_folder *folder, const char *tree, entry_visitor *visit,
                     struct tracefmt_error *error) {
    char *root;
    if (asprintf(&root, "%s/%s", folder->path, tree) < 0)
        return tf_fail_memory(error);
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int status = walk ? 0 : tf_fail_errno(error, "cannot list %s", root);
    for (const FTSENT *entry; walk && status == 0 && (entry = fts_read(walk));) {
        errno = entry->fts_errno;
        if (errno)
            status = tf_fail_errno(error, "cannot examine %s", entry->fts_path);
        else if (entry->fts_info != FTS_D)
            status = visit(folder, entry, error);
    }
    if (walk)
        fts_close(walk);
    free(root);
    return status;
}

static int walk_trees(const struct tf_folder *folder, entry_visitor *visit,
                      struct tracefmt_error *error) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < TREES; i++)
        if (tf_folder_has(folder, trees[i]))
            status = walk_tree(folder, trees[i], visit, error);
    return status;
}

/* A debugger would follow a link that is not on the list just the same. */
static int refuse_special(const struct tf_folder *folder, const FTSENT *entry,
                          struct tracefmt_error *error) {
    if (entry->fts_info == FTS_F || entry->fts_info == FTS_DP)
        return 0;
    return tf_fail_damaged(error, folder->path, entry->fts_path + strlen(folder->path) + 1, 0,
                           "it is not a regular file");
}

int tf_packed_check(const struct tf_folder *folder, struct tracefmt_error *error) {
    if (!tf_folder_has(folder, TF_PACKED_FILE))
        return 0;
    struct tf_buffer list = {0};
    int status = tf_packed_read(folder, &list, error), count = 0;
    if (status == 0)
        status = walk_trees(folder, refuse_special, error);
    for (struct tf_cursor rows = tf_cursor_over(&list); status == 0 && tf_cursor_left(&rows) > 0;
         count++) {
        struct tf_packed_row row = tf_packed_take_row(&rows);
        status = tf_packed_check_file(folder, &row, error);
    }
    tf_buffer_free(&list);
    return status < 0 ? status : count;
}

int tf_packed_check_room(const struct tf_folder *folder, struct tracefmt_error *error) {
    for (size_t i = 0; i < TREES && !tf_folder_has(folder, TF_PACKED_FILE); i++)
        if (tf_folder_has(folder, trees[i]))
            return tf_fail(error, EEXIST, "%s/%s is not the trace's own; move it out of the way",
                           folder->path, trees[i]);
    return 0;
}

static int remove_entry(const struct tf_folder *folder, const FTSENT *entry,
                        struct tracefmt_error *error) {
    (void)folder;
    return remove(entry->fts_path) < 0 ? tf_fail_errno(error, "cannot remove %s", entry->fts_path)
                                       : 0;
}

int tf_packed_remove(const struct tf_folder *folder, struct tracefmt_error *error) {
    if (!tf_folder_has(folder, TF_PACKED_FILE))
        return 0;
    /* The list goes last, so a removal that is cut short can be run again. */
    int status = walk_trees(folder, remove_entry, error);
    return status < 0 ? status : tf_folder_remove_file(folder, TF_PACKED_FILE, error);
}
