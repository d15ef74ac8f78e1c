/* A compiler that unrolls a loop, or threads a jump, copies the calls that it has inlined there.
 * The debug information keeps one entry for them all, with one address. But gcc begins each copy
 * with a marker: a statement in the line table, at the function's own name. */
#include <dwarf.h>

#include "report/calls/callees.h"

struct source_point {
    int line, column;
};

struct table {
    Dwarf_Lines *lines;
    size_t count;
    struct source_point name;
    const char *file;
};

/* How well an address suits an inlined call as its start. */
enum fit { OUTSIDE, AT_AN_END, INSIDE, AT_A_START, AT_THE_ENTRY };

static struct source_point position_of_name(Dwarf_Die entry) {
    return (struct source_point){(int)entry_number(&entry, DW_AT_decl_line, 0),
                                 (int)entry_number(&entry, DW_AT_decl_column, 0)};
}

static bool is_same(struct source_point a, struct source_point b) {
    return a.line == b.line && a.column == b.column;
}

static bool is_statement(const struct table *table, size_t row) {
    bool begins = false;
    dwarf_linebeginstatement(dwarf_onesrcline(table->lines, row), &begins);
    return begins;
}

static const char *file_of(const struct table *table, size_t row) {
    return dwarf_linesrc(dwarf_onesrcline(table->lines, row), NULL, NULL);
}

static bool is_marker(const struct table *table, size_t row) {
    Dwarf_Line *line = dwarf_onesrcline(table->lines, row);
    struct source_point position = {0};
    bool is_end = true;
    dwarf_lineno(line, &position.line);
    dwarf_linecol(line, &position.column);
    dwarf_lineendsequence(line, &is_end);
    return !is_end && is_same(position, table->name) && is_statement(table, row) &&
           (!table->file || table->file == file_of(table, row));
}

/* Returns false if the call has no marker that can be told from its statements. In a function that
 * a macro defines, they all have one position. */
static bool read_table(struct table *table, struct body body) {
    Dwarf_Die unit;
    *table = (struct table){.name = position_of_name(body.entry)};
    if (!table->name.column || !dwarf_hasattr(&body.entry, DW_AT_entry_pc) ||
        !dwarf_diecu(&body.entry, &unit, NULL, NULL) ||
        dwarf_getsrclines(&unit, &table->lines, &table->count) != 0)
        return false;
    size_t row = lines_find(table->lines, table->count, body.address);
    while (lines_address(table->lines, row) == body.address && !is_marker(table, row))
        row++;
    if (lines_address(table->lines, row) != body.address)
        return false;
    table->file = file_of(table, row);
    do
        row++;
    while (row < table->count && !is_statement(table, row));
    return row < table->count && !is_marker(table, row);
}

static enum fit find_fit(struct body body, uint64_t address) {
    enum fit best = body.address == address ? AT_THE_ENTRY : OUTSIDE;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&body.entry, at, &base, &start, &end)) > 0;) {
        enum fit fit = address == start                   ? AT_A_START
                       : address > start && address < end ? INSIDE
                       : address == end                   ? AT_AN_END
                                                          : OUTSIDE;
        best = fit > best ? fit : best;
    }
    return best;
}

/* The other calls of the same source that have a better claim to a marker there. */
static size_t count_rivals(const struct body *bodies, const struct body *body, uint64_t address) {
    struct source_point name = position_of_name(body->entry);
    enum fit own = find_fit(*body, address);
    size_t count = 0;
    for (size_t i = body->first_kin; i < body->end_of_kin; i++) {
        const struct body *other = &bodies[i];
        if (other == body || !other->inlined || !is_same(position_of_name(other->entry), name))
            continue;
        enum fit fit = find_fit(*other, address);
        count += fit > own || (fit == own && other > body); /* Which may lie within it. */
    }
    return count;
}

void copies_find(const struct body *bodies, const struct body *body, copy_list *copies) {
    struct table table;
    Dwarf_Die entry = body->entry;
    Dwarf_Addr base, start, end;
    struct map seen = {0};
    vec_push(copies, body->address);
    if (!read_table(&table, *body))
        return;
    map_put(&seen, body->address, true);
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0;) {
        for (size_t row = lines_find(table.lines, table.count, start);
             row < table.count && lines_address(table.lines, row) <= end;) {
            uint64_t address = lines_address(table.lines, row);
            size_t markers = 0;
            for (; row < table.count && lines_address(table.lines, row) == address; row++)
                markers += is_marker(&table, row);
            if (!markers || map_get(&seen, address))
                continue;
            map_put(&seen, address, true);
            if (markers > count_rivals(bodies, body, address))
                vec_push(copies, address);
        }
    }
    map_free(&seen);
}
