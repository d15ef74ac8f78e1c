#include "base/debug.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"

_Thread_local struct debug_place debug_place;

/* The linker gathers every DEBUG_LOG between these. */
extern struct debug_site first_site[] __asm__("__start_debug_sites") __attribute__((weak)),
    end_of_sites[] __asm__("__stop_debug_sites") __attribute__((weak));

/* The path below src, without its extension. */
static char *module_of(const char *file) {
    for (const char *found; (found = strstr(file, "src/"));)
        file = found + strlen("src/");
    return alloc_printf("%.*s", (int)strcspn(file, "."), file);
}

void debug_fail(const char *file, int line, const char *condition) {
    AUTO_FREE char *module = module_of(file);
    log_allow_waiting(true);
    log_message("internal error at event %lu, thread %u: %s:%d expects %s\n"
                "this is a bug in reprise; REPRISE_LOG=all shows what led to it",
                debug_place.event, debug_place.thread, module, line, condition);
    abort();
}

static bool turn_on(const char *name) {
    AUTO_FREE char *part = alloc_printf("/%s/", name);
    bool is_known = false;
    for (struct debug_site *site = first_site; site < end_of_sites; site++) {
        AUTO_FREE char *module = module_of(site->file);
        AUTO_FREE char *path = alloc_printf("/all/%s/", module);
        if (strstr(path, part))
            site->is_on = is_known = true;
    }
    return is_known;
}

int debug_log_start(const char *modules) {
    AUTO_FREE char *list = alloc_printf("%s", modules);
    for (char *rest = list, *name; (name = strsep(&rest, ", "));)
        if (*name && !turn_on(name))
            return error_hint(error_set(EINVAL, "REPRISE_LOG names '%s', which has no log", name),
                              "choose folders or files of the source, such as record, replay, "
                              "engine or signals, or else all");
    return 0;
}

void debug_log(const char *file, const char *format, ...) {
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    AUTO_FREE char *module = module_of(file);
    log_message("[%s %lu %u] %s", module, debug_place.event, debug_place.thread, text);
    errno = saved_errno;
}
