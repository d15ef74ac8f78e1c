#include "record/aio/contexts.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "record/state/scratch.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

/* No header of the kernel's declares it, but libraries rely on it. The slots follow. */
struct ring {
    uint32_t id, slots, head, tail;
    uint32_t magic, compatible_features, incompatible_features, header_size;
};

enum { HEAD = offsetof(struct ring, head), TAIL = offsetof(struct ring, tail) };

struct aio_contexts {
    VEC(struct aio_context) all;
};

static tracee_address slot_at(tracee_address ring, uint32_t index) {
    return ring + sizeof(struct ring) + index * sizeof(struct io_event);
}

static uint64_t ring_bytes(uint32_t slots) {
    return page_ceiling(slot_at(0, slots));
}

static void free_contexts(struct aio_contexts *contexts) {
    vec_each (context, &contexts->all) {
        vec_each (request, &context->pending)
            vec_free(&request->pieces);
        vec_free(&context->pending);
    }
    vec_free(&contexts->all);
    free(contexts);
}

int64_t aio_add_context(struct thread *thread, tracee_address real) {
    struct task *task = thread->task;
    struct space *space = task->space;
    struct ring ring;
    TRY(memory_read_all(task, real, &ring, sizeof ring));
    int64_t shown = INJECT(task, SYS_mmap, 0, ring_bytes(ring.slots), PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1);
    if (shown < 0)
        return shown;
    DRAFT(thread->recorder, MAP,
          .map = {.address = shown,
                  .length = ring_bytes(ring.slots),
                  .protection = PROT_READ | PROT_WRITE,
                  .flags = TRACEFMT_MAP_SHARED});
    draft_store(thread, shown, &ring, sizeof ring);
    if (!space->aio) {
        space->aio = alloc_zeroed(sizeof *space->aio);
        space->free_aio = free_contexts;
    }
    vec_push(&space->aio->all, (struct aio_context){.shown = shown,
                                                    .real = real,
                                                    .origin = space_find(space, shown)->origin,
                                                    .slots = ring.slots});
    return shown;
}

/* The program may have unmapped the ring, and put something else there. */
static bool is_shown_at(const struct thread *thread, const struct aio_context *context,
                        tracee_address address) {
    const struct mapping *mapping = space_find(thread->task->space, address);
    return mapping && mapping->origin == context->origin;
}

int aio_remove_context(struct thread *thread, struct aio_context *context) {
    struct aio_contexts *contexts = thread->task->space->aio;
    tracee_address shown = context->shown;
    uint64_t length = ring_bytes(context->slots);
    vec_each (request, &context->pending)
        aio_release_request(thread, request);
    vec_free(&context->pending);
    vec_remove(&contexts->all, context - contexts->all.items, 1);
    DRAFT(thread->recorder, UNMAP, .range = {.address = shown, .length = length});
    return INJECT_STATUS(thread->task, SYS_munmap, shown, length);
}

/* The id follows the ring, which mremap can move. */
struct aio_context *aio_find_context(const struct thread *thread, uint64_t id) {
    struct space *space = thread->task->space;
    if (!space->aio)
        return NULL;
    vec_each (context, &space->aio->all) {
        if (!is_shown_at(thread, context, id))
            continue;
        if (!is_shown_at(thread, context, context->shown) && space_find(space, id)->start == id)
            context->shown = id;
        if (context->shown == id)
            return context;
    }
    return NULL;
}

static uint32_t read_index(const struct thread *thread, const struct aio_context *context,
                           tracee_address address) {
    uint32_t index = context->tail;
    memory_read(thread->task, address, &index, sizeof index);
    return index % context->slots;
}

uint32_t aio_count_shown(const struct thread *thread, const struct aio_context *context) {
    uint32_t head = read_index(thread, context, context->shown + HEAD);
    return (context->tail + context->slots - head) % context->slots;
}

