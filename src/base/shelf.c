#include "base/shelf.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/vec.h"
#include "base/worker.h"

/* A handle is a descriptor of ours, or from FIRST_SHELVED on a keeper's number and its descriptor.
 */
enum { FIRST_SHELVED = 1 << 30, MOST_PER_KEEPER = 1 << 16, PATH_SIZE = 64 };

struct keeper {
    struct worker *worker;
    pid_t tid; /* 0 until it has a table of its own. */
    pid_t owner;
    long count;
    /* The job: to open our `fd`, which it replaces by its own or -1, or else to close its own. */
    bool opens;
    int fd, access;
};

static VEC(struct keeper *) keepers;
static pthread_mutex_t keepers_lock = PTHREAD_MUTEX_INITIALIZER;

static void serve(void *context) {
    struct keeper *keeper = context;
    char path[PATH_SIZE];
    /* A worker that got no thread runs its job on ours. */
    if (!keeper->tid && gettid() != keeper->owner && close_range(0, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        keeper->tid = gettid();
    snprintf(path, sizeof path, "/proc/self/fd/%d", keeper->fd);
    if (keeper->opens)
        keeper->fd = keeper->tid ? open(path, keeper->access | O_NONBLOCK | O_CLOEXEC) : -1;
    else
        close(keeper->fd);
}

static int ask(struct keeper *keeper, bool opens, int fd, int access) {
    keeper->opens = opens;
    keeper->fd = fd;
    keeper->access = access;
    worker_start(keeper->worker);
    worker_wait(keeper->worker);
    return keeper->fd;
}

static size_t find_room(long limit) {
    size_t index = 0;
    while (index < keepers.count && keepers.items[index]->count >= MIN(limit, MOST_PER_KEEPER))
        index++;
    if (index == keepers.count) {
        struct keeper *keeper = alloc_zeroed(sizeof *keeper);
        keeper->owner = gettid();
        keeper->worker = worker_create(serve, keeper);
        vec_push(&keepers, keeper);
    }
    return index;
}

int shelf_put(int fd, int access) {
    long limit = sysconf(_SC_OPEN_MAX);
    if (fd < limit / 4)
        return fd;
    pthread_mutex_lock(&keepers_lock);
    size_t index = find_room(limit);
    int kept = ask(keepers.items[index], true, fd, access);
    keepers.items[index]->count += kept >= 0;
    pthread_mutex_unlock(&keepers_lock);
    if (kept < 0) /* Its mode may forbid opening it again. */
        return fd;
    close(fd);
    return FIRST_SHELVED + (int)index * MOST_PER_KEEPER + kept;
}

static struct keeper *keeper_of(int handle) {
    return keepers.items[(handle - FIRST_SHELVED) / MOST_PER_KEEPER];
}

static const char *path_of(int handle, char path[PATH_SIZE]) {
    pthread_mutex_lock(&keepers_lock);
    snprintf(path, PATH_SIZE, "/proc/self/task/%d/fd/%d", keeper_of(handle)->tid,
             handle % MOST_PER_KEEPER);
    pthread_mutex_unlock(&keepers_lock);
    return path;
}

int shelf_open(int handle, int access) {
    char path[PATH_SIZE];
    int fd = handle < FIRST_SHELVED ? fcntl(handle, F_DUPFD_CLOEXEC, 0)
                                    : open(path_of(handle, path), access | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? error_from_errno("cannot open a mapped file again") : fd;
}

bool shelf_reopens(int handle) {
    return handle >= FIRST_SHELVED;
}

int shelf_stat(int handle, struct stat *status) {
    char path[PATH_SIZE];
    int result =
        handle < FIRST_SHELVED ? fstat(handle, status) : stat(path_of(handle, path), status);
    return result < 0 ? error_from_errno("cannot examine a mapped file") : 0;
}

void shelf_drop(int *handle) {
    if (*handle < FIRST_SHELVED) {
        release_descriptor(handle);
    } else {
        pthread_mutex_lock(&keepers_lock);
        ask(keeper_of(*handle), false, *handle % MOST_PER_KEEPER, 0);
        keeper_of(*handle)->count--;
        pthread_mutex_unlock(&keepers_lock);
    }
    *handle = -1;
}
