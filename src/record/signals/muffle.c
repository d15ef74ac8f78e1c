#include "record/signals/muffle.h"

#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/state/identity.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

enum {
    STORM_SIGNALS = 8,      /* So many in a row, */
    STORM_TICKS = 1 << 12,  /* each before the thread has run for so long, */
    STORM_NS = 100000,      /* or spent so long in calls. */
    RESPITE_TICKS = 1 << 19 /* Or until the period ends. */
};

/* The index of the mask that the call brings, or -1. Setting the thread's mask would make the
 * kernel forget the one that such a call is to put back. */
static int mask_argument(const struct syscall_call *call) {
    static const struct {
        uint64_t number;
        int argument;
    } masks[] = {{SYS_rt_sigsuspend, 0}, {SYS_ppoll, 3},       {SYS_pselect6, 5},
                 {SYS_io_pgetevents, 5}, {SYS_epoll_pwait, 4}, {SYS_epoll_pwait2, 4}};
    for (size_t i = 0; i < ARRAY_LENGTH(masks); i++)
        if (masks[i].number == call->number && call->arguments[masks[i].argument])
            return masks[i].argument;
    return -1;
}

int muffle_replace_mask(struct thread *thread, tracee_address room) {
    struct call *call = &thread->call;
    int argument = mask_argument(&call->made);
    if (argument < 0 || !muffle_respite(thread))
        return 0;
    struct {
        uint64_t address, size, mask;
    } copy = {.address = call->made.arguments[argument]};
    bool is_indirect = call->made.number == SYS_pselect6 || call->made.number == SYS_io_pgetevents;
    if (is_indirect && !call_read(thread, copy.address, &copy, sizeof copy - sizeof copy.mask))
        return 0;
    if (!copy.address) {
        copy.size = sizeof copy.mask;
        TRY(task_ptrace(thread->task, PTRACE_GETSIGMASK, copy.size, &copy.mask));
    } else if (!call_read(thread, copy.address, &copy.mask, sizeof copy.mask)) {
        return 0;
    }
    call->muffled = muffle_respite(thread) & ~copy.mask;
    copy.mask |= call->muffled;
    copy.address = room + sizeof copy - sizeof copy.mask;
    call->issued.arguments[argument] = is_indirect ? room : copy.address;
    return memory_write(thread->task, room, &copy, sizeof copy);
}

/* A fork starts again for as long as any signal is pending. A pause waits for nothing else. */
static bool needs_time(const struct call *call) {
    return call->plan.row->hook == HOOK_CLONE || call->made.number == SYS_getrandom ||
           (call->plan.blocks && call->made.number != SYS_pause);
}

int muffle_begin_call(struct thread *thread) {
    struct call *call = &thread->call;
    uint64_t blocked = muffle_respite(thread) | call->hushed;
    thread->respite.issued_ns = thread->task->reported_ns;
    if (!blocked || !needs_time(call) || mask_argument(&call->made) >= 0)
        return 0;
    TRY(task_ptrace(thread->task, PTRACE_GETSIGMASK, sizeof call->own_mask, &call->own_mask));
    call->muffled = blocked & ~call->own_mask;
    blocked |= call->own_mask;
    return task_ptrace(thread->task, PTRACE_SETSIGMASK, sizeof blocked, &blocked);
}

int muffle_clear_child(const struct thread *parent, struct task *child) {
    uint64_t mask = parent->call.own_mask;
    return parent->call.muffled ? task_ptrace(child, PTRACE_SETSIGMASK, sizeof mask, &mask) : 0;
}

int muffle_end_call(struct thread *thread) {
    thread->respite.ns_in_calls += thread->task->reported_ns - thread->respite.issued_ns;
    bool was_set = mask_argument(&thread->call.made) < 0;
    int status = was_set ? muffle_clear_child(thread, thread->task) : 0;
    thread->call.muffled = thread->call.hushed = 0;
    return status;
}

/* The thread is about to go back to its work. A respite begins if its last signal was of a flood.
 */
static void set_out(struct thread *thread, uint64_t ticks) {
    thread->respite.start_ticks = ticks;
    thread->respite.end_ticks = ticks + RESPITE_TICKS;
    thread->respite.ns_in_calls = 0;
    thread->respite.period = tracer_periods();
}

/* After these the program may count on having got its signal, or on getting no more. */
static bool settles_signals(uint64_t number) {
    static const uint64_t numbers[] = {
        SYS_kill,          SYS_tkill,        SYS_tgkill,          SYS_pidfd_send_signal,
        SYS_setitimer,     SYS_alarm,        SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo,
        SYS_timer_settime, SYS_timer_delete, SYS_rt_sigprocmask};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* The respite is for the code that the handler goes back to, by a return or by siglongjmp. */
void muffle_note_call(struct thread *thread, uint64_t number, uint64_t ticks) {
    struct respite *respite = &thread->respite;
    /* A handler that the engine has entered by itself takes no time from the program. */
    if (respite->in_handler ? number == SYS_rt_sigreturn || number == SYS_rt_sigprocmask
                            : number == SYS_rt_sigreturn && respite->signals) {
        set_out(thread, ticks);
        respite->in_handler = false;
    } else if (respite->signals && settles_signals(number)) {
        respite->end_ticks = 0;
    }
}

void muffle_note_handler(struct thread *thread) {
    thread->respite.in_handler = true;
}

/* What a thread of the recording sends comes no faster than that thread runs. */
static bool can_outpace_us(const struct thread *thread, const siginfo_t *info) {
    uint64_t timers = signal_bit(SIGALRM) | signal_bit(SIGVTALRM) | signal_bit(SIGPROF);
    if (info->si_code == SI_TIMER ||
        (info->si_code == SI_KERNEL && signal_bit(info->si_signo) & timers))
        return true;
    return info->si_code <= 0 && !identity_find(thread, info->si_pid);
}

void muffle_note_signal(struct thread *thread, const siginfo_t *info) {
    struct respite *respite = &thread->respite;
    bool is_soon =
        thread->task->ticks - respite->start_ticks < STORM_TICKS && respite->ns_in_calls < STORM_NS;
    respite->in_a_row = is_soon ? respite->in_a_row + 1 : 0;
    if (respite->in_a_row < STORM_SIGNALS) {
        respite->signals = 0;
    } else if (can_outpace_us(thread, info)) {
        respite->signals |= signal_bit(info->si_signo);
    } else {
        respite->signals &= ~signal_bit(info->si_signo);
    }
    thread->task->mask_may_be_ours = respite->signals;
    set_out(thread, thread->task->ticks);
}

uint64_t muffle_respite(const struct thread *thread) {
    const struct respite *respite = &thread->respite;
    bool is_over = thread->task->ticks >= respite->end_ticks || respite->period != tracer_periods();
    return is_over ? 0 : respite->signals;
}

void muffle_review(struct thread *thread) {
    const struct call *call = &thread->call;
    if (thread->state != THREAD_IN_CALL || thread->task->stop != TASK_RUNNING || !call->may_block ||
        call->woken)
        return;
    if ((call->muffled & ~muffle_respite(thread) & ~call->hushed) ||
        (call->deadline_ns && clock_now_ns() >= call->deadline_ns))
        call_wake(thread);
}
