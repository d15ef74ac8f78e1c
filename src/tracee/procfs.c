#include "tracee/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"

enum { PATH_SIZE = 64 };

static _Atomic int shortage; /* The first one's errno. All threads draw on the same limits. */

/* Takes, and returns, a negative errno or a success. */
static int note(int status) {
    if (!shortage && (status == -EMFILE || status == -ENFILE || status == -ENOMEM))
        shortage = -status;
    return status;
}

static bool succeeded(long result) {
    return note(result < 0 ? -errno : 0) == 0;
}

int procfs_check(void) {
    if (!shortage)
        return 0;
    errno = shortage;
    return error_from_errno("cannot look at the program in /proc");
}

int procfs_open(pid_t tid, int flags, const char *name_format, ...) {
    char path[PATH_SIZE + PATH_MAX];
    int prefix = snprintf(path, sizeof path, "/proc/%d/", tid);
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(path + prefix, sizeof path - prefix, name_format, arguments);
    va_end(arguments);
    int fd = open(path, flags | O_CLOEXEC);
    return fd < 0 ? note(error_from_errno("cannot open %s", path)) : fd;
}

char *procfs_read(pid_t tid, const char *name, size_t *size) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/%s", tid, name);
    char *text;
    return note(file_read_all(path, &text, size)) < 0 ? NULL : text;
}

char *procfs_link(pid_t tid, int fd) {
    char path[PATH_SIZE], target[PATH_MAX];
    if (fd < 0)
        snprintf(path, sizeof path, "/proc/%d/exe", tid);
    else
        snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    ssize_t length = readlink(path, target, sizeof target);
    return alloc_checked(strndup(target, succeeded(length) ? length : 0));
}

DIR *procfs_list_descriptors(pid_t tid) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd", tid);
    return opendir(path);
}

int procfs_next_number(DIR *folder) {
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name >= '0' && *entry->d_name <= '9')
            return (int)strtol(entry->d_name, NULL, 10);
    return -1;
}

bool procfs_stat_descriptor(pid_t tid, int fd, struct stat *status) {
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    return succeeded(fstatat(AT_FDCWD, path, status, AT_STATX_DONT_SYNC));
}

int procfs_take_descriptor(pid_t process, int fd) {
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, process, 0);
    int taken = handle < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, handle, fd, 0);
    return taken < 0
               ? note(error_from_errno("cannot take descriptor %d of process %d", fd, process))
               : taken;
}

bool procfs_is_file_of(pid_t tid, int fd) {
    char path[PATH_SIZE];
    struct statfs system;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    return succeeded(statfs(path, &system)) && system.f_type == PROC_SUPER_MAGIC;
}

int procfs_open_path(pid_t tid, int folder, const char *path, int flags) {
    if (*path == '/')
        return procfs_open(tid, flags, "root%s", path);
    return folder == AT_FDCWD ? procfs_open(tid, flags, "cwd/%s", path)
                              : procfs_open(tid, flags, "fd/%d/%s", folder, path);
}

static rlim_t parse_limit(const char *word) {
    return strcmp(word, "unlimited") == 0 ? RLIM_INFINITY : strtoull(word, NULL, 10);
}

struct rlimit procfs_limit(pid_t tid, const char *key) {
    AUTO_FREE char *text = procfs_read(tid, "limits", NULL);
    const char *line = text ? strstr(text, key) : NULL;
    char soft[32], hard[32];
    if (!line || sscanf(line + strlen(key), "%31s %31s", soft, hard) != 2)
        return (struct rlimit){0};
    return (struct rlimit){parse_limit(soft), parse_limit(hard)};
}

uint64_t procfs_field(const char *text, const char *key, int base) {
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, strlen(key)) == 0)
            return strtoull(line + strlen(key), NULL, base);
    }
    return 0;
}

/* The name, field 2, may hold anything, so count from its closing bracket. */
static const char *find_stat_field(const char *text, int number) {
    const char *field = text ? strrchr(text, ')') : NULL;
    for (int i = 2; field && i < number; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : NULL;
}

uint64_t procfs_stat_field(const char *text, int number) {
    const char *field = find_stat_field(text, number);
    return field ? strtoull(field, NULL, 10) : 0;
}

char procfs_state(pid_t tid) {
    /* The file at the top would add up the times of all the process's threads. */
    AUTO_CLOSE int fd = procfs_open(tid, O_RDONLY, "task/%d/stat", tid);
    char text[128] = "";
    const char *field = read(fd, text, sizeof text - 1) > 0 ? find_stat_field(text, 3) : NULL;
    return field ? *field : (char)'X';
}

pid_t procfs_process_of(pid_t tid) {
    AUTO_FREE char *text = procfs_read(tid, "status", NULL);
    return (pid_t)procfs_field(text, "Tgid:", 10);
}

static uint64_t descriptor_field(pid_t tid, int fd, const char *key, int base) {
    AUTO_FREE char *name = alloc_printf("fdinfo/%d", fd);
    AUTO_FREE char *text = procfs_read(tid, name, NULL);
    return procfs_field(text, key, base);
}

uint64_t procfs_position(pid_t tid, int fd) {
    return descriptor_field(tid, fd, "pos:", 10);
}

int procfs_descriptor_flags(pid_t tid, int fd) {
    return (int)descriptor_field(tid, fd, "flags:", 8);
}

bool procfs_parse_mapping(const char *line, struct procfs_mapping *mapping) {
    char *rest;
    mapping->start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return false;
    mapping->end = strtoull(rest + 1, &rest, 16);
    mapping->protection = (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) |
                          (rest[3] == 'x' ? PROT_EXEC : 0);
    mapping->shared = rest[4] == 's';
    mapping->offset = strtoull(rest + 5, &rest, 16);
    unsigned major = strtoul(rest, &rest, 16), minor = strtoul(rest + 1, &rest, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = strtoull(rest, &rest, 10);
    mapping->name = rest + strspn(rest, " ");
    return true;
}

/* By PROCMAP_QUERY, which Linux has from 6.11 on. The text takes as long as there are mappings. */
static bool query_mapping(pid_t tid, tracee_address address, struct procfs_mapping *mapping) {
    enum { RIGHTS = PROT_READ | PROT_WRITE | PROT_EXEC, IS_SHARED = 8, OR_NEXT = 0x10 };
    struct {
        uint64_t size, flags, address, start, end, traits, page_size, offset, inode;
        uint32_t major, minor, unused[6];
    } query = {sizeof query, OR_NEXT, .address = address};
    AUTO_CLOSE int fd = procfs_open(tid, O_RDONLY, "maps");
    if (fd < 0 || ioctl(fd, _IOWR('f', 17, query), &query) != 0)
        return false;
    *mapping = (struct procfs_mapping){query.start,
                                       query.end,
                                       query.offset,
                                       query.inode,
                                       makedev(query.major, query.minor),
                                       (int)(query.traits & RIGHTS),
                                       query.traits & IS_SHARED,
                                       ""};
    return true;
}

bool procfs_find_mapping(pid_t tid, tracee_address address, struct procfs_mapping *mapping) {
    if (query_mapping(tid, address, mapping))
        return true;
    AUTO_FREE char *text = procfs_read(tid, "maps", NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (procfs_parse_mapping(line, mapping) && mapping->end > address) {
            mapping->name = "";
            return true;
        }
    return false;
}

bool procfs_is_vdso_part(const struct procfs_mapping *mapping) {
    return strcmp(mapping->name, "[vdso]") == 0 || strncmp(mapping->name, "[vvar", 5) == 0;
}
