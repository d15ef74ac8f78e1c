/* lcov's tracefile format, as geninfo(1) describes it. Since 2.2 its tools refuse records that seem
 * to contradict each other, which true ones can. Those are left out or set apart, never changed. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "report/profile/coverage.h"
#include "report/profile/profile.h"

/* The rows of one kind are in order of file and line. Each writer takes those of one file. */
struct writer {
    FILE *out;
    const struct coverage *coverage;
    uint32_t file;
    size_t function, branch, line;
};

static int compare_pairs(uint32_t a_high, uint32_t a_low, uint32_t b_high, uint32_t b_low) {
    uint64_t a = (uint64_t)a_high << 32 | a_low, b = (uint64_t)b_high << 32 | b_low;
    return (a > b) - (a < b);
}

static int compare_lines(const void *left, const void *right) {
    const struct covered_line *a = left, *b = right;
    return compare_pairs(a->file, a->line, b->file, b->line);
}

static int compare_functions(const void *left, const void *right) {
    const struct covered_function *a = left, *b = right;
    int order = compare_pairs(a->file, a->line, b->file, b->line);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_branches(const void *left, const void *right) {
    const struct covered_branch *a = left, *b = right;
    int order = compare_pairs(a->file, a->line, b->file, b->line);
    return order ? order : compare_pairs(0, a->order, 0, b->order);
}

static void merge_functions(struct coverage *coverage) {
    size_t kept = 0;
    vec_each (function, &coverage->functions) {
        if (kept > 0 && compare_functions(&coverage->functions.items[kept - 1], function) == 0)
            coverage->functions.items[kept - 1].calls += function->calls;
        else
            coverage->functions.items[kept++] = *function;
    }
    coverage->functions.count = kept;
}

/* Leaves each line once, with the count to show as its `entries`. */
static void merge_lines(struct coverage *coverage) {
    size_t kept = 0;
    vec_each (line, &coverage->lines) {
        struct covered_line *sum = kept > 0 ? &coverage->lines.items[kept - 1] : NULL;
        if (sum && compare_lines(sum, line) == 0) {
            sum->entries += line->entries;
            sum->least = MAX(sum->least, line->least);
        } else {
            coverage->lines.items[kept++] = *line;
        }
    }
    coverage->lines.count = kept;
    vec_each (line, &coverage->lines)
        line->entries = MAX((int64_t)line->entries, (int64_t)line->least);
}

/* The first from `first` up to `end`, or NULL. */
static const struct covered_line *find_hit_line(const struct coverage *coverage, uint32_t file,
                                                uint32_t first, uint32_t end) {
    for (size_t i = vec_count_leading(item, &coverage->lines,
                                      compare_pairs(item->file, item->line, file, first) < 0);
         i < coverage->lines.count; i++) {
        const struct covered_line *line = &coverage->lines.items[i];
        if (line->file != file || line->line >= end)
            break;
        if (line->entries > 0)
            return line;
    }
    return NULL;
}

/* lcov takes a function to reach to the next, and those on one line for one. So one that never ran
 * can seem to hold lines that did: those after a lambda, say. A further record then ends it. */
static void bound_unrun_functions(struct coverage *coverage) {
    __typeof__(coverage->functions) kept = {0};
    const struct covered_function *functions = coverage->functions.items;
    uint32_t file = UINT32_MAX, end_line = 0;
    for (size_t end = coverage->functions.count, first; end > 0; end = first) {
        uint32_t line = functions[end - 1].line;
        if (functions[end - 1].file != file)
            end_line = UINT32_MAX;
        file = functions[end - 1].file;
        bool is_hit = false;
        for (first = end;
             first > 0 && functions[first - 1].file == file && functions[first - 1].line == line;)
            is_hit |= functions[--first].calls > 0;
        const struct covered_line *hit =
            is_hit ? NULL : find_hit_line(coverage, file, line, end_line);
        if (hit && hit->line == line)
            continue;
        if (hit)
            vec_push(&kept, {file, hit->line, "(other code)", hit->entries});
        for (size_t i = first; i < end; i++)
            vec_push(&kept, functions[i]);
        end_line = line;
    }
    vec_free(&coverage->functions);
    coverage->functions = kept;
    vec_sort(&coverage->functions, compare_functions);
}

/* A line can run without coming to any of its branches, as where those clean up after an exception.
 */
static void drop_unreached_branches(struct coverage *coverage) {
    struct covered_branch *branches = coverage->branches.items;
    size_t count = coverage->branches.count, kept = 0;
    for (size_t first = 0, end; first < count; first = end) {
        uint32_t file = branches[first].file, line = branches[first].line;
        bool is_reached = false;
        for (end = first; end < count && branches[end].file == file && branches[end].line == line;
             end++)
            is_reached |= branches[end].taken || branches[end].not_taken;
        if (!is_reached && find_hit_line(coverage, file, line, line + 1))
            continue;
        memmove(branches + kept, branches + first, (end - first) * sizeof *branches);
        kept += end - first;
    }
    coverage->branches.count = kept;
}

/* A comma would end the name. One that the file has had already, as every lambda's may be, gets its
 * line as well. */
static char *show_name(const struct covered_function *function, struct map *first_lines) {
    uint64_t key = XXH3_64bits(function->name, strlen(function->name));
    if (!map_get(first_lines, key))
        map_put(first_lines, key, function->line);
    AUTO_FREE char *escaped = text_escape(function->name);
    for (char *comma = escaped; (comma = strchr(comma, ','));)
        *comma = ';';
    return map_get(first_lines, key) == function->line
               ? alloc_printf("%s", escaped)
               : alloc_printf("%s.%u", escaped, function->line);
}

static void write_functions(struct writer *writer) {
    const struct covered_function *functions = writer->coverage->functions.items;
    size_t first = writer->function, end = first, hit = 0;
    struct map first_lines = {0};
    for (; end < writer->coverage->functions.count && functions[end].file == writer->file; end++) {
        AUTO_FREE char *name = show_name(&functions[end], &first_lines);
        fprintf(writer->out, "FN:%u,%s\n", functions[end].line, name);
    }
    for (size_t i = first; i < end; i++) {
        AUTO_FREE char *name = show_name(&functions[i], &first_lines);
        fprintf(writer->out, "FNDA:%lu,%s\n", functions[i].calls, name);
        hit += functions[i].calls > 0;
    }
    fprintf(writer->out, "FNF:%zu\nFNH:%zu\n", end - first, hit);
    writer->function = end;
    map_free(&first_lines);
}

/* Each conditional branch is two of lcov's: falling through, then taken. */
static void write_branches(struct writer *writer) {
    const struct covered_branch *branches = writer->coverage->branches.items;
    size_t first = writer->branch, end = first, hit = 0, number = 0;
    for (; end < writer->coverage->branches.count && branches[end].file == writer->file; end++) {
        const struct covered_branch *branch = &branches[end];
        if (end > first && branch[-1].line != branch->line)
            number = 0;
        uint64_t ways[] = {branch->not_taken, branch->taken};
        for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
            fprintf(writer->out, "BRDA:%u,0,%zu,", branch->line, number++);
            if (branch->taken || branch->not_taken)
                fprintf(writer->out, "%lu\n", ways[i]);
            else
                fputs("-\n", writer->out);
            hit += ways[i] > 0;
        }
    }
    fprintf(writer->out, "BRF:%zu\nBRH:%zu\n", 2 * (end - first), hit);
    writer->branch = end;
}

