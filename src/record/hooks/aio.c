/* The calls of kernel AIO. record/aio/contexts.h has the plan. */
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "record/aio/contexts.h"
#include "record/files/served.h"
#include "record/files/streams.h"
#include "record/hooks/hooks.h"
#include "record/signals/ignored.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/memory.h"

enum { COUNT = 1, REQUESTS = 2 };                      /* The arguments of io_submit, */
enum { LEAST = 1, MOST = 2, EVENTS = 3, TIMEOUT = 4 }; /* and of io_getevents. */

/* Also gives the kernel its own id for it. With none, that fails the call with EINVAL. */
static struct aio_context *named_context(struct thread *thread) {
    struct aio_context *context = aio_find_context(thread, thread->call.made.arguments[0]);
    thread->call.issued.arguments[0] = context ? context->real : 0;
    return context;
}

static int leave_setup(struct thread *thread) {
    tracee_address address = thread->call.made.arguments[1], real;
    if (call_failed(thread))
        return 0;
    TRY(memory_read_all(thread->task, address, &real, sizeof real));
    int64_t id = aio_add_context(thread, real);
    if (id < 0) {
        TRY(INJECT_STATUS(thread->task, SYS_io_destroy, real));
        call_return(thread, id);
    }
    return memory_write(thread->task, address, &(uint64_t){MAX(id, 0)}, sizeof id);
}

/* The kernel would wait for the transfers too, but unmap its ring ahead of their completions. */
static int enter_destroy(struct thread *thread) {
    TRY(aio_follow(thread));
    const struct aio_context *context = named_context(thread);
    for (size_t i = 0; context && i < context->pending.count; i++)
        if (context->pending.items[i].pieces.count)
            return call_postpone(thread, (struct syscall_call){SYS_poll, {0, 0, 1}, 0});
    return 0;
}

static int leave_destroy(struct thread *thread) {
    struct aio_context *context = named_context(thread);
    return context && !call_failed(thread) ? aio_remove_context(thread, context) : 0;
}

static int enter_cancel(struct thread *thread) {
    const struct aio_context *context = named_context(thread);
    for (size_t i = 0; context && i < context->pending.count; i++)
        if (context->pending.items[i].address == thread->call.made.arguments[1])
            thread->call.issued.arguments[1] = context->pending.items[i].scratch.start;
    return 0;
}

/* ---- io_submit. The call's scratch memory lists the copies of its requests. ---- */

static int copy_request(struct thread *thread, struct aio_context *context, uint64_t index) {
    struct call *call = &thread->call;
    struct aio_request request;
    tracee_address address, offset = index * sizeof address;
    if (!call_read(thread, call->made.arguments[REQUESTS] + offset, &address, sizeof address))
        return -EFAULT;
    TRY(aio_copy_request(thread, address, &request));
    vec_push(&context->pending, request);
    return memory_write(thread->task, call->scratch.start + offset, &request.scratch.start,
                        sizeof address);
}

static void drop_last(struct thread *thread, struct aio_context *context, size_t count) {
    while (count-- > 0)
        aio_release_request(thread, &context->pending.items[--context->pending.count]);
}

/* Decides who may run during the call, whose requests are the context's last. */
static int claim_destinations(struct thread *thread, struct aio_context *context, size_t count) {
    struct call *call = &thread->call;
    for (size_t i = context->pending.count - count; i < context->pending.count; i++) {
        const struct aio_request *request = &context->pending.items[i];
        int stream = aio_request_writes(request) ? request->file.stream : 0;
        call->may_block |= aio_request_may_block(thread, request);
        call->exclusive |= request->changes_views && !stream;
        if (stream && !streams_claim(thread, stream)) {
            drop_last(thread, context, count);
            call->plan.blocks = false;
            return call_postpone(thread, (struct syscall_call){.number = SYS_pause});
        }
    }
    /* Waking the call, even to let others run, would fail the request that it sleeps in. */
    if (call->may_block)
        ignored_hush_call(thread);
    call->may_block &= !call->exclusive;
    return 0;
}

static int enter_submit(struct thread *thread) {
    struct call *call = &thread->call;
    struct aio_context *context = named_context(thread);
    call->may_block = false;
    if (!context || (int64_t)call->made.arguments[COUNT] <= 0)
        return 0;
    /* The kernel does not know of the completions that the shown ring still holds. */
    int64_t room =
        context->slots - 1L - aio_count_shown(thread, context) - (int64_t)context->pending.count;
    int64_t wanted = MIN((int64_t)call->made.arguments[COUNT], room), count = 0;
    if (wanted <= 0 || !scratch_claim(thread, wanted * sizeof(tracee_address)))
        return call_skip(thread, -EAGAIN);
    int status = 0;
    while (count < wanted && (status = copy_request(thread, context, count)) == 0)
        count++;
    if (count == 0 || status == -ESRCH)
        return status == -ESRCH ? status : call_skip(thread, status);
    call->issued.arguments[COUNT] = count;
    call->issued.arguments[REQUESTS] = call->scratch.start;
    return claim_destinations(thread, context, count);
}

