#include "record/attach/sleepers.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "record/attach/bedtime.h"
#include "record/attach/vdso.h"
#include "record/attach/vdso_tail.h"
#include "record/calls/calls.h"
#include "record/calls/remainder.h"
#include "record/hooks/waits.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/memory.h"

enum { NS_PER_MS = 1000000, RED_ZONE_BYTES = 128 };

/* ---- Attaching ---- */

/* The kernel does not say which call a restart_syscall resumes, but its arguments are still there.
 * Only the outputs matter. A futex has none, and loses nothing by being taken for a poll. */
static uint64_t guess_resumed_call(const uint64_t *arguments) {
    enum { MOST_POLLED = 1 << 20 };
    if ((int64_t)arguments[0] < PAGE_BYTES || arguments[0] >> 31 == 1)
        return SYS_clock_nanosleep;
    return arguments[1] > MOST_POLLED ? SYS_nanosleep : SYS_poll;
}

static void plan_call(struct thread *thread) {
    struct call *call = &thread->call;
    struct syscall_memory memory = call_memory(thread);
    syscall_plan_make(&call->plan, &call->made, &memory);
    call->issued = call->made;
    call->may_block = call->plan.blocks;
    call->woken = true;
    call->entered_ns = call->returned_ns = clock_now_ns();
}

void sleepers_note(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    struct syscall_call *made = &call->made;
    made->number = call->shown_number = task->kernel.orig_rax;
    made->result = (int64_t)task->registers.general[RAX];
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        made->arguments[i] = task->registers.general[argument_registers[i]];
    call->was_stopped = task->group_stopped;
    if (!call->wait_start_ns || !bedtime_holds(thread->id, thread->sleeps))
        call->wait_start_ns = clock_now_ns();
    call_set_phase(thread, CALL_OVER);
    if ((int64_t)made->number < 0 || !syscall_interrupted(made->result))
        return;
    if (made->number == SYS_restart_syscall)
        made->number = guess_resumed_call(made->arguments);
    else if (made->number == SYS_poll && (int)made->arguments[2] < 0)
        made->result = -SYSCALL_ERESTARTNOHAND; /* Made anew, it can have scratch memory. */
    call_set_phase(thread, CALL_INTERRUPTED);
}

int sleepers_adopt(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    bool may_be_short = call->made.result > 0 && remainder_can_follow(&call->made);
    if (may_be_short || call->phase == CALL_INTERRUPTED)
        plan_call(thread);
    if (!may_be_short)
        return 0;
    /* It seems to have just returned, and calls/remainder.h does the rest. */
    call->may_block = !call_descriptor(thread, call->made.arguments[0]).never_blocks;
    TRY(inject_enter_call(task));
    TRY(task_cancel_call(task));
    TRY(task_load_registers(task, &task->registers, (int64_t)call->made.number));
    call_set_phase(thread, CALL_ENTERED);
    call_set_phase(thread, CALL_IN_KERNEL);
    thread->state = THREAD_IN_CALL;
    return 0;
}

/* ---- Letting go ---- */

/* The recorder has asked for the rest of a transfer, and would go on asking. */
static void keep_rest(struct thread *thread) {
    struct call *call = &thread->call;
    bool is_flat = call->made.number == SYS_read || call->made.number == SYS_recvfrom;
    call->was_stopped = true;
    if (call->issued.number != call->made.number || call->made.number == SYS_sendmmsg ||
        call->made.number == SYS_recvmmsg || (call->plan.buffers.count > 0 && !is_flat))
        return;
    thread->rest = call->issued;
    thread->rest.result = call->transferred;
    if (is_flat)
        thread->rest.arguments[1] += call->made.arguments[1] - call->whole.arguments[1];
    scratch_keep(thread->task->space, call->scratch);
}

int sleepers_wake(struct thread *thread) {
    struct call *call = &thread->call;
    struct task *task = thread->task;
    if (task->stop == TASK_RUNNING || call->phase == CALL_FETCHING) {
        call_wake(thread);
        return 0;
    }
    if (task->stop == TASK_CALL_EXIT && call->phase == CALL_IN_KERNEL && call->transferred) {
        TRY(task_fetch_registers(task));
        if (syscall_interrupted((int64_t)task->kernel.rax))
            keep_rest(thread);
    }
    return call_continue(thread);
}

/* On the stack, for vdso_tail.S. */
struct finish_frame {
    struct timespec timeout;
    uint64_t done, arguments[CALL_ARGUMENTS], pc;
};

/* The program counts on finding its arguments in their registers afterwards. So a call with other
 * ones is made from code that puts them back. `timeout_argument` is to point at `timeout`, or is
 * -1.
 */
