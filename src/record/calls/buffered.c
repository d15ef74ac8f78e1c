#include "record/calls/buffered.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "engine/shortcut.h"
#include "record/aio/contexts.h"
#include "record/calls/calls.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/files/streams.h"
#include "record/signals/muffle.h"

static int log_with_hook(struct thread *thread, const struct shortcut_event *done) {
    struct call *call = &thread->call;
    call->made = (struct syscall_call){.number = done->event.code, .result = done->event.result};
    memcpy(call->made.arguments, done->event.arguments, sizeof call->made.arguments);
    call->plan.row = syscall_row(call->made.number);
    call_set_phase(thread, CALL_BUFFERED);
    call->mapped_object = done->object;
    *draft_begin(thread, TRACEFMT_EVENT_SYSCALL, TRACEFMT_REACH_NOWHERE) = done->event;
    const struct hook *hook = call_hook(call);
    if (!hook->leave || (done->object && !objects_find(thread->recorder, done->object)))
        return error_set(EFAULT, "thread %d has overwritten reprise's memory", thread->id);
    TRY(hook->leave(thread));
    TRY(draft_commit(thread->recorder));
    call_set_phase(thread, CALL_OVER);
    return 0;
}

static int log_event(struct task *task, struct shortcut_event *done) {
    struct thread *thread = task->owner;
    struct tracefmt_event *event = &done->event;
    if (thread->call.phase != CALL_OVER)
        call_set_phase(thread, CALL_OVER);
    outsiders_follow_run(thread, done->precedes_opening, true);
    event->task = thread->id;
    event->ticks = done->ticks - thread->logged_ticks;
    if (done->needs_hook)
        return log_with_hook(thread, done);
    if (event->kind == TRACEFMT_EVENT_SYSCALL && event->code == SYS_close) {
        descriptors_forget(thread_descriptors(thread), event->arguments[0], event->arguments[0]);
        task->space->descriptors_stamp = thread_descriptors(thread)->stamp;
    }
    if (event->kind == TRACEFMT_EVENT_SYSCALL)
        muffle_note_call(thread, event->code);
    if (done->output)
        done->output->output.stream =
            descriptors_stream(thread_descriptors(thread), (int)event->arguments[0]);
    thread->logged_ticks = done->ticks;
    return draft_append(thread->recorder, event);
}

int buffered_start(struct thread *first) {
    struct recorder *recorder = first->recorder;
    return shortcut_start(recorder->engine, first->task, log_event, !recorder->options->unbuffered);
}

int buffered_prepare(struct thread *thread) {
    struct space *space = thread->task->space;
    thread->task->next_call_stops |= aio_is_pending(thread);
    if (space->descriptors_stamp == thread_descriptors(thread)->stamp)
        return 0;
    space->descriptors_stamp = thread_descriptors(thread)->stamp;
    return shortcut_set_descriptors(thread->recorder->engine, thread->task,
                                    thread_descriptors(thread), streams_are_buffered(space));
}
