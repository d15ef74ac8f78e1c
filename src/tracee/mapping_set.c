#include "tracee/mapping_set.h"

#include <search.h>
#include <stdlib.h>

#include "base/alloc.h"

/* The tree finds a mapping, and the links its neighbours. */
struct node {
    struct mapping mapping;
    struct mapping *previous, *next;
};

struct search {
    tracee_address address;
    struct mapping *found;
};

static struct node *node_of(const struct mapping *mapping) {
    return (struct node *)mapping;
}

static int compare_mappings(const void *left, const void *right) {
    const struct mapping *one = left, *other = right;
    return (one->start > other->start) - (one->start < other->start);
}

/* It never matches, so the search goes down to a leaf, past both neighbours of the address. */
static int close_in(const void *key, const void *item) {
    struct search *search = (struct search *)key;
    if (((const struct mapping *)item)->end <= search->address)
        return 1;
    search->found = (struct mapping *)item;
    return -1;
}

struct mapping *mapping_set_above(const struct mapping_set *set, tracee_address address) {
    struct search search = {address, NULL};
    tfind(&search, &set->tree, close_in);
    return search.found;
}

struct mapping *mapping_set_next(const struct mapping *mapping) {
    return node_of(mapping)->next;
}

struct mapping *mapping_set_previous(const struct mapping *mapping) {
    return node_of(mapping)->previous;
}

static void join(struct mapping_set *set, struct mapping *lower, struct mapping *upper) {
    if (lower)
        node_of(lower)->next = upper;
    *(upper ? &node_of(upper)->previous : &set->last) = lower;
}

struct mapping *mapping_set_insert(struct mapping_set *set, struct mapping *next,
                                   const struct mapping *mapping) {
    struct mapping *added = alloc_copy(&(struct node){.mapping = *mapping}, sizeof(struct node));
    alloc_checked(tsearch(added, &set->tree, compare_mappings));
    join(set, next ? node_of(next)->previous : set->last, added);
    join(set, added, next);
    set->count++;
    return added;
}

void mapping_set_remove(struct mapping_set *set, struct mapping *mapping) {
    tdelete(mapping, &set->tree, compare_mappings);
    join(set, node_of(mapping)->previous, node_of(mapping)->next);
    set->count--;
    free(mapping);
}

void mapping_set_free(struct mapping_set *set) {
    tdestroy(set->tree, free);
    *set = (struct mapping_set){0};
}
