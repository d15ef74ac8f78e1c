/* The waits of a tracer. Its tracees' news is ours to give, and its children's is the kernel's. So
 * it sleeps in a call that takes nothing, and both are asked before and after that. */
#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks/hooks.h"
#include "record/state/identity.h"
#include "record/state/scratch.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "record/tracing/relation.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum {
    KINDS_OF_CHILD = __WALL | __WCLONE | __WNOTHREAD,
    KINDS_OF_NEWS = WEXITED | WSTOPPED | WCONTINUED
};

/* Either call, as a waitid. */
struct wait {
    struct thread *thread;
    int type, id, options;
    bool has_tracees, has_children; /* That it could report some day. */
    struct child_news news;         /* Its id is 0 until there is any. */
    struct {
        siginfo_t info;
        struct rusage usage;
    } out;
};

/* False if the kernel would refuse the call. */
static bool read_wait(struct thread *thread, struct wait *wait) {
    const uint64_t *arguments = thread->call.made.arguments;
    *wait = (struct wait){.thread = thread};
    if (thread->call.made.number == SYS_waitid) {
        wait->type = (int)arguments[0];
        wait->id = (int)arguments[1];
        wait->options = (int)arguments[3];
        return wait->type >= P_ALL && wait->type <= P_PIDFD && (wait->options & KINDS_OF_NEWS) &&
               (wait->type == P_ALL || wait->id >= (wait->type == P_PID)) &&
               !(wait->options & ~(KINDS_OF_CHILD | KINDS_OF_NEWS | WNOHANG | WNOWAIT));
    }
    int id = (int)arguments[0];
    wait->type = id == -1 ? P_ALL : id > 0 ? P_PID : P_PGID;
    wait->id = id == INT32_MIN ? 0 : abs(id);
    wait->options = (int)arguments[2] | WEXITED;
    return id != INT32_MIN &&
           !((int)arguments[2] & ~(KINDS_OF_CHILD | WSTOPPED | WCONTINUED | WNOHANG));
}

static bool matches(const struct wait *wait, const struct child_news *news) {
    if (wait->type == P_ALL || wait->type == P_PID)
        return wait->type == P_ALL || news->id == wait->id;
    if (wait->type == P_PGID && wait->id)
        return news->group == wait->id;
    AUTO_FREE char *name = alloc_printf("fdinfo/%d", wait->id);
    AUTO_FREE char *text = wait->type == P_PGID ? thread_read_status(wait->thread)
                                                : procfs_read(wait->thread->task->tid, name, NULL);
    return wait->type == P_PGID ? news->group == identity_in_status(text, "\nNSpgid:", SIZE_MAX)
                                : news->real_id == (pid_t)procfs_field(text, "Pid:", 10);
}