static void write_lines(struct writer *writer) {
    const struct covered_line *lines = writer->coverage->lines.items;
    size_t count = writer->coverage->lines.count, found = 0, hit = 0;
    for (; writer->line < count && lines[writer->line].file == writer->file; writer->line++) {
        fprintf(writer->out, "DA:%u,%lu\n", lines[writer->line].line, lines[writer->line].entries);
        found++;
        hit += lines[writer->line].entries > 0;
    }
    fprintf(writer->out, "LF:%zu\nLH:%zu\n", found, hit);
}

/* genhtml opens the path, so it stays as it is, unless it would break its line. */
static void write_path(FILE *out, const char *path) {
    bool has_control = false;
    for (const char *at = path; *at; at++)
        has_control |= (unsigned char)*at < ' ';
    AUTO_FREE char *escaped = text_escape(path);
    fprintf(out, "TN:\nSF:%s\n", has_control ? escaped : path);
}

static void write_files(FILE *out, struct coverage *coverage) {
    vec_sort(&coverage->lines, compare_lines);
    vec_sort(&coverage->functions, compare_functions);
    vec_sort(&coverage->branches, compare_branches);
    merge_lines(coverage);
    merge_functions(coverage);
    bound_unrun_functions(coverage);
    drop_unreached_branches(coverage);
    for (struct writer writer = {.out = out, .coverage = coverage};
         writer.file < coverage->files.count; writer.file++) {
        write_path(out, coverage->files.items[writer.file]);
        write_functions(&writer);
        write_branches(&writer);
        write_lines(&writer);
        fputs("end_of_record\n", out);
    }
}

/* A system library with a debug file has no sources here, and genhtml would stop at it. */
static bool is_wanted(const struct profile *profile, const struct binary *binary) {
    return binary->is_chosen && binary->elf &&
           (profile->options->binary || binary_has_section(binary, ".debug_line") ||
            strcmp(binary->path, profile->options->program) == 0);
}

static int write_lcov(struct profile *profile, FILE *out) {
    struct coverage coverage = {0};
    bool any = false;
    vec_each (binary, &profile->binaries)
        any |= is_wanted(profile, *binary) && coverage_add(&coverage, *binary);
    write_files(out, &coverage);
    coverage_free(&coverage);
    if (any)
        return 0;
    const char *chosen = profile->options->binary;
    return error_hint(
        error_set(ENODATA, "%s has no line information", chosen ? chosen : "the code that ran"),
        "record a build made with -g and not stripped, or install its -dbg or -dbgsym package");
}

const struct profile_format lcov_format = {
    .name = "lcov", .counts_transfers = true, .write = write_lcov};
