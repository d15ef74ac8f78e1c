#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/vec.h"

/* Examines the path, or else the nearest folder above it that exists. */
static bool is_foreign(const char *path, struct stat *status) {
    AUTO_FREE char *copy = alloc_printf("%s", path);
    for (char *part = copy; stat(part, status) != 0; part = dirname(part))
        if (strcmp(part, ".") == 0 || strcmp(part, "/") == 0)
            return false;
    return status->st_uid != geteuid() && status->st_uid != 0 && !(status->st_mode & S_ISVTX);
}

bool file_is_foreign(const char *path) {
    struct stat status;
    return is_foreign(path, &status);
}

bool file_is_ours_alone(const struct stat *status) {
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int make_folder(const char *path, mode_t mode) {
    struct stat parent;
    if (access(path, F_OK) == 0)
        return 0;
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *above = alloc_printf("%.*s.", slash ? (int)(slash - path + 1) : 0, path);
    AUTO_CLOSE int fd = open(above, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool is_for_user = geteuid() == 0 && is_foreign(above, &parent);
    if (is_for_user) {
        setfsgid(parent.st_gid);
        setfsuid(parent.st_uid);
    }
    int status = fd < 0 || (mkdirat(fd, slash ? slash + 1 : path, mode) < 0 && errno != EEXIST)
                     ? error_from_errno("cannot make the folder %s", path)
                     : 0;
    if (is_for_user) {
        setfsuid(geteuid());
        setfsgid(getegid());
    }
    return status;
}

int file_make_folders(const char *path, mode_t mode) {
    const char *end = path;
    do {
        end = strchrnul(end + strspn(end, "/"), '/');
        AUTO_FREE char *folder = alloc_checked(strndup(path, end - path));
        TRY(make_folder(folder, mode));
    } while (*end);

    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return error_set(ENOTDIR, "cannot make the folder %s: something else has that name", path);
    return 0;
}

int file_read_all(const char *path, char **bytes, size_t *size) {
    enum { CHUNK_SIZE = 16384 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno("cannot open %s", path);

    VEC(char) content = {0};
    ssize_t got;
    do {
        char *room = vec_extend(&content, CHUNK_SIZE);
        got = TEMP_FAILURE_RETRY(read(fd, room, CHUNK_SIZE));
        if (got < 0) {
            int status = error_from_errno("cannot read %s", path);
            vec_free(&content);
            return status;
        }
        content.count -= CHUNK_SIZE - got;
    } while (got > 0);

    if (size)
        *size = content.count;
    vec_push(&content, '\0');
    *bytes = content.items;
    return 0;
}

int file_open_regular(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
                                                               : -1;
}

int file_open_temporary(FILE **file) {
    const char *chosen = getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : P_tmpdir;
    AUTO_FREE char *path = alloc_printf("%s/reprise.XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_fallback_hint(error_from_errno("cannot make a temporary file in %s", folder),
                                   "set TMPDIR to a folder that you can write");
    unlink(path);
    *file = alloc_checked(fdopen(fd, "w+"));
    return 0;
}
