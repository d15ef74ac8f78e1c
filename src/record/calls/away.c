#include "record/calls/away.h"

#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "record/aio/contexts.h"
#include "record/calls/calls.h"
#include "record/signals/delivery.h"
#include "record/state/queue.h"
#include "record/state/scratch.h"

/* The recorder looks for outsiders before a thread runs, and one that comes back by itself misses
 * that look. So its space must have run more recently than an outsider could have answered it. */
enum { PATIENCE_NS = 250000, PATIENCE_IF_SHARED_NS = 60000, SMALLEST_ROOM = 1024 };

void away_prepare(struct thread *thread) {
    uint64_t wanted =
        MIN(shortcut_wanted_room(thread->lane->engine, thread->task), (uint64_t)LARGEST_ROOM);
    if (wanted <= thread->room.end - thread->room.start)
        return;
    scratch_give_back(thread->task->space, &thread->room);
    thread->room = scratch_borrow(thread->task, MAX(wanted, SMALLEST_ROOM));
}

void away_set_terms(struct task *task, struct turn_terms *terms) {
    struct thread *thread = task->owner;
    struct recorder *recorder = thread->recorder;
    const struct outline_space *space = thread_traced_space(thread);
    terms->gives_way = !recorder->chaos && !thread->filters && !thread->is_strict &&
                       !thread->tracing.tracer && recorder->threads.count > 1;
    terms->has_rivals = queue_has_stopped_rival(thread->lane);
    terms->room = thread->room;
    if (!recorder->chaos && !recorder->has_tracers && !recorder->has_outside_memory &&
        !recorder->serves_files && !thread->lane->in_respite && !aio_is_pending(thread) &&
        thread_is_like_its_space(thread))
        terms->patience_ns = space && space->shared ? PATIENCE_IF_SHARED_NS : PATIENCE_NS;
}

void away_note_sleep(struct thread *thread, const struct tracefmt_event *event, uint64_t ns) {
    struct call *call = &thread->call;
    scratch_release(thread);
    *call = (struct call){
        .made.number = event->code,
        .plan = {.row = syscall_row(event->code), .buffers = call->plan.buffers, .blocks = true},
        .shown_number = event->code,
        .may_block = true,
        .entered_ns = ns,
        .returned_ns = ns,
        .wait_start_ns = ns,
        .kept_fd = -1,
    };
    call->plan.buffers.count = thread->vector_state.count = 0;
    memcpy(call->made.arguments, event->arguments, sizeof call->made.arguments);
    call_forget_disturbance(thread);
    call_set_phase(thread, CALL_AWAY);
    thread->state = THREAD_IN_CALL;
}

void away_note_waking(struct thread *thread, uint64_t ns) {
    thread->respite.ns_in_calls += ns - thread->call.entered_ns;
    thread->state = THREAD_READY;
}

int away_claim(struct thread *thread, struct stop *stop) {
    struct call *call = &thread->call;
    struct claimed_call claimed;
    TRY(shortcut_claim(thread->lane->engine, thread->task, stop, &claimed));
    if (call->phase != CALL_AWAY)
        return 0;
    call->woken |= thread->task->stop == TASK_TRAPPED;
    call->returned_ns = MAX(claimed.returned_ns, call->entered_ns);
    if (claimed.uses_room) {
        call->relocation = thread->room;
        thread->room = (struct range){0};
    }
    thread->respite.ns_in_calls += call->returned_ns - call->entered_ns;
    /* The others may have seen it as asleep for a while, so the signal must interrupt its call. */
    if (claimed.issued.result == -SYSCALL_ERESTARTNOINTR && stop->kind == STOP_SIGNAL) {
        TRY(signals_put_back(thread, stop->signal.si_signo));
        stop->kind = STOP_PAUSED;
        claimed.issued.result = RUNTIME_NOT_RUN;
    }
    return call_take_over(thread, &claimed.issued);
}
