/* Each line is a checksum of its rest, a place and a text, with a blank between. The file is
 * changed where it lies, under flock. */
#include "gdb/labels.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "gdb/packet.h"

enum { MOST_BYTES = 1 << 20 };

bool label_equals(const struct label *one, const struct label *other) {
    const struct place *a = &one->place, *b = &other->place;
    return a->event == b->event && a->ticks == b->ticks && a->steps == b->steps &&
           a->arrived == b->arrived && a->thread == b->thread &&
           strcmp(one->text, other->text) == 0;
}

void labels_free(struct labels *labels) {
    vec_each (label, &labels->all)
        free(label->text);
    vec_free(&labels->all);
}

static char *make_line(const struct labels *labels, const struct label *label) {
    AUTO_FREE char *place = place_text(&label->place);
    AUTO_FREE char *rest = alloc_printf("%s %s", place, label->text);
    return alloc_printf("%08x %s", (uint32_t)XXH3_64bits_withSeed(rest, strlen(rest), labels->seed),
                        rest);
}

static bool take_line(struct labels *labels, const char *line) {
    const char *first = strchr(line, ' '), *second = first ? strchr(first + 1, ' ') : NULL;
    AUTO_FREE char *place = second ? alloc_checked(strndup(first, second - first)) : NULL;
    struct label label;
    if (!place || place_parse(place, &label.place) < 0 || label.place.kind != PLACE_EXACT)
        return false;
    label.text = text_escape(second + 1);
    AUTO_FREE char *expected = make_line(labels, &label);
    bool is_sound = strcmp(line, expected) == 0;
    if (is_sound)
        vec_push(&labels->all, label);
    else
        free(label.text);
    return is_sound;
}

/* Leaves the file open and locked. */
static int load(struct labels *labels, bool will_write, int *fd) {
    AUTO_FREE char *path = alloc_printf("%s/" TRACEFMT_CHECKPOINTS, labels->trace);
    struct stat status;
    labels_free(labels);
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(EINVAL, "%s is not a regular file", path);
    *fd = open(path, (will_write ? O_RDWR | O_CREAT : O_RDONLY) | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (*fd < 0)
        return error_from_errno("cannot open %s", path);
    /* On a file system with no locks, one session at a time still works. */
    TEMP_FAILURE_RETRY(flock(*fd, will_write ? LOCK_EX : LOCK_SH));
    AUTO_FREE char *bytes = alloc_zeroed(MOST_BYTES + 1);
    ssize_t size = pread(*fd, bytes, MOST_BYTES, 0);
    if (size < 0)
        return error_from_errno("cannot read %s", path);
    bool is_sound = true;
    for (char *line = bytes, *end; line < bytes + size; line = end + 1) {
        end = memchr(line, '\n', bytes + size - line) ?: bytes + size;
        *end = '\0';
        is_sound &= take_line(labels, line);
    }
    if (!is_sound && !labels->has_warned_of_damage)
        log_message("warning: %s is damaged, so some checkpoints may be missing", path);
    labels->has_warned_of_damage |= !is_sound;
    return 0;
}

static int store(const struct labels *labels, int fd) {
    byte_buffer bytes = {0};
    vec_each (label, &labels->all) {
        AUTO_FREE char *line = make_line(labels, label);
        put_format(&bytes, "%s\n", line);
    }
    errno = bytes.count > MOST_BYTES ? EFBIG : ENOSPC; /* A short write sets none. */
    int status = 0;
    if (bytes.count > MOST_BYTES ||
        (bytes.count && pwrite(fd, bytes.items, bytes.count, 0) != (ssize_t)bytes.count) ||
        ftruncate(fd, (off_t)bytes.count) != 0)
        status = error_from_errno("cannot write %s/" TRACEFMT_CHECKPOINTS, labels->trace);
    vec_free(&bytes);
    return status;
}

static void warn_of_failure(struct labels *labels) {
    if (!labels->has_warned_of_failure)
        log_message("warning: changes to checkpoints last only for this session: %s",
                    error_message());
    labels->has_warned_of_failure = true;
}

void labels_read(struct labels *labels) {
    AUTO_CLOSE int fd = -1;
    int status = load(labels, false, &fd);
    if (status < 0 && status != -ENOENT)
        warn_of_failure(labels);
}

static void change(struct labels *labels, const struct label *label, bool adds) {
    AUTO_CLOSE int fd = -1;
    int status = load(labels, true, &fd);
    for (size_t i = labels->all.count; i-- > 0;) {
        struct label *old = &labels->all.items[i];
        if (adds ? strcmp(old->text, label->text) == 0 : label_equals(old, label)) {
            free(old->text);
            vec_remove(&labels->all, i, 1);
        }
    }
    if (adds)
        vec_push(&labels->all, (struct label){alloc_printf("%s", label->text), label->place});
    if (status < 0 || store(labels, fd) < 0)
        warn_of_failure(labels);
}

void labels_add(struct labels *labels, const struct label *label) {
    change(labels, label, true);
}

void labels_remove(struct labels *labels, const struct label *label) {
    change(labels, label, false);
}
