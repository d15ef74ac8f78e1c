/* debug.h: assertions, and the debug log. Both say which thread and event reprise was busy with.
 *
 * Assert only what would be reprise's own bug. A killed task, a bad pointer and a damaged trace are
 * ordinary input, and get an error. Assertions are in every build. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The recorder and the replayer keep this up to date. Ids are as in the trace, and 0 is none. */
extern _Thread_local struct debug_place {
    uint32_t thread;
    uint64_t event;
} debug_place;

#define ASSERT(condition) ((condition) ? (void)0 : debug_fail(__FILE__, __LINE__, #condition))
_Noreturn void debug_fail(const char *file, int line, const char *condition);

/* Turns on the log of `modules`, with commas between. A module is a folder or a file under src,
 * such as `record`, `signals` or `engine/seals`, or else `all`. Fails for one that logs nothing. */
int debug_log_start(const char *modules);

/* The arguments are evaluated only if the file's log is on. */
#define DEBUG_LOG(...)                                                                             \
    do {                                                                                           \
        __attribute__((section("debug_sites"))) static struct debug_site site = {__FILE__, false}; \
        if (site.is_on)                                                                            \
            debug_log(site.file, __VA_ARGS__);                                                     \
    } while (0)

struct debug_site {
    const char *file;
    bool is_on;
} __attribute__((aligned(16)));

void debug_log(const char *file, const char *format, ...) __attribute__((format(printf, 2, 3)));
