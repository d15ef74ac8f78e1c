/* The program's own perf events. Those that count are only descriptors to read. */
#include "record/hooks/perf.h"

#include <linux/perf_event.h>
#include <string.h>

#include "base/alloc.h"
#include "base/kernel_file.h"
#include "record/hooks/hooks.h"
#include "tracee/procfs.h"

static bool is_uprobe(const struct perf_event_attr *event) {
    long type;
    return event->type >= PERF_TYPE_MAX &&
           kernel_file_number("/sys/bus/event_source/devices/uprobe/type", &type) &&
           type == event->type;
}

/* Returns NULL if the program may have it. */
static const char *objection_to(const struct thread *thread, const struct perf_event_attr *event) {
    if (event->type == PERF_TYPE_BREAKPOINT)
        return "breakpoints, since reprise needs the debug registers";
    if (is_uprobe(event))
        return "uprobes, which would change the program's code";
    if (event->sigtrap)
        return "events that raise SIGTRAP, which reprise could not tell from a fault";
    if (thread->recorder->options->setup.counter == COUNTER_PMU &&
        event->type != PERF_TYPE_SOFTWARE && event->type != PERF_TYPE_TRACEPOINT)
        return "hardware events, which could take the counter of '--counter pmu' away";
    return NULL;
}

/* Programs take ENOENT to mean that this machine lacks the event. */
static int enter_perf_open(struct thread *thread) {
    struct perf_event_attr event = {0};
    if (!call_read(thread, thread->call.made.arguments[0], &event, PERF_ATTR_SIZE_VER0))
        return 0;
    const char *objection = objection_to(thread, &event);
    if (!objection)
        return 0;
    draft_warn(thread->recorder, "perf_event_open fails with ENOENT for %s", objection);
    return call_skip(thread, -ENOENT);
}

bool perf_warn_if_event(struct thread *thread, int fd) {
    AUTO_FREE char *name = procfs_link(thread->task->tid, fd);
    if (strcmp(name, "anon_inode:[perf_event]") != 0)
        return false;
    draft_warn(thread->recorder, "mmap fails with ENODEV for a perf event, since samples and rdpmc "
                                 "are not recorded; read gives its count");
    return true;
}

const struct hook perf_hooks[SYSCALL_HOOKS] = {
    [HOOK_PERF_OPEN] = {.enter = enter_perf_open},
};
