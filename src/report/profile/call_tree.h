/* call_tree.h: every call stack that occurred, with the instructions that ran on top of it.
 *
 * Below `exact_depth`, a function that is on the stack already is left out of its callees' stacks.
 * That bounds the depth, and keeps the set of functions on each stack, so totals stay exact. */
#pragma once

#include "report/profile/binary.h"

struct call_node {
    struct function *function;
    struct call_node *parent; /* NULL for a root. */
    struct call_node *base;   /* The parent of its callees: itself, unless it is left out. */
    uint64_t self;
    struct call_node *first_child, *next_sibling;
    uint32_t id, depth;
};

enum { CALL_TREE_RECENT_BITS = 14 };

struct call_tree {
    uint32_t exact_depth;
    struct call_node *first_root;
    struct map nodes; /* By parent and function. */
    VEC(struct call_node *) chunks;
    struct call_node *recent[1 << CALL_TREE_RECENT_BITS]; /* By a quick hash of the same. */
};

struct call_node *call_tree_search(struct call_tree *tree, struct call_node *parent,
                                   struct function *function);

/* Makes it if need be. A `parent` of NULL gives a root. */
static inline struct call_node *call_tree_child(struct call_tree *tree, struct call_node *parent,
                                                struct function *function) {
    uint64_t hash = ((uintptr_t)parent ^ (uintptr_t)function << 16) * 0x9e3779b97f4a7c15;
    struct call_node **recent = &tree->recent[hash >> (64 - CALL_TREE_RECENT_BITS)];
    if (__builtin_expect(!*recent || (*recent)->parent != parent || (*recent)->function != function,
                         false))
        *recent = call_tree_search(tree, parent, function);
    return *recent;
}

/* Ids count from 1, and a parent's is less than its children's. */
struct call_node *call_tree_node(const struct call_tree *tree, uint32_t id);

/* Puts siblings in the order of their functions' names. */
void call_tree_sort(struct call_tree *tree);

struct call_tree_visitor {
    void *context;
    void (*enter)(void *context, const struct call_node *node);
    void (*leave)(void *context, const struct call_node *node);
};

void call_tree_walk(const struct call_tree *tree, const struct call_tree_visitor *visitor);

/* Sets each function's `self` and `total`. */
void call_tree_add_up(const struct call_tree *tree);
void call_tree_free(struct call_tree *tree);
