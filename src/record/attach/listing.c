#include "record/attach/listing.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/files/excuses.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "snapshot/survey.h"
#include "tracee/memory.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static int check_kind(const struct procfs_mapping *mapping) {
    static const struct {
        const char *name, *what, *hint;
    } refused[] = {
        {"anon_inode:[io_uring]", "io_uring", "start it under 'reprise record', which hides that"},
        {"/[aio]", "kernel AIO", "start it under 'reprise record', which follows its requests"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        if (starts_with(mapping->name, refused[i].name))
            return error_hint(error_set(ENOTSUP,
                                        "it uses %s, by which the kernel writes to its memory at "
                                        "any moment",
                                        refused[i].what),
                              "%s", refused[i].hint);
    return 0;
}

/* Whoever touches such a page waits for its server, which may be a thread that we have stopped. */
static int check_flags(const char *flags) {
    if (!strstr(flags, " um") && !strstr(flags, " uw") && !strstr(flags, " ui"))
        return 0;
    return error_hint(
        error_set(ENOTSUP, "it uses userfaultfd, by which a thread sleeps inside an instruction"),
        "start it under 'reprise record', which hides that");
}

static struct listed describe(const struct procfs_mapping *mapping, const char *flags) {
    return (struct listed){
        *mapping,
        .is_anonymous =
            !mapping->shared && (!mapping->inode || strcmp(mapping->name, "/dev/zero") == 0 ||
                                 starts_with(mapping->name, "/anon_hugepage")),
        .may_be_written = strstr(flags, " mw") != NULL,
        .grows_down = strstr(flags, " gd") != NULL,
        .is_not_inherited = strstr(flags, " dc") != NULL,
        .is_wiped_on_fork = strstr(flags, " wf") != NULL,
        .is_of_device = strstr(flags, " io") || strstr(flags, " pf"),
    };
}

int listing_read(struct listing *listing, pid_t process) {
    listing_free(listing);
    listing->text = procfs_read(process, "smaps", NULL);
    if (!listing->text || !*listing->text)
        return procfs_check() ?: error_set(ESRCH, "it has exited");
    struct procfs_mapping mapping = {.name = ""}, next;
    for (char *rest = listing->text, *line; (line = strsep(&rest, "\n"));) {
        if (procfs_parse_mapping(line, &next)) {
            TRY(check_kind((mapping = next, &mapping)));
        } else if (starts_with(line, "VmFlags:") && mapping.start < USER_SPACE_END &&
                   strcmp(mapping.name, "[uprobes]") != 0) {
            TRY(check_flags(line));
            vec_push(&listing->entries, describe(&mapping, line));
        }
    }
    return 0;
}

void listing_free(struct listing *listing) {
    free(listing->text);
    listing->text = NULL;
    vec_free(&listing->entries);
}

/* Takes over `place`, which was opened by O_PATH since opening a device may have consequences. */
static int open_if_mapped(int place, const struct procfs_mapping *mapping) {
    AUTO_CLOSE int path = place;
    struct stat status;
    if (path < 0 || fstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != mapping->inode)
        return -1;
    return procfs_open(getpid(), O_RDONLY | O_NONBLOCK, "fd/%d", path);
}

/* Only an administrator may take the direct way, to a file that has no name any more. */
static int open_file(pid_t id, const struct procfs_mapping *mapping) {
    int fd = open_if_mapped(
        procfs_open(id, O_PATH, "map_files/%lx-%lx", mapping->start, mapping->end), mapping);
    if (fd < 0)
        fd = open_if_mapped(procfs_open(id, O_PATH, "root%s", mapping->name), mapping);
    if (fd < 0)
        fd = open_if_mapped(procfs_open(id, O_PATH, "exe"), mapping);
    if (fd >= 0)
        return fd;
    DIR *folder = procfs_list_descriptors(id);
    for (int theirs; fd < 0 && (theirs = procfs_next_number(folder)) >= 0;) {
        AUTO_FREE char *name = procfs_link(id, theirs);
        if (strcmp(name, mapping->name) == 0)
            fd = open_if_mapped(procfs_open(id, O_PATH, "fd/%d", theirs), mapping);
    }
    if (folder)
        closedir(folder);
    return fd;
}

/* Anonymous memory would not do: the pages that the process has not written are in no snapshot, and
 * come back if it drops them. The copy ends where the file does. */
static int copy_lost_file(struct thread *thread, struct procfs_mapping *mapping,
                          struct object **object) {
    AUTO_CLOSE int copy = memfd_create("copy", MFD_CLOEXEC);
    uint8_t bytes[1 << 16];
    uint64_t length = mapping->end - mapping->start, done = 0;
    bool works = copy >= 0;
    for (size_t got = 1; works && got > 0 && done < length; done += got) {
        got = memory_read(thread->task, mapping->start + done, bytes,
                          MIN(length - done, sizeof bytes));
        works = !got || page_is_zeros(bytes, got) ||
                pwrite(copy, bytes, got, (off_t)done) == (ssize_t)got;
    }
    if (!works || ftruncate(copy, (off_t)done) != 0)
        return error_from_errno("cannot copy %s", mapping->name);
    mapping->offset = 0;
    return objects_for_file(thread->recorder, copy, mapping->name, false, object);
}

/* Shared memory that cannot be examined is taken for outside memory, which is never wrong. */
int listing_find_object(struct thread *thread, struct listed *entry, bool is_final,
                        struct object **object) {
    struct recorder *recorder = thread->recorder;
    const struct procfs_mapping *mapping = &entry->mapping;
    *object = NULL;
    if (entry->is_anonymous)
        return 0;
    bool is_file = !entry->is_of_device && !starts_with(mapping->name, "/SYSV");
    AUTO_CLOSE int fd = is_file ? open_file(thread->id, mapping) : -1;
    if (fd >= 0) {
        excuses_note_opening(recorder, fd);
        TRY(objects_for_file(recorder, fd, mapping->name, mapping->shared && entry->may_be_written,
                             object));
        if (is_final)
            outsiders_check_file(thread, *object, fd, mapping->shared);
    } else if (mapping->shared || entry->is_of_device) {
        *object = objects_for_device(recorder, mapping->name, mapping->end - mapping->start);
    } else if (is_final) {
        TRY(copy_lost_file(thread, &entry->mapping, object));
    }
    entry->has_object = *object;
    return 0;
}
