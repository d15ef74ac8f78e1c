#include "record/calls/buffered.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "engine/shortcut.h"
#include "record/files/objects.h"
#include "record/hooks/hooks.h"
#include "record/signals/muffle.h"

/* A write that stops has a wall time, which occasional output is worth. */
enum { MOST_OUTPUT_STOPS = 64 };

static int log_with_hook(struct thread *thread, const struct shortcut_event *done) {
    struct call *call = &thread->call;
    call->made = (struct syscall_call){.number = done->event.code, .result = done->event.result};
    memcpy(call->made.arguments, done->event.arguments, sizeof call->made.arguments);
    call->plan.row = syscall_row(call->made.number);
    call->resumable = false;
    call->buffered = true;
    call->mapped_object = done->object;
    *draft_begin(thread, TRACEFMT_EVENT_SYSCALL, TRACEFMT_REACH_NOWHERE) = done->event;
    const struct hook *hook = call_hook(call);
    if (!hook->leave || (done->object && !objects_find(thread->recorder, done->object)))
        return error_set(EFAULT, "thread %d has overwritten reprise's memory", thread->id);
    TRY(hook->leave(thread));
    TRY(draft_commit(thread->recorder));
    call->buffered = false;
    return 0;
}

static int log_event(struct task *task, struct shortcut_event *done) {
    struct thread *thread = task->owner;
    struct tracefmt_event *event = &done->event;
    thread->call.wait_goes_on = false;
    event->task = thread->id;
    event->ticks = done->ticks - thread->logged_ticks;
    if (done->needs_hook)
        return log_with_hook(thread, done);
    if (event->kind == TRACEFMT_EVENT_SYSCALL && event->code == SYS_close) {
        descriptors_forget(thread->descriptors, event->arguments[0], event->arguments[0]);
        task->space->descriptors_stamp = thread->descriptors->stamp;
    }
    if (event->kind == TRACEFMT_EVENT_SYSCALL)
        muffle_note_call(thread, event->code);
    if (done->output)
        done->output->output.stream =
            descriptors_stream(thread->descriptors, (int)event->arguments[0]);
    thread->logged_ticks = done->ticks;
    return draft_append(thread->recorder, event);
}

int buffered_start(struct thread *first) {
    struct recorder *recorder = first->recorder;
    return shortcut_start(recorder->engine, first->task, log_event, !recorder->options->unbuffered);
}

void buffered_note_output(struct thread *thread) {
    struct space *space = thread->task->space;
    if (++space->output_stops == MOST_OUTPUT_STOPS)
        space->descriptors_stamp = 0;
}

int buffered_prepare(struct thread *thread) {
    struct space *space = thread->task->space;
    if (space->descriptors_stamp == thread->descriptors->stamp)
        return 0;
    space->descriptors_stamp = thread->descriptors->stamp;
    return shortcut_set_descriptors(thread->recorder->engine, thread->task, thread->descriptors,
                                    space->output_stops >= MOST_OUTPUT_STOPS);
}
