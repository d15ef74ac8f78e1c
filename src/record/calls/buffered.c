#include "record/calls/buffered.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "engine/shortcut.h"
#include "record/aio/contexts.h"
#include "record/calls/away.h"
#include "record/calls/calls.h"
#include "record/events/timing.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/files/snapshots.h"
#include "record/files/streams.h"
#include "record/signals/muffle.h"
#include "record/state/queue.h"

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
    thread->task->space->descriptors_stamp = thread_descriptors(thread)->stamp;
    TRY(draft_commit(thread->recorder));
    call_set_phase(thread, CALL_OVER);
    return 0;
}

static void follow_turn(struct thread *thread, struct shortcut_event *done) {
    struct tracefmt_event *event = &done->event;
    const struct turn *turn = done->turn;
    if (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT) {
        done->ticks = thread->logged_ticks;
        timing_stamp(thread->lane, event, turn->began_ns, turn->returned_ns);
        away_note_waking(thread, turn->began_ns);
        return;
    }
    thread->adrift = false;
    timing_stamp(thread->lane, event, turn->ended_ns, 0);
    snapshots_note_run(thread, turn->ended_ns);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        away_note_sleep(thread, event, turn->ended_ns);
}

static void begin_turn(struct task *task, uint64_t ns) {
    struct thread *thread = task->owner;
    struct lane *lane = thread->lane;
    if (lane->current->task->stop != TASK_RUNNING && thread_has_work(lane->current))
        queue_add(lane->current, RANK_WOKEN);
    lane->current = thread;
    lane->turn_ns = lane->ran_from_ns = ns;
    timing_note_turn(lane, ns);
}

static int log_event(struct task *task, struct shortcut_event *done) {
    struct thread *thread = task->owner;
    struct tracefmt_event *event = &done->event;
    if (thread->call.phase != CALL_OVER)
        call_set_phase(thread, CALL_OVER);
    outsiders_follow_run(thread, done->precedes_opening, true);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY && !syscall_row(event->code))
        return error_set(EFAULT, "thread %d has overwritten reprise's memory", thread->id);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY || event->kind == TRACEFMT_EVENT_SYSCALL_EXIT ||
        event->kind == TRACEFMT_EVENT_PREEMPTION)
        follow_turn(thread, done);
    event->task = thread->id;
    event->ticks = done->ticks - thread->logged_ticks;
    if (done->needs_hook)
        return log_with_hook(thread, done);
    if (event->kind == TRACEFMT_EVENT_SYSCALL && event->code == SYS_close) {
        descriptors_forget(thread_descriptors(thread), event->arguments[0], event->arguments[0]);
        task->space->descriptors_stamp = thread_descriptors(thread)->stamp;
    }
    if (event->kind == TRACEFMT_EVENT_SYSCALL)
        muffle_note_call(thread, event->code, done->ticks);
    thread->process->transfers += event->kind == TRACEFMT_EVENT_SYSCALL &&
                                  (event->code == SYS_read || event->code == SYS_write);
    if (done->output)
        done->output->output.stream =
            descriptors_stream(thread_descriptors(thread), (int)event->arguments[0]);
    thread->logged_ticks = done->ticks + done->repeat_ticks;
    TRY(draft_append(thread->recorder, event));
    return done->repeat_count ? draft_repeat(thread->recorder, event, done->repeats,
                                             done->repeat_count, done->repeat_ticks)
                              : 0;
}

int buffered_start(struct thread *first) {
    struct recorder *recorder = first->recorder;
    static const struct shortcut_recorder hooks = {log_event, away_set_terms, begin_turn};
    return shortcut_start(recorder->engine, first->task, &hooks, !recorder->options->unbuffered);
}

int buffered_prepare(struct thread *thread) {
    struct space *space = thread->task->space;
    thread->task->next_call_stops |=
        aio_is_pending(thread) || thread->call.phase == CALL_RESTARTING;
    away_prepare(thread);
    if (space->descriptors_stamp == thread_descriptors(thread)->stamp)
        return 0;
    space->descriptors_stamp = thread_descriptors(thread)->stamp;
    return shortcut_set_descriptors(thread->lane->engine, thread->task, thread_descriptors(thread),
                                    streams_are_buffered(space));
}
