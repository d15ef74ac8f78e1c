/* Reads code: for where gdb's `break FUNCTION` goes, and for what a compiler has made of a call. */
#include <dwarf.h>
#include <string.h>

#include "base/alloc.h"
#include "report/calls/callees.h"
#include "tracee/registers.h"
#include "translate/decode.h"

static bool decode(const struct binary *binary, uint64_t address, struct instruction *instruction) {
    size_t size;
    const uint8_t *code = binary_code_at(binary, address, &size);
    if (code)
        instruction_decode(instruction, address, code, size);
    return code && instruction->length;
}

static bool take(const struct binary *binary, uint64_t *address, const char *bytes) {
    size_t size, length = strlen(bytes);
    const uint8_t *code = binary_code_at(binary, *address, &size);
    bool is_there = code && size >= length && memcmp(code, bytes, length) == 0;
    *address += is_there ? length : 0;
    return is_there;
}

static uint64_t skip_frame_pointer(const struct binary *binary, uint64_t entry) {
    uint64_t at = entry;
    take(binary, &at, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    return take(binary, &at, "\x55\x48\x89\xe5") ? at : entry;
}

static bool is_list(Dwarf_Die *entry) {
    Dwarf_Attribute attribute;
    return dwarf_attr(entry, DW_AT_location, &attribute) &&
           dwarf_formblock(&attribute, &(Dwarf_Block){0}) != 0;
}

static bool has_lists(Dwarf_Die *parent, int depth) {
    enum { MOST_DEPTH = 64 };
    entry_each_child (child, parent)
        if (is_list(child) || (depth < MOST_DEPTH && has_lists(child, depth + 1)))
            return true;
    return false;
}

/* With one list of locations in a unit, gdb trusts all of gcc's from each function's entry on. */
static bool needs_no_prologue(Dwarf_Die *unit, struct map *answers) {
    enum { NO = 1, YES };
    if (!map_get(answers, (uintptr_t)unit->addr))
        map_put(answers, (uintptr_t)unit->addr,
                entry_is_by_gcc(unit) && has_lists(unit, 0) ? YES : NO);
    return map_get(answers, (uintptr_t)unit->addr) == YES;
}

uint64_t lines_address(Dwarf_Lines *lines, size_t index) {
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return address;
}

size_t lines_find(Dwarf_Lines *lines, size_t count, uint64_t address) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lines_address(lines, middle) < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The end of the prologue if the table marks it, or else the first line from `least` on. */
static uint64_t find_line(Dwarf_Die *unit, Dwarf_Die *function, uint64_t entry, uint64_t least) {
    Dwarf_Lines *lines;
    size_t count;
    uint64_t first = 0;
    if (dwarf_getsrclines(unit, &lines, &count) != 0)
        return least;
    for (size_t low = lines_find(lines, count, entry);
         low < count && dwarf_haspc(function, lines_address(lines, low)) > 0; low++) {
        bool ends_prologue = false;
        dwarf_lineprologueend(dwarf_onesrcline(lines, low), &ends_prologue);
        if (ends_prologue)
            return lines_address(lines, low);
        if (!first && lines_address(lines, low) >= least)
            first = lines_address(lines, low);
    }
    return first ?: least;
}

/* Optimised code can return ahead of its prologue's end. */
static bool may_miss(const struct binary *binary, uint64_t entry, uint64_t stop) {
    struct instruction at;
    for (; entry < stop && decode(binary, entry, &at); entry += at.length)
        if (instruction_ends_block(&at) && !instruction_is_call(&at) &&
            (at.kind > INSTRUCTION_JUMP || at.target > stop))
            return true;
    return false;
}

static bool branches_to(const struct binary *binary, uint64_t start, uint64_t end, uint64_t entry) {
    size_t size;
    const uint8_t *code = binary_code_at(binary, start, &size);
    struct instruction at = {.length = 1};
    for (size_t offset = 0; code && offset < size && start + offset < end && at.length;
         offset += at.length) {
        instruction_decode(&at, start + offset, code + offset, size - offset);
        if ((instruction_ticks(&at) || at.kind == INSTRUCTION_JUMP) && at.target == entry)
            return true;
    }
    return false;
}

void prologue_examine(struct callee *callee, struct match *match, struct map *units) {
    const struct binary *binary = callee->binary;
    uint64_t entry = callee->entry;
    Dwarf_Die unit, *function = &match->entry;
    Dwarf_Addr base, start, end = entry + match->size;
    callee->stop = skip_frame_pointer(binary, entry);
    if (match->has_entry && dwarf_diecu(function, &unit, NULL, NULL)) {
        callee->stop = needs_no_prologue(&unit, units)
                           ? entry
                           : find_line(&unit, function, entry, callee->stop);
        if (dwarf_srclang(&unit) != DW_LANG_Go && may_miss(binary, entry, callee->stop))
            callee->stop = entry;
        if (!match->size)
            dwarf_ranges(function, 0, &base, &start, &end);
    }
    callee->loops_to_entry = branches_to(binary, entry, end, entry);
}

static bool follows_jump(const struct binary *binary, uint64_t address) {
    static const uint8_t lengths[] = {1, 2, 5};
    struct instruction at;
    for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++)
        if (decode(binary, address - lengths[i], &at) && at.length == lengths[i] &&
            (at.kind == INSTRUCTION_JUMP || at.kind == INSTRUCTION_RETURN))
            return true;
    return false;
}

/* The start of a range of the call that branches there, or 0. */
static uint64_t find_brancher(const struct binary *binary, Dwarf_Die *inlined, uint64_t target) {
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(inlined, next, &base, &start, &end)) > 0;)
        if (branches_to(binary, start, end, target))
            return start;
    return 0;
}

uint64_t code_find_way_in(const struct binary *binary, Dwarf_Die *inlined, uint64_t address) {
    enum { MOST_HOPS = 8 };
    for (int i = 0; i < MOST_HOPS && !dwarf_hasattr(inlined, DW_AT_entry_pc); i++) {
        uint64_t head = address;
        struct instruction at;
        while (decode(binary, head, &at) && at.kind == INSTRUCTION_NOP)
            head += at.length;
        uint64_t brancher = find_brancher(binary, inlined, head);
        if (!brancher)
            return dwarf_haspc(inlined, head) > 0 ? head : address;
        if (!follows_jump(binary, address))
            return address; /* The call begins with a loop of its own. */
        if (brancher == address)
            return head;
        address = brancher;
    }
    return address;
}

unsigned code_padding_before(const struct binary *binary, uint64_t address) {
    enum { MOST_PADDING = 31 };
    unsigned padding = 0;
    struct instruction at;
    for (unsigned size = 1; size <= MOST_PADDING && size <= padding + INSTRUCTION_MAX_LENGTH;
         size++)
        if (decode(binary, address - size, &at) && at.kind == INSTRUCTION_NOP &&
            at.length <= size && size - at.length <= padding)
            padding = size;
    return padding;
}

bool code_may_use_result(const struct binary *binary, uint64_t address) {
    enum { MOST_INSTRUCTIONS = 32 };
    struct instruction at;
    for (int i = 0; i < MOST_INSTRUCTIONS && decode(binary, address, &at); i++) {
        if (at.reads & 1 << RAX && !(at.length == 2 && memcmp(at.bytes, "\x31\xc0", 2) == 0))
            return true;
        if (at.writes & 1 << RAX || instruction_is_call(&at))
            return false;
        if (at.kind >= INSTRUCTION_INDIRECT_JUMP)
            return true;
        address = at.kind == INSTRUCTION_JUMP ? at.target : instruction_end(&at);
    }
    return false;
}