/* Returns NULL for one that has completed. */
static struct aio_request *listed_request(struct thread *thread, struct aio_context *context,
                                          uint64_t index) {
    tracee_address copy = 0;
    memory_read(thread->task, thread->call.scratch.start + index * sizeof copy, &copy, sizeof copy);
    vec_each (request, &context->pending)
        if (request->scratch.start == copy)
            return request;
    return NULL;
}

/* Nobody may run until a mapping of what is written has settled. And what is read into shared
 * memory must arrive although the submitter exits, execs, sleeps or unmaps it. */
static bool must_complete(const struct thread *thread, const struct aio_request *request) {
    return request &&
           (request->fills_shared || (request->changes_views && thread->call.exclusive)) &&
           request->file.never_blocks && !served_includes(thread, request->file.device);
}

/* Under O_DIRECT, transfers are still on their way. */
static int await_transfers(struct thread *thread, struct aio_context *context) {
    enum { PAUSE_US = 50 };
    TRY(aio_follow(thread));
    for (int64_t i = 0; i < thread->call.made.result; i++)
        while (must_complete(thread, listed_request(thread, context, i))) {
            usleep(PAUSE_US);
            TRY(memory_read_all(thread->task, context->real, &(char){0}, 1));
            TRY(aio_follow(thread));
        }
    return 0;
}

static int leave_submit(struct thread *thread) {
    struct call *call = &thread->call;
    struct aio_context *context = named_context(thread);
    if (!context || !call->scratch.start)
        return 0;
    for (int64_t i = 0; i < (int64_t)call->issued.arguments[COUNT]; i++) {
        struct aio_request *request = listed_request(thread, context, i);
        if (request && i >= call->made.result) {
            aio_release_request(thread, request);
            vec_remove(&context->pending, request - context->pending.items, 1);
        } else if (request && request->block.aio_key) { /* The kernel clears it. */
            draft_store(thread, request->address + offsetof(struct iocb, aio_key), &(uint32_t){0},
                        sizeof(uint32_t));
        }
    }
    call->exclusive |= call->stream != 0;
    return await_transfers(thread, context);
}

/* ---- io_getevents. The kernel only waits, for one completion at a time. ---- */

static bool has_enough(const struct thread *thread, const struct aio_context *context) {
    return aio_count_shown(thread, context) >= thread->call.made.arguments[LEAST];
}

static int64_t take_events(struct thread *thread, const struct aio_context *context) {
    const uint64_t *arguments = thread->call.made.arguments;
    return aio_take_shown(thread, context, arguments[EVENTS], arguments[MOST]);
}

static int enter_events(struct thread *thread) {
    struct call *call = &thread->call;
    const uint64_t *arguments = call->made.arguments;
    const struct aio_context *context = named_context(thread);
    struct timespec timeout;
    call->plan.buffers.count = 0;
    if (!context || (int64_t)arguments[LEAST] < 0 ||
        (int64_t)arguments[LEAST] > (int64_t)arguments[MOST] ||
        (arguments[TIMEOUT] && !call_read(thread, arguments[TIMEOUT], &timeout, sizeof timeout)))
        return 0;
    TRY(aio_follow(thread));
    /* Only the kernel can try a signal mask. */
    bool is_ready = has_enough(thread, context);
    if (is_ready && (call->made.number == SYS_io_getevents || !arguments[5]))
        return call_skip(thread, take_events(thread, context));
    /* What the kernel hands out is thrown away: aio_follow finds it in the ring. */
    call->relocation = scratch_borrow(thread->task, sizeof(struct io_event));
    if (!call->relocation.start)
        return call_skip(thread, -ENOMEM);
    call->issued.arguments[LEAST] = call->issued.arguments[MOST] = !is_ready;
    call->issued.arguments[EVENTS] = call->relocation.start;
    return wait_hooks[HOOK_TIMED_WAIT].enter(thread);
}

static int leave_events(struct thread *thread) {
    struct call *call = &thread->call;
    const struct aio_context *context = named_context(thread);
    if (!context)
        return call_return(thread, call_failed(thread) ? call->made.result : -EINVAL);
    if (call_failed(thread) && !syscall_interrupted(call->made.result))
        return 0;
    TRY(aio_follow(thread));
    bool is_cut_short = call_failed(thread) && aio_count_shown(thread, context) > 0 &&
                        !call_was_disturbed(thread) && !ignored_may_have_woken(thread);
    if (call->made.result == 0 || is_cut_short || has_enough(thread, context))
        return call_return(thread, take_events(thread, context));
    if (call_failed(thread))
        return 0;
    call->woken = true; /* So it is made again, for the time that is left. */
    return call_return(thread, -EINTR);
}

const struct hook aio_hooks[SYSCALL_HOOKS] = {
    [HOOK_AIO_SETUP] = {.leave = leave_setup, .exclusive = true},
    [HOOK_AIO_DESTROY] = {.enter = enter_destroy, .leave = leave_destroy, .exclusive = true},
    [HOOK_AIO_CANCEL] = {.enter = enter_cancel},
    [HOOK_AIO_SUBMIT] = {.enter = enter_submit, .leave = leave_submit, .meets = hook_always_meets},
    [HOOK_AIO_EVENTS] = {.enter = enter_events, .leave = leave_events},
};
