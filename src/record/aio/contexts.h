/* contexts.h: the program's contexts for kernel AIO.
 *
 * The kernel fills a context's ring at any moment, and programs read it without a call. So they get
 * a ring of ours, in ordinary memory, whose address is the id that they know. The kernel's own ring
 * is in no model and no trace. Completions move from it to the shown one only during an event, and
 * the results of their requests with them. io_getevents takes them from the shown one. */
#pragma once

#include "record/aio/requests.h"

struct aio_context {
    tracee_address shown, real;
    uint64_t origin; /* Of the shown ring's mapping. */
    uint32_t slots;
    uint32_t tail;                   /* In both rings, since they get the same completions. */
    VEC(struct aio_request) pending; /* Oldest first. */
};

/* For a ring that the kernel has just made. Returns the program's id for it, or a negative errno.
 */
int64_t aio_add_context(struct thread *thread, tracee_address real);

/* For one that the kernel has destroyed. */
int aio_remove_context(struct thread *thread, struct aio_context *context);

/* NULL if the thread has none with that id. The pointer dies when one is added or removed. */
struct aio_context *aio_find_context(const struct thread *thread, uint64_t id);

/* How many completions the shown ring holds. */
uint32_t aio_count_shown(const struct thread *thread, const struct aio_context *context);

/* Moves up to `most` of them to `address`. Returns their number, or -EFAULT. */
int64_t aio_take_shown(struct thread *thread, const struct aio_context *context,
                       tracee_address address, uint64_t most);

/* While this is true of its address space, any call may tell a thread of a completion. */
bool aio_is_pending(const struct thread *thread);

/* Whether aio_follow would find any. */
bool aio_has_news(const struct thread *thread);

/* Adds to the thread's draft all that has completed in its address space. */
int aio_follow(struct thread *thread);

/* For a space that is let go: puts each of the kernel's rings where the shown one is. */
int aio_hand_back(struct thread *thread);
