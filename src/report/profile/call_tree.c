#include "report/profile/call_tree.h"

#include "base/alloc.h"

enum { CHUNK_NODES = 4096 };

static bool is_on_stack(const struct call_node *node, const struct function *function) {
    while (node && node->function != function)
        node = node->parent;
    return node != NULL;
}

struct call_node *call_tree_node(const struct call_tree *tree, uint32_t id) {
    return &tree->chunks.items[(id - 1) / CHUNK_NODES][(id - 1) % CHUNK_NODES];
}

struct call_node *call_tree_search(struct call_tree *tree, struct call_node *parent,
                                   struct function *function) {
    uint64_t key = (uint64_t)function->id << 32 | (parent ? parent->id : 0);
    struct call_node *node = map_get_pointer(&tree->nodes, key);
    if (node)
        return node;
    size_t index = tree->nodes.count;
    if (index % CHUNK_NODES == 0)
        vec_push(&tree->chunks, alloc_zeroed(CHUNK_NODES * sizeof *node));
    node = call_tree_node(tree, index + 1);
    struct call_node **first = parent ? &parent->first_child : &tree->first_root;
    uint32_t depth = parent ? parent->depth + 1 : 0;
    *node = (struct call_node){
        .function = function,
        .parent = parent,
        .base = depth >= tree->exact_depth && is_on_stack(parent, function) ? parent : node,
        .next_sibling = *first,
        .id = index + 1,
        .depth = depth,
    };
    map_put_pointer(&tree->nodes, key, node);
    return *first = node;
}

static int compare_nodes(const void *left, const void *right) {
    const struct call_node *const *a = left, *const *b = right;
    return functions_compare((*a)->function, (*b)->function);
}

void call_tree_sort(struct call_tree *tree) {
    VEC(struct call_node *) siblings = {0};
    for (uint32_t id = 0; id <= tree->nodes.count; id++) {
        struct call_node **link = id ? &call_tree_node(tree, id)->first_child : &tree->first_root;
        siblings.count = 0;
        for (struct call_node *node = *link; node; node = node->next_sibling)
            vec_push(&siblings, node);
        vec_sort(&siblings, compare_nodes);
        vec_each (node, &siblings) {
            *link = *node;
            link = &(*node)->next_sibling;
        }
        *link = NULL;
    }
    vec_free(&siblings);
}

void call_tree_walk(const struct call_tree *tree, const struct call_tree_visitor *visitor) {
    for (const struct call_node *node = tree->first_root; node;) {
        visitor->enter(visitor->context, node);
        const struct call_node *next = node->first_child;
        for (; !next && node; node = node->parent) {
            visitor->leave(visitor->context, node);
            next = node->next_sibling;
        }
        node = next;
    }
}

/* A function's total is what the running sum gains while its outermost node is open. */
static void open_node(void *sum, const struct call_node *node) {
    if (node->function->open_nodes++ == 0)
        node->function->total -= *(uint64_t *)sum;
    node->function->self += node->self;
    *(uint64_t *)sum += node->self;
}

static void close_node(void *sum, const struct call_node *node) {
    if (--node->function->open_nodes == 0)
        node->function->total += *(uint64_t *)sum;
}

void call_tree_add_up(const struct call_tree *tree) {
    call_tree_walk(tree, &(struct call_tree_visitor){&(uint64_t){0}, open_node, close_node});
}

void call_tree_free(struct call_tree *tree) {
    vec_each (chunk, &tree->chunks)
        free(*chunk);
    vec_free(&tree->chunks);
    map_free(&tree->nodes);
}
