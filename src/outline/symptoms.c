#include "outline/symptoms.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "syscall/call_event.h"

/* Whether the event is a wait that returned a child's status. */
static bool is_wait(const struct tracefmt_event *event) {
    return event_ends_call(event) && ((event->code == SYS_wait4 && event->result > 0) ||
                                      (event->code == SYS_waitid && event->result == 0));
}

/* Whether it leaves its thread in a call by which programs wait for a child or its output. */
static bool is_waiting(const struct tracefmt_event *event) {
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
static bool is_report(const struct tracefmt_event *event) {
    static const char *const headlines[] = {
        "ERROR: AddressSan",  "ERROR: HWAddressSan", "ERROR: LeakSan",
        "ERROR: ThreadSan",   "ERROR: MemorySan",    "ERROR: UndefinedBeh",
        "WARNING: ThreadSan", "WARNING: MemorySan",  "SUMMARY: UndefinedBehaviorSan",
    };
    const struct tracefmt_effect *text = event->code == SYS_write ? event_argument(event, 1) : NULL;
    const char *words = text ? text->data : NULL;
    size_t size = text ? text->size : 0;
    for (; size > 0 && (*words == '=' || (*words >= '0' && *words <= '9')); size--)
        words++;
    for (size_t i = 0; i < ARRAY_LENGTH(headlines); i++)
        if (size >= strlen(headlines[i]) && *words == *headlines[i] &&
            memcmp(words, headlines[i], strlen(headlines[i])) == 0)
            return true;
    return false;
}

void symptoms_note_event(struct outline_thread *thread, const struct tracefmt_event *event) {
    struct outline_process *process = thread->process;
    if (event->kind == TRACEFMT_EVENT_EXIT)
        process->ended_waiting |= thread->activity.is_waiting;
    if (event->kind == TRACEFMT_EVENT_PREEMPTION && event->reach != TRACEFMT_REACH_NOWHERE)
        process->busy_thread = event->task;
    if (event->kind != TRACEFMT_EVENT_SYSCALL_ENTRY && !event_ends_call(event))
        return;
    symptoms_note_call(thread, is_waiting(event));
    if (is_wait(event))
        process->wait_event = event->number;
    bool is_reporter = event->pc >= process->reporter_start && event->pc < process->reporter_end &&
                       event->code == SYS_write && event->arguments[0] == STDERR_FILENO;
    if (event->reach == TRACEFMT_REACH_STOP && (is_reporter || is_report(event)))
        process->report_event = event->number;
}

/* gcc's UBSan starts its one line with a source path, which may fill those 32 bytes. So whatever
 * its own code writes to standard error is a report. */
void symptoms_note_code(struct outline_process *process, const struct outline_file *file,
                        const struct tracefmt_effect *effect) {
    if (starts_with(basename(file->name), "libubsan.so")) {
        process->reporter_start = effect->map.address;
        process->reporter_end = effect->map.address + effect->map.length;
    }
}
