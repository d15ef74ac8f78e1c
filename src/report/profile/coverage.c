#include "report/profile/coverage.h"

#include <dwarf.h>
#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"

/* The code of one statement row, with that of the rows up to the next. */
struct line_range {
    uint64_t start, end;
    uint32_t file, line;
};

struct unit_reader {
    struct coverage *coverage;
    const struct binary *binary;
    const struct counts *counts;
    Dwarf_Addr bias;
    Dwarf_Die *unit;
    struct map files; /* By libdw's pointer to the name: the index, plus one. */
    VEC(struct line_range) ranges;
};

/* Drops each "./" and doubled slash. ".." stays, since it may follow a symbolic link. */
static void tidy_path(char *path) {
    char *to = path;
    for (const char *from = path; *from;) {
        bool after_slash = to > path && to[-1] == '/';
        if (after_slash && from[0] == '.' && from[1] == '/')
            from += 2;
        else if (after_slash && *from == '/')
            from++;
        else
            *to++ = *from++;
    }
    *to = '\0';
}

/* Takes `path`. */
static uint32_t index_of_path(struct coverage *coverage, char *path) {
    uint64_t key = XXH3_64bits(path, strlen(path));
    for (uint64_t known; (known = map_get(&coverage->files_by_hash, key)); key++) {
        if (strcmp(coverage->files.items[known - 1], path) == 0) {
            free(path);
            return known - 1;
        }
    }
    vec_push(&coverage->files, path);
    map_put(&coverage->files_by_hash, key, coverage->files.count);
    return coverage->files.count - 1;
}

static uint32_t file_named(struct unit_reader *reader, const char *name) {
    if (!map_get(&reader->files, (uintptr_t)name)) {
        Dwarf_Attribute attribute;
        const char *folder = dwarf_formstring(dwarf_attr(reader->unit, DW_AT_comp_dir, &attribute));
        /* libdw has put the folder ahead of some names already. */
        bool is_whole = *name == '/' || !folder ||
                        (*folder != '/' && strncmp(name, folder, strlen(folder)) == 0);
        char *path = is_whole ? alloc_printf("%s", name) : alloc_printf("%s/%s", folder, name);
        tidy_path(path);
        char *real = strstr(path, "/../") ? realpath(path, NULL) : NULL;
        if (real)
            free(path);
        map_put(&reader->files, (uintptr_t)name,
                index_of_path(reader->coverage, real ? real : path) + 1);
    }
    return map_get(&reader->files, (uintptr_t)name) - 1;
}

static uint64_t executions_at(const struct unit_reader *reader, uint64_t address) {
    const struct counted_instruction *instruction = counts_at(reader->counts, address);
    return instruction ? instruction->executed : 0;
}

static void read_ranges(struct unit_reader *reader) {
    Dwarf_Lines *rows;
    size_t count, size;
    bool is_open = false;
    if (dwarf_getsrclines(reader->unit, &rows, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        const char *file = dwarf_linesrc(row, NULL, NULL);
        Dwarf_Addr address = 0;
        int line = 0;
        bool ends = false, is_statement = false;
        dwarf_lineaddr(row, &address);
        dwarf_lineno(row, &line);
        dwarf_lineendsequence(row, &ends);
        dwarf_linebeginstatement(row, &is_statement);
        address += reader->bias;
        if (is_open)
            reader->ranges.items[reader->ranges.count - 1].end = address;
        if (!ends && (line <= 0 || !file || (is_open && !is_statement)))
            continue;
        /* The linker leaves the rows of a function that it has dropped, at addresses near 0. */
        is_open = !ends && binary_code_at(reader->binary, address, &size);
        if (is_open)
            vec_push(&reader->ranges,
                     (struct line_range){address, address, file_named(reader, file), line});
    }
}

static const struct line_range *range_at(const struct unit_reader *reader, uint64_t address) {
    size_t low = vec_count_leading(item, &reader->ranges, item->end <= address);
    return low < reader->ranges.count && reader->ranges.items[low].start <= address
               ? &reader->ranges.items[low]
               : NULL;
}

static bool is_on_line(const struct unit_reader *reader, uint64_t address,
                       const struct line_range *line) {
    const struct line_range *range = range_at(reader, address);
    return range && range->line == line->line && range->file == line->file;
}

/* Moves forwards within a line are no entries. One backwards starts another pass of a loop. */
static uint64_t count_jumps_within(const struct unit_reader *reader, const struct line_range *range,
                                   const struct counted_instruction *jump) {
    if (jump->calls)
        return 0;
    if (jump->taken > 0)
        return jump->target > jump->address && is_on_line(reader, jump->target, range) ? jump->taken
                                                                                       : 0;
    uint64_t count = 0;
    for (size_t i = 0; i < jump->transfer_count; i++) {
        const struct counted_transfer *transfer =
            &reader->counts->transfers.items[jump->first_transfer + i];
        if (transfer->to_binary == reader->binary && transfer->to > jump->address &&
            is_on_line(reader, transfer->to, range))
            count += transfer->count;
    }
    return count;
}

/* A range's share may be negative, and wraps. The sum for its line is not. */
static void add_line(struct unit_reader *reader, const struct line_range *range) {
    const struct counts *counts = reader->counts;
    struct covered_line line = {range->file, range->line, 0, executions_at(reader, range->start)};
    for (size_t i = counts_search(counts, range->start);
         i < counts->instructions.count && counts->instructions.items[i].address < range->end;
         i++) {
        const struct counted_instruction *instruction = &counts->instructions.items[i];
        line.entries += instruction->executed - count_jumps_within(reader, range, instruction);
        uint64_t fallen = counts_fallen_into(counts, instruction);
        if (fallen > 0 && is_on_line(reader, instruction[-1].address, range))
            line.entries -= fallen;
        if (instruction->executed > 0 && !line.least)
            line.least = 1;
    }
    vec_push(&reader->coverage->lines, line);
}

static void add_branches(struct unit_reader *reader, const struct line_range *range) {
    size_t size = 0;
    const uint8_t *code = binary_code_at(reader->binary, range->start, &size);
    struct instruction at = {.length = 1};
    for (size_t offset = 0; offset < size && range->start + offset < range->end && at.length > 0;
         offset += at.length) {
        instruction_decode(&at, range->start + offset, code + offset, size - offset);
        if (!instruction_ticks(&at))
            continue;
        const struct counted_instruction *counted = counts_at(reader->counts, at.pc);
        vec_push(&reader->coverage->branches,
                 (struct covered_branch){range->file, range->line, reader->coverage->branches.count,
                                         counted ? counted->taken : 0,
                                         counted ? counted->onward : 0});
    }
}

static const char *name_of(Dwarf_Die *function) {
    static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    Dwarf_Attribute attribute;
    for (size_t i = 0; !name && i < ARRAY_LENGTH(kinds); i++)
        name = dwarf_formstring(dwarf_attr_integrate(function, kinds[i], &attribute));
    return name;
}

/* A function in several parts lists the one with its entry first. */
static bool find_entry(Dwarf_Die *function, Dwarf_Addr *entry) {
    Dwarf_Addr base, end;
    return dwarf_entrypc(function, entry) == 0 || dwarf_ranges(function, 0, &base, entry, &end) > 0;
}

/* Go gives no line for a declaration, and libdw no file for clang's file 0. */
static struct covered_function declare(struct unit_reader *reader, Dwarf_Die *function,
                                       const struct line_range *entry) {
    struct covered_function covered = {entry->file, entry->line, name_of(function), 0};
    const char *file = dwarf_decl_file(function);
    int line;
    if (dwarf_decl_line(function, &line) == 0 && line > 0) {
        covered.line = line;
        covered.file = file ? file_named(reader, file) : entry->file;
    }
    return covered;
}

static bool has_run(const struct unit_reader *reader, Dwarf_Die *function) {
    const struct counts *counts = reader->counts;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;)
        for (size_t i = counts_search(counts, start + reader->bias);
             i < counts->instructions.count &&
             counts->instructions.items[i].address < end + reader->bias;
             i++)
            if (counts->instructions.items[i].executed > 0)
                return true;
    return false;
}

