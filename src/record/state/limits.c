#include "record/state/limits.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "tracee/procfs.h"

const char *limits_name(int resource) {
    static const char *const names[RLIM_NLIMITS] = {
        [RLIMIT_NOFILE] = "Max open files",
        [RLIMIT_AS] = "Max address space",
        [RLIMIT_DATA] = "Max data size",
    };
    return resource >= 0 && resource < RLIM_NLIMITS ? names[resource] : NULL;
}

void limits_pretend(struct process *process, int resource, struct rlimit limit) {
    static const int growing_calls[] = {SYS_mmap, SYS_mprotect, SYS_brk};
    process->limits.resources |= 1U << resource;
    process->limits.of[resource] = limit;
    if (resource != RLIMIT_NOFILE && limit.rlim_cur != RLIM_INFINITY)
        for (size_t i = 0; i < ARRAY_LENGTH(growing_calls); i++)
            process_stop_call(process, growing_calls[i]);
}

void limits_adopt(struct process *first) {
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < ARRAY_LENGTH(resources); i++) {
        struct rlimit given = procfs_limit(first->id, limits_name(resources[i]));
        struct rlimit lifted = {given.rlim_max, given.rlim_max};
        if (given.rlim_cur < given.rlim_max && prlimit(first->id, resources[i], &lifted, NULL) == 0)
            limits_pretend(first, resources[i], given);
    }
}

/* How much the limit would count if the range held nothing. */
static uint64_t usage_outside(const struct space *space, int resource, struct range range) {
    uint64_t total = 0;
    space_each (mapping, space) {
        uint64_t from = MAX(mapping->start, range.start), to = MIN(mapping->end, range.end);
        if (resource == RLIMIT_AS ||
            ((mapping->protection & PROT_WRITE) && !mapping->shared && !mapping->grows_down))
            total += mapping->end - mapping->start - (from < to ? to - from : 0);
    }
    return total;
}

static bool exceeds(const struct thread *thread, int resource, struct range replaced,
                    uint64_t length) {
    rlim_t limit = thread->process->limits.of[resource].rlim_cur;
    const struct space *space = thread->task->space;
    return limits_pretends(thread->process, resource) && limit != RLIM_INFINITY &&
           (length > limit || (space->mapped_bytes > limit - length &&
                               usage_outside(space, resource, replaced) > limit - length));
}

bool limits_forbid(const struct thread *thread, struct range replaced, uint64_t length,
                   unsigned resources) {
    return ((resources & 1U << RLIMIT_AS) && exceeds(thread, RLIMIT_AS, replaced, length)) ||
           ((resources & 1U << RLIMIT_DATA) && exceeds(thread, RLIMIT_DATA, replaced, length));
}
