/* space.h: the supervisor's model of one address space: what the program has mapped, and where.
 * Record and replay keep it by applying the same effects. It never holds reprise's own ranges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tracefmt.h>

#include "base/address.h"
#include "base/vec.h"
#include "tracee/layout.h"
#include "tracee/mapping_set.h"

/* A file that can be mapped. The recorder or the replayer owns it, and keeps it while in view. */
struct object {
    uint64_t id, size;
    struct tracefmt_content content;
    bool is_mutable;
    bool is_outside; /* Something unrecorded can change it, so replay has only a rough copy. */
    bool is_device;  /* Reading it may have consequences. */
    char *name;
    size_t views; /* How many mappings, in all address spaces, show it. */
    LIST_HEAD(, mapping) all_views;
    struct unviewed *unviewed; /* Where it is listed when it loses its last view, or NULL. */
    bool is_listed;
};

/* Objects that have gone out of view, oldest first. They may have come into view again. Their owner
 * takes them off the list, and clears `is_listed`. */
struct unviewed {
    VEC(struct object *) objects;
};

#define object_each_view(item, object)                                                             \
    for (const struct mapping *(item) = LIST_FIRST(&(object)->all_views); (item);                  \
         (item) = LIST_NEXT(item, among_views))

/* The only way to set `is_outside` while it is in view. */
void object_make_outside(struct object *object);

/* Lists the object if it is out of view, and not listed yet. */
void object_note_views(struct object *object);

/* See record/state/secrecy.h. */
enum secrecy { SECRECY_NONE, SECRECY_KEPT, SECRECY_LIFTED };

struct space {
    unsigned users;
    unsigned ended_users; /* For the recorder: those whose exit is in the trace, */
    unsigned lane;        /* and the number of the lane that they are in. */
    int memory_fd;        /* For memory.c, or -1. */
    struct mapping_set mappings;
    LIST_HEAD(, mapping) outside; /* Those of them that show outside memory, in no order. */
    uint64_t mapped_bytes;
    VEC(struct range)
    changed_code; /* Executable ranges that have changed; the engine empties it. */
    VEC(struct range) call_scratch; /* The parts of the scratch ranges in use, in order. */
    tracee_address break_end;       /* The program break, rounded up to a page. */
    uint64_t stack_limit;
    struct layout layout;
    uint64_t scratch_bytes;          /* How much of the layout's scratch room is mapped. */
    uint64_t shared_run_ns;          /* The `reported_ns` of the last run that it had turns in. */
    uint64_t descriptors_stamp;      /* That of the table which the engine last saw here. */
    struct point_slots *point_slots; /* For engine/lottery.c: one allocation, or NULL. */
    uint64_t output_stops;           /* How many writes to an output stream have stopped. */
    int future_locks;                /* The flags of mlockall, if MCL_FUTURE is among them. */
    enum secrecy secrecy;
    struct range vdso; /* Where an attached program has its code: see record/attach/vdso.h. */
    struct range kept_scratch; /* When it is let go, for calls that are yet to use it. */
    struct buffer *buffer;     /* For engine/buffer.c, or NULL. */
    void (*release_buffer)(struct buffer *buffer); /* NULL while a fork has its parent's. */
    struct range guarded; /* Around the mappings whose rights are withheld just now, or empty. */
    uint64_t guardings;   /* How often they have been. */
    tracee_address hot_views[8];    /* For engine/hot_places.c: an address in each, or 0. */
    struct runtime_window *windows; /* On those, or NULL while none is open. */
    bool refuses_windows;
    struct aio_contexts *aio; /* For record/aio/contexts.c, or NULL. */
    void (*free_aio)(struct aio_contexts *aio);
    void *engine_state;
    void (*free_engine_state)(void *state);
};

struct space *space_create(void);

/* Returns the space for a child of clone. A copy has no engine state. */
struct space *space_inherit(struct space *parent, bool shared);

/* The same, but with the mappings that a fork would leave out. */
struct space *space_copy(const struct space *space);
void space_release(struct space *space);

/* Lets go of its buffer and its engine state. */
void space_drop_engine(struct space *space);

/* Declares `item` as a pointer to each mapping that overlaps the range, in address order. */
#define space_each_in(item, space, from, to)                                                       \
    for (const struct mapping *(item) = mapping_set_above(&(space)->mappings, from);               \
         (item) && (item)->start < (to); (item) = mapping_set_next(item))
#define space_each(item, space) space_each_in (item, space, 0, UINT64_MAX)
#define space_each_outside(item, space)                                                            \
    for (const struct mapping *(item) = LIST_FIRST(&(space)->outside); (item);                     \
         (item) = LIST_NEXT(item, among_outside))

/* Returns NULL if nothing is mapped there. The pointer dies at the next change. */
const struct mapping *space_find(struct space *space, tracee_address address);

bool space_is_free(const struct space *space, tracee_address start, tracee_address end);

static inline bool space_is_reserved(const struct space *space, tracee_address start,
                                     tracee_address end) {
    return layout_is_reserved(&space->layout, start, end);
}

bool space_has_code(const struct space *space, tracee_address start, tracee_address end);

/* Returns how far from `start`, up to `end`, memory is all outside memory or all other. It sets
 * `outside` to the mapping in the first case, and to NULL in the second. */
tracee_address space_split_outside(const struct space *space, tracee_address start,
                                   tracee_address end, const struct mapping **outside);

/* Returns the highest address in [low, high) with `length` bytes that are neither mapped nor
 * reserved, or 0. */
tracee_address space_find_room(const struct space *space, tracee_address low, tracee_address high,
                               uint64_t length);

/* Returns the address nearest to `wanted` with `length` bytes in `bounds` that are neither mapped
 * nor reserved, or 0. */
tracee_address space_find_room_near(const struct space *space, tracee_address wanted,
                                    uint64_t length, struct range bounds);

/* How large a stack can become. */
uint64_t space_stack_reach(const struct space *space);

/* Returns how far from `start`, up to `end`, memory is mapped with at least `protection`. */
tracee_address space_extent(struct space *space, tracee_address start, tracee_address end,
                            int protection);

static inline bool space_permits(struct space *space, uint64_t start, uint64_t size,
                                 int protection) {
    return start + size >= start &&
           space_extent(space, start, start + size, protection) == start + size;
}

/* Follows an effect on this space; `object` is the one that a MAP names. Ignores other effects. */
void space_apply(struct space *space, const struct tracefmt_effect *effect, struct object *object);

/* Makes the mappings in the range show another object. */
void space_rebind(struct space *space, tracee_address start, tracee_address end,
                  struct object *object);
