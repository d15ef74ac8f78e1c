/* The failpoints of reprise-failpoints. REPRISE_FAILPOINT=NAME:N:ACTION acts on the Nth arrival at
 * the failpoint NAME, or on the Nth growth of memory if NAME is "alloc". */
#include <errno.h>
#include <fcntl.h>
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

/* Makes the first counter read 0 bytes, as an evicted one does. */
static bool evict(void) {
    enum { HIGHEST_DESCRIPTOR = 1024 };
    for (int fd = 0; fd < HIGHEST_DESCRIPTOR; fd++) {
        char path[32], target[32] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[perf_event]")) {
            AUTO_CLOSE int empty = open("/dev/null", O_RDONLY);
            dup3(empty, fd, O_CLOEXEC);
            return false;
        }
    }
    abort();
}

static const struct {
    const char *name;
    bool (*run)(void);
} actions[] = {{"fail", fail}, {"pause", pause_until_continued}, {"evict", evict}};

bool failpoint(const char *name) {
    static unsigned arrivals;
    const char *setting = getenv("REPRISE_FAILPOINT");
    char wanted[32], action[32];
    unsigned nth;
    if (!setting || sscanf(setting, "%31[^:]:%u:%31s", wanted, &nth, action) != 3 ||
        strcmp(wanted, name) != 0 || ++arrivals != nth)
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
