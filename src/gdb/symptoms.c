#include "gdb/symptoms.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "syscall/call_event.h"

bool symptom_is_wait(const struct tracefmt_event *event) {
    return event_ends_call(event) && ((event->code == SYS_wait4 && event->result > 0) ||
                                      (event->code == SYS_waitid && event->result == 0));
}

bool symptom_is_waiting(const struct tracefmt_event *event) {
    static const unsigned calls[] = {
        SYS_wait4,  SYS_waitid,   SYS_read,       SYS_poll,        SYS_ppoll,
        SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait, SYS_rt_sigsuspend,
    };
    /* timeout(1) can end with its child, by a signal to their group. */
    if (event->code == SYS_kill && (int)event->arguments[0] <= 0)
        return true;
    bool was_interrupted = event_ends_call(event) &&
                           (event->result == -EINTR || event->result <= -SYSCALL_ERESTARTSYS);
    if (event->kind != TRACEFMT_EVENT_SYSCALL_ENTRY && !was_interrupted)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if (event->code == calls[i])
            return true;
    return false;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* A trace has the first 32 bytes of each write, such as "==4711==ERROR: AddressSanitizer:". */
bool symptom_is_report(const struct tracefmt_event *event) {
    static const char *const headlines[] = {
        "ERROR: AddressSan",  "ERROR: HWAddressSan", "ERROR: LeakSan",
        "ERROR: ThreadSan",   "ERROR: MemorySan",    "ERROR: UndefinedBeh",
        "WARNING: ThreadSan", "WARNING: MemorySan",  "SUMMARY: UndefinedBehaviorSan",
    };
    AUTO_FREE char *text = event->code == SYS_write ? event_argument_text(event, 1) : NULL;
    const char *words = text ? text + strspn(text, "=0123456789") : NULL;
    for (size_t i = 0; words && i < ARRAY_LENGTH(headlines); i++)
        if (starts_with(words, headlines[i]))
            return true;
    return false;
}

/* gcc's UBSan starts its one line with a source path, which may fill those 32 bytes. */
bool symptom_is_reporting_library(const char *path) {
    return starts_with(basename(path), "libubsan.so");
}
