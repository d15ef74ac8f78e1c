#include "record/buffered.h"

#include <sys/syscall.h>

#include "base/error.h"
#include "engine/shortcut.h"
#include "record/draft.h"

static int log_event(struct task *task, struct tracefmt_event *event, uint64_t ticks) {
    struct thread *thread = task->owner;
    if (event->kind == TRACEFMT_EVENT_SYSCALL && event->code == SYS_close) {
        descriptors_forget(thread->descriptors, event->arguments[0], event->arguments[0]);
        task->space->descriptors_stamp = thread->descriptors->stamp;
    }
    event->task = thread->id;
    event->ticks = ticks - thread->logged_ticks;
    thread->logged_ticks = ticks;
    return draft_append(thread->recorder, event);
}

int buffered_start(struct thread *first) {
    struct recorder *recorder = first->recorder;
    return shortcut_start(recorder->engine, first->task, log_event, !recorder->options->unbuffered);
}

int buffered_prepare(struct thread *thread) {
    struct space *space = thread->task->space;
    if (space->descriptors_stamp == thread->descriptors->stamp)
        return 0;
    space->descriptors_stamp = thread->descriptors->stamp;
    return shortcut_set_descriptors(thread->recorder->engine, thread->task, thread->descriptors);
}
