/* The text format: functions by the instructions that they ran, and the most evenly split branches.
 */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/profile/counts.h"
#include "report/profile/profile.h"
#include "unwind/symbols.h"

enum { BRANCH_ROWS = 10, WIDEST_BINARY = 24 };

struct table {
    FILE *out;
    const struct profile *profile;
    int count_width, binary_width;
};

static char *binary_label(const struct binary *binary) {
    return text_escape(basename(binary->path));
}

static int compare_functions(const void *left, const void *right) {
    const struct function *a = *(struct function *const *)left,
                          *b = *(struct function *const *)right;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    return functions_compare(a, b);
}

static void print_function(const struct table *table, const struct function *function) {
    AUTO_FREE char *binary = binary_label(function->binary);
    double percent = 100.0 / (double)table->profile->instructions;
    int width = table->count_width;
    fprintf(table->out, "%*lu %6.2f%%  %*lu %6.2f%%  %*lu  %-*s  %s\n", width, function->self,
            (double)function->self * percent, width, function->total,
            (double)function->total * percent, width, function->calls, table->binary_width, binary,
            function->name);
}

static void print_functions(const struct table *table) {
    VEC(const struct function *) rows = {0};
    vec_each (function, &table->profile->functions.all)
        if ((*function)->binary && (*function)->binary->is_chosen && (*function)->total > 0)
            vec_push(&rows, *function);
    vec_sort(&rows, compare_functions);
    int width = table->count_width;
    fprintf(table->out, "\n%*s %7s  %*s %7s  %*s  %-*s  %s\n", width, "Self", "", width, "Total",
            "", width, "Calls", table->binary_width, "Binary", "Function");
    size_t limit = table->profile->options->row_limit;
    for (size_t i = 0; i < rows.count && (!limit || i < limit); i++)
        print_function(table, rows.items[i]);
    if (limit && rows.count > limit)
        fprintf(table->out, "and %zu more; '--limit 0' shows all\n", rows.count - limit);
    vec_free(&rows);
}

static uint64_t rarer_way(const struct counted_instruction *branch) {
    return branch->taken < branch->onward ? branch->taken : branch->onward;
}

static int compare_branches(const void *left, const void *right) {
    const struct counted_instruction *a = left, *b = right;
    if (rarer_way(a) != rarer_way(b))
        return rarer_way(a) > rarer_way(b) ? -1 : 1;
    if (a->address != b->address)
        return a->address > b->address ? 1 : -1;
    return functions_compare(a->function, b->function);
}

static void print_branch(const struct table *table, const struct counted_instruction *branch) {
    const struct function *function = branch->function;
    AUTO_FREE char *binary = binary_label(function->binary);
    int width = table->count_width;
    fprintf(table->out, "%*lu %6.2f%%  %*lu  %-*s  %#lx in %s", width, branch->taken,
            100.0 * (double)branch->taken / (double)branch->executed, width, branch->onward,
            table->binary_width, binary, branch->address, function->name);
    struct source_place place = {0};
    /* Unpacking a system library's debug file takes longer than most replays. */
    if (table->profile->options->binary || function->binary->debug_files.session ||
        binary_has_section(function->binary, ".debug_line"))
        symbols_locate(&(struct module){.symbols = function->binary->symbols}, branch->address,
                       &place, 1);
    if (place.file) {
        AUTO_FREE char *file = text_escape(basename(place.file));
        fprintf(table->out, " at %s:%d", file, place.line);
    }
    fputc('\n', table->out);
}

static void print_branches(const struct table *table) {
    VEC(struct counted_instruction) rows = {0};
    vec_each (binary, &table->profile->binaries) {
        if (!(*binary)->is_chosen)
            continue;
        struct counts counts;
        counts_find(*binary, true, &counts);
        vec_each (branch, &counts.instructions)
            if (rarer_way(branch) > 0)
                vec_push(&rows, *branch);
        counts_free(&counts);
    }
    vec_sort(&rows, compare_branches);
    int width = table->count_width;
    if (rows.count > 0)
        fprintf(table->out,
                "\nThe most evenly split branches, by how often they went the rarer way:\n\n"
                "%*s %7s  %*s  %-*s  %s\n",
                width, "Taken", "", width, "Not taken", table->binary_width, "Binary", "Branch");
    for (size_t i = 0; i < rows.count && i < BRANCH_ROWS; i++)
        print_branch(table, &rows.items[i]);
    vec_free(&rows);
}

static int at_least(int width, int needed) {
    return width > needed ? width : needed;
}

static int write_text(struct profile *profile, FILE *out) {
    names_assign(profile);
    struct table table = {
        out, profile,
        at_least(strlen("Not taken"), snprintf(NULL, 0, "%lu", profile->instructions)),
        strlen("Binary")};
    fprintf(out, "%lu instructions, of which %lu conditional branches\n", profile->instructions,
            profile->ticks);
    vec_each (binary, &profile->binaries) {
        AUTO_FREE char *label = binary_label(*binary);
        if (!(*binary)->is_chosen)
            continue;
        table.binary_width = at_least(table.binary_width, (int)strnlen(label, WIDEST_BINARY));
        if (profile->options->binary)
            fprintf(out, "%lu instructions in %s\n", (*binary)->instructions, label);
    }
    print_functions(&table);
    print_branches(&table);
    return 0;
}

const struct profile_format text_format = {.name = "text", .write = write_text};
