/* The folded format: a line for each call stack, with its frames between semicolons, and then the
 * instructions that ran on top of it. */
#include <string.h>

#include "report/profile/profile.h"

enum { EXACT_DEPTH = 256 };

struct folder {
    FILE *out;
    VEC(char) line; /* Each frame is followed by a semicolon. */
};

static void enter(void *context, const struct call_node *node) {
    struct folder *folder = context;
    size_t length = strlen(node->function->name);
    char *frame = vec_extend(&folder->line, length + 1);
    for (size_t i = 0; i < length; i++)
        frame[i] = node->function->name[i] == ';' ? ':' : node->function->name[i];
    frame[length] = ';';
    if (node->self > 0 && node->function->binary->is_chosen) {
        fwrite(folder->line.items, 1, folder->line.count - 1, folder->out);
        fprintf(folder->out, " %lu\n", node->self);
    }
}

static void leave(void *context, const struct call_node *node) {
    ((struct folder *)context)->line.count -= strlen(node->function->name) + 1;
}

static int write_folded(struct profile *profile, FILE *out) {
    struct folder folder = {.out = out};
    names_assign(profile);
    call_tree_sort(&profile->tree);
    call_tree_walk(&profile->tree, &(struct call_tree_visitor){&folder, enter, leave});
    vec_free(&folder.line);
    return 0;
}

const struct profile_format folded_format = {
    .name = "folded", .exact_depth = EXACT_DEPTH, .write = write_folded};
