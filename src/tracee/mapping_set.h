/* mapping_set.h: mappings that are not empty and do not overlap, in address order. Zeros are none.
 * A mapping stays where it is until it is removed. Its bounds may be changed in place, as long as
 * it overlaps no other. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/address.h"

struct mapping {
    tracee_address start, end;
    uint64_t offset;
    struct object *object; /* NULL for anonymous memory. */
    uint64_t origin;       /* The same for all that stem from one MAP, by forks and splits. */
    uint64_t origin_bytes; /* How much that mapped. */
    int protection;
    int withheld; /* Rights that the program has besides, but whose use must fault. */
    bool shared, grows_down;
    bool not_inherited; /* MADV_DONTFORK. */
    bool wiped_on_fork; /* MADV_WIPEONFORK. */
    bool altered; /* It has been writable, or written by force: it may differ from its file. */
    /* For space.c, if it has an object. */
    struct space *space;
    LIST_ENTRY(mapping) among_views, among_outside;
};

struct mapping_set {
    void *tree; /* For tsearch. */
    struct mapping *last;
    size_t count;
};

/* The first that ends above `address`. These three return NULL if there is none. */
struct mapping *mapping_set_above(const struct mapping_set *set, tracee_address address);
struct mapping *mapping_set_next(const struct mapping *mapping);
struct mapping *mapping_set_previous(const struct mapping *mapping);

/* Adds a copy ahead of `next`, or at the end if that is NULL, and returns it. */
struct mapping *mapping_set_insert(struct mapping_set *set, struct mapping *next,
                                   const struct mapping *mapping);
void mapping_set_remove(struct mapping_set *set, struct mapping *mapping);
void mapping_set_free(struct mapping_set *set);