int64_t aio_take_shown(struct thread *thread, const struct aio_context *context,
                       tracee_address address, uint64_t most) {
    uint32_t head = read_index(thread, context, context->shown + HEAD);
    uint32_t count = MIN(aio_count_shown(thread, context), most);
    if (count == 0)
        return 0;
    uint32_t ahead_of_end = MIN(count, context->slots - head);
    AUTO_FREE struct io_event *events = alloc_zeroed(count * sizeof *events);
    memory_read(thread->task, slot_at(context->shown, head), events, ahead_of_end * sizeof *events);
    memory_read(thread->task, slot_at(context->shown, 0), events + ahead_of_end,
                (count - ahead_of_end) * sizeof *events);
    if (!draft_store(thread, address, events, count * sizeof *events))
        return -EFAULT;
    head = (head + count) % context->slots;
    draft_store(thread, context->shown + HEAD, &head, sizeof head);
    return count;
}

static bool any_context(const struct thread *thread,
                        bool (*holds)(const struct thread *, const struct aio_context *)) {
    const struct aio_contexts *contexts = thread->task->space->aio;
    for (size_t i = 0; contexts && i < contexts->all.count; i++)
        if (contexts->all.items[i].pending.count &&
            (!holds || holds(thread, &contexts->all.items[i])))
            return true;
    return false;
}

static bool has_news(const struct thread *thread, const struct aio_context *context) {
    return read_index(thread, context, context->real + TAIL) != context->tail;
}

bool aio_is_pending(const struct thread *thread) {
    return any_context(thread, NULL);
}

bool aio_has_news(const struct thread *thread) {
    return any_context(thread, has_news);
}

static int complete(struct thread *thread, struct aio_context *context, struct io_event *event) {
    vec_each (request, &context->pending) {
        if (request->scratch.start != event->obj)
            continue;
        event->obj = request->address;
        int status = aio_complete_request(thread, request, event->res);
        aio_release_request(thread, request);
        vec_remove(&context->pending, request - context->pending.items, 1);
        return status;
    }
    return 0;
}

/* They sleep on the kernel's ring, which has just been emptied. */
static void wake_waiters(const struct thread *thread, const struct aio_context *context) {
    uint64_t count = aio_count_shown(thread, context);
    vec_each (other, &thread->recorder->threads) {
        const uint64_t *arguments = (*other)->call.made.arguments;
        if (*other != thread && call_is(*other, HOOK_AIO_EVENTS) &&
            (*other)->task->space == thread->task->space && arguments[0] == context->shown &&
            arguments[1] <= count)
            call_wake(*other);
    }
}

/* A slot keeps its bytes after the kernel has handed it to a waiter. */
static int follow_context(struct thread *thread, struct aio_context *context) {
    uint32_t tail = read_index(thread, context, context->real + TAIL);
    if (tail == context->tail)
        return 0;
    bool is_shown = is_shown_at(thread, context, context->shown);
    for (; context->tail != tail; context->tail = (context->tail + 1) % context->slots) {
        struct io_event event;
        TRY(memory_read_all(thread->task, slot_at(context->real, context->tail), &event,
                            sizeof event));
        TRY(complete(thread, context, &event));
        if (is_shown)
            draft_store(thread, slot_at(context->shown, context->tail), &event, sizeof event);
    }
    if (is_shown)
        draft_store(thread, context->shown + TAIL, &tail, sizeof tail);
    wake_waiters(thread, context);
    return memory_write(thread->task, context->real + HEAD, &tail, sizeof tail);
}

int aio_follow(struct thread *thread) {
    struct aio_contexts *contexts = thread->task->space->aio;
    for (size_t i = 0; contexts && i < contexts->all.count; i++)
        if (contexts->all.items[i].pending.count)
            TRY(follow_context(thread, &contexts->all.items[i]));
    return 0;
}

int aio_hand_back(struct thread *thread) {
    struct task *task = thread->task;
    if (!task->space->aio)
        return 0;
    vec_each (context, &task->space->aio->all) {
        if (!is_shown_at(thread, context, context->shown))
            continue;
        uint64_t length = ring_bytes(context->slots);
        AUTO_FREE uint8_t *shown = alloc_zeroed(length);
        TRY(memory_read_all(task, context->shown, shown, length));
        vec_each (request, &context->pending)
            scratch_keep(task->space, request->scratch);
        if (!context->pending.count)
            TRY(memory_write(task, context->real, shown, length));
        TRY(INJECT_STATUS(task, SYS_mremap, context->real, length, length,
                          MREMAP_MAYMOVE | MREMAP_FIXED, context->shown));
    }
    return aio_is_pending(thread) ? error_set(EBUSY, "its requests of kernel AIO are still pending")
                                  : 0;
}
