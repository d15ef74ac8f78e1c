/* The program's ptrace calls. A task has one tracer, and that is reprise, so the kernel never sees
 * them: see state/tracing.h. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/error.h"
#include "record/hooks/hooks.h"
#include "record/state/identity.h"
#include "record/state/scratch.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "record/tracing/relation.h"
#include "record/tracing/views.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

static int refuse_outsider(struct thread *thread) {
    draft_warn(thread->recorder,
               "ptrace fails with EPERM where the other process is outside the recording");
    return -EPERM;
}

static int trace_me(struct thread *thread) {
    if (thread->tracing.tracer)
        return -EPERM;
    struct thread *parent = relation_find_parent(thread);
    if (!parent)
        return refuse_outsider(thread);
    relation_attach(parent, thread, false, 0);
    return 0;
}

/* As on a kernel that cannot suspend filters. */
static int check_options(uint64_t options) {
    return options & ~(uint64_t)(PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP) ? -EINVAL : 0;
}

/* The kernel asks the same of process_vm_readv as of an attach, security modules included. */
static int check_access(struct thread *thread, pid_t id) {
    tracee_address room = scratch_claim(thread, sizeof(struct iovec));
    if (!room)
        return -ENOMEM;
    TRY(memory_write(thread->task, room, &(struct iovec){NULL, 1}, sizeof(struct iovec)));
    int status = INJECT_STATUS(thread->task, SYS_process_vm_readv, id, room, 1, room, 1);
    return status == -EPERM || status == -ESRCH ? status : 0;
}

static int refuse_stranger(struct thread *thread, pid_t id) {
    if (id <= 0 || INJECT(thread->task, SYS_getpgid, id) < 0)
        return -ESRCH;
    /* A thread that has just ended is no reason for a warning. */
    bool has_ended = identity_depth(thread) > 0 || strchr("ZX", procfs_state(id));
    vec_each (other, &thread->recorder->threads)
        has_ended |= (*other)->id == id && (*other)->state != THREAD_UNRECORDED;
    return has_ended ? -EPERM : refuse_outsider(thread);
}

static int attach(const struct request *request, pid_t id) {
    struct thread *tracer = request->tracer, *tracee = identity_find(tracer, id);
    bool seizes = request->number == PTRACE_SEIZE;
    if (!tracee)
        return refuse_stranger(tracer, id);
    if (seizes && (request->address || (request->data & ~(uint64_t)PTRACE_O_MASK)))
        return -EIO;
    TRY(check_options(seizes ? request->data : 0));
    if (tracee->process == tracer->process || tracee->tracing.tracer)
        return -EPERM;
    TRY(check_access(tracer, id));
    relation_attach(tracer, tracee, seizes, seizes ? request->data : 0);
    if (!seizes) {
        tracee->tracing.stop_code = SI_KERNEL;
        halts_request(tracee, DUE_SIGSTOP);
    }
    return 0;
}

static int resume(const struct request *request) {
    bool steps = request->number == PTRACE_SINGLESTEP || request->number == PTRACE_SINGLEBLOCK ||
                 request->number == PTRACE_SYSEMU_SINGLESTEP;
    if (request->data >= NSIG)
        return -EIO;
    if (steps && !recorder_has_ticks(request->tracer->recorder)) {
        draft_warn(request->tracer->recorder,
                   "single steps fail with EIO: they need '--counter soft'");
        return -EIO;
    }
    if (request->number == PTRACE_DETACH)
        relation_detach(request->tracee, (int)request->data);
    else /* As on a CPU that cannot step by blocks. */
        halts_let_go(request->tracee,
                     request->number == PTRACE_SINGLEBLOCK ? PTRACE_SINGLESTEP : request->number,
                     (int)request->data);
    return 0;
}

static int64_t serve_halted(const struct request *request) {
    struct tracing *tracing = &request->tracee->tracing;
    switch (request->number) {
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_SINGLESTEP:
    case PTRACE_SINGLEBLOCK:
    case PTRACE_SYSEMU:
    case PTRACE_SYSEMU_SINGLESTEP:
    case PTRACE_DETACH:
        return resume(request);
    case PTRACE_LISTEN:
        if (!tracing->is_seized || tracing->info.si_code >> 8 != PTRACE_EVENT_STOP)
            return -EIO;
        halts_let_go(request->tracee, tracing->pace, 0);
        tracing->is_listening = true;
        return 0;
    case PTRACE_SETOPTIONS:
        TRY(check_options(request->data));
        tracing->options = request->data;
        return 0;
    default:
        return views_serve(request);
    }
}

static struct thread *find_tracee(const struct thread *tracer, pid_t id) {
    vec_each (tracee, &tracer->tracing.tracees)
        if ((*tracee)->tracing.news.id == id && (*tracee)->task->stop != TASK_DEAD)
            return *tracee;
    return NULL;
}

static int64_t serve(struct request *request, pid_t id) {
    if (request->number == RECORDER_PROBE)
        return RECORDER_PROBE;
    if (request->number == PTRACE_TRACEME)
        return trace_me(request->tracer);
    if (request->number == PTRACE_ATTACH || request->number == PTRACE_SEIZE)
        return attach(request, id);
    struct thread *tracee = request->tracee = find_tracee(request->tracer, id);
    if (tracee && request->number == PTRACE_KILL) {
        kill(tracee->task->tid, SIGKILL);
        return 0;
    }
    if (tracee && request->number == PTRACE_INTERRUPT) {
        if (tracee->tracing.is_seized)
            halts_request(tracee, DUE_INTERRUPT);
        return tracee->tracing.is_seized ? 0 : -EIO;
    }
    return tracee && halts_is_stopped(tracee) ? serve_halted(request) : -ESRCH;
}

static int enter_ptrace(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    struct request request = {thread, NULL, arguments[0] > INT32_MAX ? -1 : (int)arguments[0],
                              arguments[2], arguments[3]};
    call_skip(thread, serve(&request, (pid_t)arguments[1]));
    return thread->tracing.tracees.count ? notices_learn_action(thread) : 0;
}

const struct hook ptrace_hooks[SYSCALL_HOOKS] = {
    [HOOK_PTRACE] = {.enter = enter_ptrace, .meets = hook_always_meets},
};