static struct timeval read_time(const char *stat, int field) {
    uint64_t us = procfs_stat_field(stat, field) * 1000000 / sysconf(_SC_CLK_TCK);
    return (struct timeval){(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
}

static tracee_address usage_address(const struct wait *wait) {
    const struct syscall_call *call = &wait->thread->call.made;
    return call->arguments[call->number == SYS_waitid ? 4 : 3];
}

static void read_usage(struct wait *wait) {
    enum { USER_TIME_FIELD = 14, SYSTEM_TIME_FIELD };
    AUTO_FREE char *stat =
        usage_address(wait) ? procfs_read(wait->news.real_id, "stat", NULL) : NULL;
    if (stat)
        wait->out.usage = (struct rusage){.ru_utime = read_time(stat, USER_TIME_FIELD),
                                          .ru_stime = read_time(stat, SYSTEM_TIME_FIELD)};
}

static void ask_tracees(struct wait *wait, struct tracing *tracer) {
    bool takes = !(wait->options & WNOWAIT);
    /* The death of a thread must come ahead of its leader's, which the kernel may have ready. */
    for (size_t i = tracer->tracees.count; i-- > 0;)
        if (tracer->tracees.items[i]->task->stop == TASK_DEAD)
            relation_follow_death(tracer->tracees.items[i]);
    for (size_t i = 0; (wait->options & WEXITED) && i < tracer->deaths.count; i++) {
        if (!matches(wait, &tracer->deaths.items[i]))
            continue;
        wait->news = tracer->deaths.items[i];
        if (takes)
            vec_remove(&tracer->deaths, i, 1);
        return;
    }
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        struct thread *tracee = tracer->tracees.items[i];
        if (wait->type == P_PGID)
            relation_refresh(tracee);
        if (!matches(wait, &tracee->tracing.news))
            continue;
        wait->has_tracees = true;
        if (!tracee->tracing.news.status || !halts_is_stopped(tracee))
            continue;
        wait->news = tracee->tracing.news;
        read_usage(wait);
        if (takes) { /* It goes last, so that a busy one starves no other. */
            tracee->tracing.news.status = 0;
            vec_remove(&tracer->tracees, i, 1);
            vec_push(&tracer->tracees, tracee);
        }
        return;
    }
}

static bool is_tracee(const struct process *process, pid_t id) {
    vec_each (thread, &process->threads)
        vec_each (tracee, &(*thread)->tracing.tracees)
            if ((*tracee)->tracing.news.id == id)
                return true;
    return false;
}

/* A tracer waits for any kind of child that it traces. */
static int kernel_options(const struct wait *wait) {
    return wait->options | (wait->type == P_PID && wait->has_tracees ? __WALL : 0);
}

static int ask_kernel(struct wait *wait) {
    struct thread *thread = wait->thread;
    const siginfo_t *info = &wait->out.info;
    tracee_address room = scratch_claim(thread, sizeof wait->out);
    for (;;) {
        int status = room ? INJECT_STATUS(thread->task, SYS_waitid, wait->type, wait->id, room,
                                          kernel_options(wait) | WNOHANG, room + sizeof *info)
                          : -ENOMEM;
        if (status < 0)
            return status == -ECHILD ? 0 : status;
        wait->has_children = true;
        TRY(memory_read_all(thread->task, room, &wait->out, sizeof wait->out));
        if (!info->si_pid || info->si_code != CLD_STOPPED ||
            !is_tracee(thread->process, info->si_pid))
            break;
        /* The tracer hears of that stop from us. */
        TRY(INJECT_STATUS(thread->task, SYS_waitid, P_PID, info->si_pid, 0,
                          WSTOPPED | WNOHANG | __WALL));
    }
    wait->news = (struct child_news){
        .id = info->si_pid, .user = info->si_uid, .code = info->si_code, .status = info->si_status};
    return 0;
}

static int status_of(const struct child_news *news) {
    switch (news->code) {
    case CLD_EXITED:
        return W_EXITCODE(news->status, 0);
    case CLD_KILLED:
        return news->status;
    case CLD_DUMPED:
        return news->status | WCOREFLAG;
    case CLD_CONTINUED:
        return __W_CONTINUED;
    default:
        return W_STOPCODE(news->status);
    }
}

/* Writes the call's outputs, and returns its result. */
static int64_t report(const struct wait *wait, int64_t result_for_none) {
    struct thread *thread = wait->thread;
    const struct child_news *news = &wait->news;
    const uint64_t *arguments = thread->call.made.arguments;
    bool is_written =
        !news->id || !usage_address(wait) ||
        draft_store(thread, usage_address(wait), &wait->out.usage, sizeof wait->out.usage);
    if (thread->call.made.number == SYS_wait4) {
        int status = status_of(news);
        is_written &=
            !news->id || !arguments[1] || draft_store(thread, arguments[1], &status, sizeof status);
        return is_written ? news->id ?: result_for_none : -EFAULT;
    }
    int head[] = {news->id ? SIGCHLD : 0, 0, news->id ? news->code : 0};
    int child[] = {news->id, news->id ? (int)news->user : 0, news->id ? news->status : 0};
    is_written &= !arguments[2] || (draft_store(thread, arguments[2], head, sizeof head) &&
                                    draft_store(thread, arguments[2] + offsetof(siginfo_t, si_pid),
                                                child, sizeof child));
    return !is_written ? -EFAULT : news->id ? 0 : result_for_none;
}

/* Returns 1 if the call is over, with `result`, and 0 if it is to sleep. */
static int try_wait(struct wait *wait, int64_t *result) {
    struct thread *thread = wait->thread;
    TRY(notices_learn_action(thread));
    vec_each (tracer, &thread->process->threads)
        if (!wait->news.id && (*tracer == thread || !(wait->options & __WNOTHREAD)))
            ask_tracees(wait, &(*tracer)->tracing);
    int status = wait->news.id ? 0 : ask_kernel(wait);
    if (status == -ESRCH)
        return status;
    if (status == 0 && !wait->has_tracees && !wait->has_children)
        status = -ECHILD;
    if (!wait->news.id && status == 0 && !(wait->options & WNOHANG))
        return 0;
    *result = report(wait, status);
    return 1;
}

static bool has_tracer(const struct process *process) {
    vec_each (thread, &process->threads)
        if ((*thread)->tracing.tracees.count || (*thread)->tracing.deaths.count)
            return true;
    return false;
}

static int enter_wait(struct thread *thread) {
    struct wait wait;
    int64_t result;
    if (!has_tracer(thread->process) || !read_wait(thread, &wait))
        return 0;
    int is_over = try_wait(&wait, &result);
    if (is_over)
        return is_over < 0 ? is_over : call_skip(thread, result);
    struct syscall_call look = {
        SYS_waitid, {wait.type, wait.id, 0, kernel_options(&wait) | WNOWAIT}, 0};
    return call_postpone(thread,
                         wait.has_children ? look : (struct syscall_call){.number = SYS_pause});
}

/* The thread may also have become a tracer while it slept in the call that it had made. */
static int leave_wait(struct thread *thread) {
    struct call *call = &thread->call;
    struct wait wait;
    int64_t result;
    if ((call->course == COURSE_ISSUED && !has_tracer(thread->process)) ||
        (!syscall_interrupted(call->made.result) && call->made.result != -ECHILD) ||
        !read_wait(thread, &wait))
        return 0;
    int is_over = try_wait(&wait, &result);
    if (is_over)
        return is_over < 0 ? is_over : call_return(thread, result);
    return call->made.result == -ECHILD ? call_return(thread, -SYSCALL_ERESTARTNOINTR) : 0;
}

const struct hook child_hooks[SYSCALL_HOOKS] = {
    [HOOK_WAIT] = {.enter = enter_wait, .leave = leave_wait},
};
