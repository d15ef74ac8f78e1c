#include "report/profile/choice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

enum likeness { UNLIKE, SAME_STEM, SAME_NAME, SAME_BYTES, SAME_PATH };

static bool has_same_bytes(struct tracefmt_reader *reader, const struct outline_file *file,
                           const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != file->size)
        return false;
    AUTO_CLOSE int ours =
        tracefmt_reader_open_file(reader, file->content, &(struct tracefmt_error){0});
    AUTO_CLOSE int theirs = open(path, O_RDONLY | O_CLOEXEC);
    char a[1 << 16], b[sizeof a];
    for (off_t at = 0; ours >= 0 && theirs >= 0; at += sizeof a) {
        ssize_t size = pread(ours, a, sizeof a, at);
        if (size <= 0 || pread(theirs, b, sizeof b, at) != size || memcmp(a, b, size) != 0)
            return size == 0;
    }
    return false;
}

static enum likeness compare(struct tracefmt_reader *reader, const struct outline_file *file,
                             const char *wanted) {
    AUTO_FREE char *resolved = realpath(wanted, NULL);
    if (strcmp(file->name, resolved ? resolved : wanted) == 0)
        return SAME_PATH;
    if (has_same_bytes(reader, file, wanted))
        return SAME_BYTES;
    /* A path that leads nowhere now may have been relative to the recording's folder. */
    const char *name = basename(file->name), *typed = resolved ? wanted : basename(wanted);
    size_t length = strlen(typed);
    if (!file->has_code || strncmp(name, typed, length) != 0)
        return UNLIKE;
    return !name[length]                                ? SAME_NAME
           : name[length] == '.' && strstr(name, ".so") ? SAME_STEM
                                                        : UNLIKE;
}

static int refuse(const struct outline_images *images, const char *wanted) {
    AUTO_FREE char *list = NULL;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&list, &size));
    vec_each (file, &images->files) {
        AUTO_FREE char *shown = text_escape((*file)->name);
        if ((*file)->has_code)
            fprintf(out, "\n  %s", shown);
    }
    fclose(out);
    return error_set(ENOENT, "the trace never ran '%s'; give --binary one of these:%s", wanted,
                     list);
}

int binary_choose(const struct outline_images *images, struct tracefmt_reader *reader,
                  const char *wanted, struct binary_choice *choice) {
    enum likeness best = UNLIKE;
    vec_each (each, &images->files) {
        const struct outline_file *file = *each;
        enum likeness likeness = compare(reader, file, wanted);
        if (likeness == UNLIKE || likeness < best)
            continue;
        if (likeness > best)
            choice->contents.count = 0;
        best = likeness;
        if (best == SAME_PATH && access(wanted, R_OK) == 0 && !has_same_bytes(reader, file, wanted))
            log_message("%s has changed since it was recorded; this is the profile of the old one",
                        file->name);
        vec_push(&choice->contents, file->content);
    }
    return best == UNLIKE ? refuse(images, wanted) : 0;
}

bool binary_is_among(const struct binary *binary, const struct binary_choice *choice) {
    vec_each (content, &choice->contents)
        if (binary->content.low == content->low && binary->content.high == content->high)
            return true;
    return false;
}