static void add_function(struct unit_reader *reader, Dwarf_Die *function) {
    Dwarf_Addr entry;
    const struct line_range *range =
        find_entry(function, &entry) ? range_at(reader, entry + reader->bias) : NULL;
    if (!range || !name_of(function))
        return;
    const struct counted_instruction *first = counts_at(reader->counts, entry + reader->bias);
    uint64_t calls = first ? first->executed : 0;
    /* Its first instruction may also start a loop. */
    if (first && dwarf_tag(function) == DW_TAG_subprogram &&
        first->function->address == first->address && first->function->calls > 0 &&
        first->function->calls < calls)
        calls = first->function->calls;
    /* Optimised code need not enter an inlined copy at the place that DWARF calls its entry. */
    calls = calls ?: has_run(reader, function);
    struct covered_function covered = declare(reader, function, range);
    covered.calls = calls;
    vec_push(&reader->coverage->functions, covered);
    vec_push(&reader->coverage->lines, (struct covered_line){covered.file, covered.line, 0, calls});
}

static void add_functions(struct unit_reader *reader) {
    VEC(Dwarf_Die) parents = {0};
    vec_push(&parents, *reader->unit);
    while (parents.count > 0) {
        Dwarf_Die die = parents.items[--parents.count];
        for (int status = dwarf_child(&die, &die); status == 0;
             status = dwarf_siblingof(&die, &die)) {
            int tag = dwarf_tag(&die);
            if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
                add_function(reader, &die);
            if (dwarf_haschildren(&die) > 0)
                vec_push(&parents, die);
        }
    }
    vec_free(&parents);
}

static void add_unit(struct unit_reader *reader) {
    read_ranges(reader);
    vec_each (range, &reader->ranges) {
        add_line(reader, range);
        add_branches(reader, range);
    }
    add_functions(reader);
    vec_free(&reader->ranges);
    map_free(&reader->files);
}

bool coverage_add(struct coverage *coverage, const struct binary *binary) {
    struct counts counts;
    Dwarf_Die unit;
    struct unit_reader reader = {coverage, binary, &counts, .unit = &unit};
    Dwarf *dwarf = dwfl_module_getdwarf(binary->symbols, &reader.bias);
    if (!dwarf)
        return false;
    size_t before = coverage->lines.count;
    counts_find(binary, false, &counts);
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
        if (dwarf_tag(&unit) == DW_TAG_compile_unit || dwarf_tag(&unit) == DW_TAG_skeleton_unit)
            add_unit(&reader);
    counts_free(&counts);
    return coverage->lines.count > before;
}

void coverage_free(struct coverage *coverage) {
    vec_each (file, &coverage->files)
        free(*file);
    vec_free(&coverage->files);
    map_free(&coverage->files_by_hash);
    vec_free(&coverage->lines);
    vec_free(&coverage->functions);
    vec_free(&coverage->branches);
}