static int finish_elsewhere(struct task *task, struct syscall_call rest, int timeout_argument,
                            struct timespec timeout) {
    struct tracefmt_registers *registers = &task->registers;
    int64_t tail = vdso_find_tail(task);
    TRY(tail < 0 ? (int)tail : 0);
    tracee_address pc = tail + VDSO_TAIL_FINISH + SYSCALL_LENGTH, sp = registers->general[RSP];
    struct finish_frame frame = {.pc = registers->pc};
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        frame.arguments[i] = registers->general[argument_registers[i]];
    if (registers->pc == pc) /* It has been let go in this call before. */
        TRY(memory_read_all(task, sp, &frame, sizeof frame));
    else
        sp -= RED_ZONE_BYTES + sizeof frame;
    frame.timeout = timeout;
    frame.done += rest.result;
    TRY(memory_write(task, sp, &frame, sizeof frame));
    if (timeout_argument >= 0)
        rest.arguments[timeout_argument] = sp + offsetof(struct finish_frame, timeout);
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers->general[argument_registers[i]] = rest.arguments[i];
    registers->general[RSP] = sp;
    registers->pc = pc;
    return 0;
}

/* For a wait whose timeout the kernel would start anew. */
static int shorten(struct thread *thread, int argument, bool is_in_ms) {
    const struct call *call = &thread->call;
    struct syscall_call rest = call->made;
    struct timespec left = {0};
    int64_t waited_ns = (int64_t)(clock_now_ns() - call->wait_start_ns);
    int timeout_ms = (int)rest.arguments[argument];
    rest.result = 0;
    if (is_in_ms) {
        rest.arguments[argument] = MAX(timeout_ms - waited_ns / NS_PER_MS, 0);
        return timeout_ms > 0 ? finish_elsewhere(thread->task, rest, -1, left) : 0;
    }
    if (!call_read(thread, rest.arguments[argument], &left, sizeof left) ||
        (uint64_t)left.tv_sec > INT32_MAX)
        return 0;
    int64_t left_ns = MAX(left.tv_sec * NS_PER_SECOND + left.tv_nsec - waited_ns, 0);
    left = (struct timespec){left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
    return finish_elsewhere(thread->task, rest, argument, left);
}

/* A sleep has left the time that remains in the program's memory. */
static int sleep_for_rest(struct thread *thread, int argument) {
    struct syscall_call rest = thread->call.made;
    struct timespec left;
    rest.result = 0;
    return call_read(thread, rest.arguments[argument + 1], &left, sizeof left)
               ? finish_elsewhere(thread->task, rest, argument, left)
               : 0;
}

/* After a failure of the recorder's own, a call may have been left anywhere. */
static void find_interruption(struct thread *thread) {
    struct call *call = &thread->call;
    struct tracefmt_registers *registers = &thread->task->registers;
    if (call->phase == CALL_RESTARTING && call->restart_pc == registers->pc &&
        call->restart_ticks == thread->task->ticks)
        registers->pc += SYSCALL_LENGTH;
    else if (call->phase == CALL_ENTERED)
        call->made.result = -SYSCALL_ERESTARTNOINTR;
    else if (call->phase == CALL_RETURNED)
        call_return(thread, call->made.result);
    else if (call->phase != CALL_INTERRUPTED)
        call->made.result = 0;
}

int sleepers_hand_over(struct thread *thread, int64_t *number) {
    struct call *call = &thread->call;
    uint64_t *result = &thread->task->registers.general[RAX];
    *number = -1;
    if (thread->rest.result) {
        TRY(finish_elsewhere(thread->task, thread->rest, -1, (struct timespec){0}));
        *number = (int64_t)thread->rest.number;
        *result = -SYSCALL_ERESTARTNOHAND;
        return 0;
    }
    find_interruption(thread);
    if (!syscall_interrupted(call->made.result))
        return 0;
    *number = (int64_t)call->shown_number;
    *result = call->made.result;
    /* The kernel's own note of the call is no use if it points at scratch memory. */
    bool resumes = call->made.result == -SYSCALL_ERESTART_RESTARTBLOCK;
    if (resumes ? !call->relocation.start : call->made.result == -EINTR && call->was_stopped)
        return 0;
    if (resumes)
        *number = (int64_t)call->made.number;
    if (resumes || call->made.result == -EINTR)
        *result = -SYSCALL_ERESTARTNOHAND;
    if (!thread->recorder->outcome->started)
        return 0;
    if (resumes && (*number == SYS_nanosleep || *number == SYS_clock_nanosleep))
        return sleep_for_rest(thread, *number == SYS_nanosleep ? 0 : 2);
    const struct timed_wait *wait = timed_wait_of(*number);
    return wait && !wait->counts_down ? shorten(thread, wait->argument, wait->unit_ns == NS_PER_MS)
                                      : 0;
}
