#include "record/tracing/notices.h"

#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"

/* The real code is added to it. The value holds the id too, since the kernel clears that of a
 * sender outside the pid namespace. */
enum { DISGUISE = -0x7200 };

static bool is_disguised(int signal, int code) {
    return code == DISGUISE + SI_KERNEL ||
           (signal == SIGCHLD && code >= DISGUISE + CLD_EXITED && code <= DISGUISE + CLD_CONTINUED);
}

static void expect_disguise(struct thread *receiver) {
    receiver->recorder->has_sent_notices = true;
    if (receiver->recorder->has_signalfds)
        process_stop_call(receiver->process, SYS_read);
}

static bool wants_signal(const struct thread *tracer, bool is_stop) {
    uint64_t bit = signal_bit(SIGCHLD);
    AUTO_FREE char *status = thread_read_status(tracer);
    if ((is_stop && tracer->process->child_action == CHILD_ACTION_NO_STOPS) ||
        (procfs_field(status, "SigIgn:", 16) & bit))
        return false;
    return ((procfs_field(status, "SigCgt:", 16) | procfs_field(status, "SigBlk:", 16)) & bit) ||
           tracer->tracing.tracer ||
           (tracer->state == THREAD_IN_CALL && tracer->call.made.number == SYS_rt_sigtimedwait);
}

void notices_send(struct thread *tracer, const struct child_news *news) {
    vec_each (thread, &tracer->process->threads)
        if (call_is(*thread, HOOK_WAIT) && (*thread)->task->stop == TASK_RUNNING)
            call_wake(*thread);
    if (!wants_signal(tracer, news->code >= CLD_TRAPPED))
        return;
    expect_disguise(tracer);
    siginfo_t info = {.si_signo = SIGCHLD, .si_code = DISGUISE + news->code};
    info.si_uid = news->user;
    info.si_ptr = (void *)((uint64_t)news->id << 32 |
                           (news->status & (news->code == CLD_EXITED ? 0xff : 0x7f)));
    syscall(SYS_rt_sigqueueinfo, tracer->task->tid, SIGCHLD, &info);
}

void notices_send_from_kernel(struct thread *tracee, int signal) {
    expect_disguise(tracee);
    syscall(SYS_rt_tgsigqueueinfo, tracee->process->id, tracee->task->tid, signal,
            &(siginfo_t){.si_signo = signal, .si_code = DISGUISE + SI_KERNEL});
}

int notices_learn_action(struct thread *tracer) {
    struct {
        uint64_t handler, flags, restorer, mask;
    } action;
    if (tracer->process->child_action != CHILD_ACTION_UNKNOWN)
        return 0;
    tracee_address room = scratch_claim(tracer, sizeof action);
    if (!room)
        return 0;
    TRY(INJECT_STATUS(tracer->task, SYS_rt_sigaction, SIGCHLD, 0, room, sizeof action.mask));
    TRY(memory_read_all(tracer->task, room, &action, sizeof action));
    process_stop_call(tracer->process, SYS_rt_sigaction);
    tracer->process->child_action =
        action.flags & SA_NOCLDSTOP ? CHILD_ACTION_NO_STOPS : CHILD_ACTION_STOPS;
    return 0;
}

void notices_restore(siginfo_t *info) {
    if (!is_disguised(info->si_signo, info->si_code))
        return;
    uint64_t value = (uintptr_t)info->si_ptr;
    info->si_code -= DISGUISE;
    info->si_pid = (pid_t)(value >> 32);
    info->si_ptr = NULL;
    info->si_status = (int)(uint32_t)value;
}

static int restore_in_signalfd(struct task *task, tracee_address address, int64_t size) {
    struct signalfd_siginfo info;
    for (tracee_address at = address; at + sizeof info <= address + size; at += sizeof info) {
        TRY(memory_read_all(task, at, &info, sizeof info));
        if (!is_disguised((int)info.ssi_signo, info.ssi_code))
            continue;
        info = (struct signalfd_siginfo){.ssi_signo = info.ssi_signo,
                                         .ssi_code = info.ssi_code - DISGUISE,
                                         .ssi_pid = info.ssi_ptr >> 32,
                                         .ssi_uid = info.ssi_uid,
                                         .ssi_status = info.ssi_int};
        TRY(memory_write(task, at, &info, sizeof info));
    }
    return 0;
}

int notices_restore_in_call(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    siginfo_t info;
    if (!thread->recorder->has_sent_notices || call->result <= 0)
        return 0;
    if (call->number == SYS_read && call_descriptor(thread, call->arguments[0]).is_signalfd)
        return restore_in_signalfd(thread->task, call->arguments[1], call->result);
    if (call->number != SYS_rt_sigtimedwait ||
        !call_read(thread, call->arguments[1], &info, sizeof info))
        return 0;
    notices_restore(&info);
    return memory_write(thread->task, call->arguments[1], &info, sizeof info);
}
