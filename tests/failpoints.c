/* The failpoints of reprise-failpoints. REPRISE_FAILPOINT=NAME:N:ACTION acts on the Nth arrival at
 * the failpoint NAME, or on the Nth growth of memory if NAME is "alloc", or on the Nth call
 * that takes room under $REPRISE_TRACE_DIR if it is "trace_write". An N of 0 is every one.
 * REPRISE_SNAPSHOTS=DENSITY:SEED makes snapshots due at random. With REPRISE_CUT_FINELY, a replay
 * is cut into all the pieces that it can be. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/failpoint.h"

static bool fail(void) {
    errno = ENOMEM;
    return true;
}

static bool pause_until_continued(void) {
    raise(SIGSTOP);
    return false;
}

static bool dawdle(void) {
    usleep(300000);
    return false;
}

/* Makes counters read 0 bytes, as evicted ones do. */
static bool evict_up_to(int most) {
    enum { HIGHEST_DESCRIPTOR = 1024 };
    int count = 0;
    for (int fd = 0; fd < HIGHEST_DESCRIPTOR && count < most; fd++) {
        char path[32], target[32] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[perf_event]")) {
            AUTO_CLOSE int empty = open("/dev/null", O_RDONLY);
            dup3(empty, fd, O_CLOEXEC);
            count++;
        }
    }
    if (count == 0)
        abort();
    return false;
}

static bool evict(void) {
    return evict_up_to(1);
}

static bool evict_all(void) {
    return evict_up_to(INT_MAX);
}

static const struct {
    const char *name;
    bool (*run)(void);
} actions[] = {{"fail", fail},
               {"pause", pause_until_continued},
               {"dawdle", dawdle},
               {"evict", evict},
               {"evict_all", evict_all}};

/* The odds fall, so that a long run gets only a few more than a short one. */
static bool is_snapshot_due(void) {
    enum { HEAD_START = 40 };
    static unsigned chances, seed;
    const char *setting = getenv("REPRISE_SNAPSHOTS");
    unsigned density, first_seed;
    if (!setting || sscanf(setting, "%u:%u", &density, &first_seed) != 2)
        return false;
    if (chances++ == 0)
        seed = first_seed;
    return chances == 1 || rand_r(&seed) % (chances + HEAD_START) < density;
}

bool failpoint(const char *name) {
    if (strcmp(name, "snapshot_due") == 0)
        return is_snapshot_due();
    if (strcmp(name, "cut_finely") == 0)
        return getenv("REPRISE_CUT_FINELY");
    static _Atomic unsigned arrivals;
    const char *setting = getenv("REPRISE_FAILPOINT");
    char wanted[32], action[32];
    unsigned nth;
    if (!setting || sscanf(setting, "%31[^:]:%u:%31s", wanted, &nth, action) != 3 ||
        strcmp(wanted, name) != 0 || (++arrivals != nth && nth != 0))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
        if (strcmp(actions[i].name, action) == 0)
            return actions[i].run();
    abort();
}

void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
void *__real_reallocarray(void *old, size_t count, size_t size),
    *__wrap_reallocarray(void *old, size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return failpoint("alloc") ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return failpoint("alloc") ? NULL : __real_realloc(old, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size) {
    return failpoint("alloc") ? NULL : __real_reallocarray(old, count, size);
}

static bool disk_is_full(int fd) {
    const char *traces = getenv("REPRISE_TRACE_DIR");
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!traces || readlink(link, path, sizeof path - 1) < 0 ||
        strncmp(path, traces, strlen(traces)) != 0 || !failpoint("trace_write"))
        return false;
    fputs("failing a write\n", stderr);
    errno = ENOSPC;
    return true;
}

ssize_t __real_pwrite(int fd, const void *bytes, size_t size, off_t offset),
    __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int __real_ftruncate(int fd, off_t size), __wrap_ftruncate(int fd, off_t size);
int __real_renameat(int from, const char *old_name, int to, const char *new_name),
    __wrap_renameat(int from, const char *old_name, int to, const char *new_name);
int __real_openat(int folder, const char *name, int flags, mode_t mode),
    __wrap_openat(int folder, const char *name, int flags, mode_t mode);

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset) {
    if (!disk_is_full(fd))
        return __real_pwrite(fd, bytes, size, offset);
    __real_pwrite(fd, bytes, size / 2, offset);
    return -1;
}

int __wrap_ftruncate(int fd, off_t size) {
    return disk_is_full(fd) ? -1 : __real_ftruncate(fd, size);
}

int __wrap_renameat(int from, const char *old_name, int to, const char *new_name) {
    return disk_is_full(to) ? -1 : __real_renameat(from, old_name, to, new_name);
}

int __wrap_openat(int folder, const char *name, int flags, mode_t mode) {
    return flags & O_CREAT && disk_is_full(folder) ? -1 : __real_openat(folder, name, flags, mode);
}
