#include "record/state/identity.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"

static struct ids parse_ids(const char *status, const char *key, pid_t ours) {
    struct ids ids = {.at = {ours}};
    char *rest = status ? strstr(status, key) : NULL;
    if (rest)
        rest += strlen(key);
    for (size_t level = 0; rest && *rest == '\t' && level < MOST_LEVELS; level++)
        ids.at[ids.depth = level] = (pid_t)strtol(rest, &rest, 10);
    return ids;
}

static struct ids read_ids(const struct thread *thread, const char *key, pid_t ours) {
    AUTO_FREE char *status = thread_read_status(thread);
    return parse_ids(status, key, ours);
}

pid_t identity_in_status(const char *status, const char *key, size_t depth) {
    struct ids ids = parse_ids(status, key, 0);
    return ids.at[depth < ids.depth ? depth : ids.depth];
}

/* Only an exec changes them, and then all at once. */
static struct ids thread_ids(const struct thread *thread) {
    struct thread *own = thread->task->owner;
    if (own->ids.at[0] != thread->task->tid)
        own->ids = read_ids(thread, "\nNSpid:", thread->id);
    return own->ids;
}

pid_t identity_of_thread(const struct thread *thread) {
    struct ids ids = thread_ids(thread);
    return ids.at[ids.depth];
}

pid_t identity_of_process(const struct thread *thread) {
    struct ids ids = read_ids(thread, "\nNStgid:", thread->process->id);
    return ids.at[ids.depth];
}

size_t identity_depth(const struct thread *thread) {
    return thread_ids(thread).depth;
}

static ino_t namespace_of(const struct thread *thread) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/ns/pid", thread->task->tid);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_ino : 0;
}

struct thread *identity_find(const struct thread *caller, pid_t id) {
    size_t depth = identity_depth(caller);
    if (depth == 0)
        return thread_find(caller->recorder, id);
    struct thread *deeper = NULL;
    vec_each (other, &caller->recorder->threads) {
        struct ids ids = (*other)->state < THREAD_DYING ? thread_ids(*other) : (struct ids){0};
        if (ids.depth < depth || ids.at[depth] != id)
            continue;
        if (ids.depth > depth)
            deeper = *other;
        else if (namespace_of(*other) == namespace_of(caller))
            return *other;
    }
    return deeper;
}
