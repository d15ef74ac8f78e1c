/* The calling conventions. Debug information never says where a result is, and in optimised code it
 * can leave out an argument. */
#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "report/calls/value.h"
#include "tracee/registers.h"

enum { WORD = sizeof(uint64_t), MOST_IN_REGISTERS = 2 * WORD };
enum { INTEGER_ARGUMENTS = 6, FLOAT_ARGUMENTS = 8 };

struct scalar {
    uint64_t offset, size;
    bool is_float;
};

struct scalars {
    struct scalar items[2]; /* The first that differ. */
    size_t count;
    bool has_integer[2], has_float[2]; /* In each word. */
    bool has_array, is_unaligned, is_wide, is_extended, is_unknown, has_long;
};

static void add_scalar(struct scalars *all, const struct shape *shape) {
    struct scalar added = {shape->offset, shape->size,
                           shape->kind == TYPE_FLOAT || shape->is_vector};
    for (uint64_t at = added.offset; at < added.offset + added.size && at < MOST_IN_REGISTERS; at++)
        (added.is_float ? all->has_float : all->has_integer)[at / WORD] = true;
    all->is_wide |= added.is_float && added.size > WORD;
    all->has_long |= added.size > WORD && shape->kind != TYPE_TEXT;
    all->is_extended |= shape->kind == TYPE_EXTENDED;
    all->is_unaligned |= !shape->bits && shape->kind != TYPE_TEXT && added.offset % added.size;
    for (size_t i = 0; i < MIN(all->count, 2); i++)
        if (all->items[i].offset == added.offset && all->items[i].size == added.size)
            return;
    if (all->count++ < 2)
        all->items[all->count - 1] = added;
}

static void gather(struct scalars *all, const struct shape *shape) {
    all->has_array |= shape->kind == TYPE_ARRAY;
    all->is_unknown |= shape->kind == TYPE_UNKNOWN || shape->is_cut;
    if (shape->size && (shape->kind <= TYPE_TEXT || shape->is_vector))
        add_scalar(all, shape);
    else
        vec_each (part, &shape->parts)
            gather(all, part);
}

static uint32_t take_register(struct passing *used, bool is_float) {
    static const uint8_t orders[][INTEGER_ARGUMENTS] = {{RDI, RSI, RDX, RCX, R8, R9}, {RAX, RDX}};
    return is_float ? noted_vector(used->floats++)
                    : noted_register(orders[used->is_result][used->integers++]);
}

static void add_register(struct value *value, struct passing *used, struct scalar scalar) {
    uint64_t end = 0;
    vec_each (piece, &value->pieces)
        end += piece->size;
    vec_push(&value->pieces, (struct value_piece){.size = scalar.offset - end});
    vec_push(&value->pieces,
             (struct value_piece){scalar.size, .source = take_register(used, scalar.is_float)});
}

static void add_words(struct value *value, struct passing *used, const struct scalars *all) {
    for (uint64_t i = 0; i * WORD < value->shape.size; i++)
        if (all->has_integer[i] || all->has_float[i])
            add_register(value, used, (struct scalar){i * WORD, WORD, !all->has_integer[i]});
}

/* For a value of two words that is no pair. Before 1.62, rustc's versions differ. */
static bool returns_medium_in_memory(Dwarf_Die *function) {
    const char *version = strstr(entry_producer(function), "rustc version ");
    return version && strverscmp(version, "rustc version 1.62") >= 0;
}

bool value_locate_result(struct value *value, Dwarf_Die *function, struct tap_captures *captures) {
    const struct shape *shape = &value->shape;
    struct scalars all = {0};
    struct passing used = {.is_result = true};
    gather(&all, shape);
    bool is_rust = entry_language(function) == DW_LANG_Rust &&
                   dwarf_hasattr_integrate(function, DW_AT_linkage_name);
    bool is_first = all.items[0].offset < all.items[1].offset;
    struct scalar low = all.items[!is_first], high = all.items[is_first];
    bool is_large = shape->size > MOST_IN_REGISTERS && (is_rust || shape->kind != TYPE_ARRAY);
    bool is_pair =
        is_rust && all.count == 2 && !all.has_array && low.offset + low.size <= high.offset;
    bool is_medium = is_rust && shape->size > WORD && !is_pair && (all.count > 1 || all.has_array);
    bool is_in_memory = shape->needs_address || all.is_unaligned || is_large ||
                        (is_medium && !all.is_unknown && returns_medium_in_memory(function));
    if (is_in_memory) { /* The first argument says where. */
        struct term address = {.size = WORD, .source = offsetof(struct tap_note, base)};
        vec_push(&value->pieces, value_piece_at(captures, &address, shape->size));
    } else if (all.is_extended) {
        vec_push(&value->pieces,
                 (struct value_piece){shape->size,
                                      .source = offsetof(struct tap_note, vectors.st_space)});
    } else if (all.is_unknown || shape->size > MOST_IN_REGISTERS) {
        return false;
    } else if (all.is_wide) {
        add_register(value, &used, (struct scalar){0, shape->size, true});
    } else if (is_pair) {
        add_register(value, &used, low); /* A pair has a register for each, however small. */
        add_register(value, &used, high);
    } else if (!is_medium) {
        all.has_integer[0] |= is_rust && all.count > 1;
        add_words(value, &used, &all);
    }
    return is_in_memory;
}

static bool is_whole(const struct value *value) {
    uint64_t size = 0;
    vec_each (piece, &value->pieces)
        size += piece->term || piece->literal || piece->source ? piece->size : 0;
    return size >= value->shape.size;
}

/* It gives up at what may be aligned further, or may go in a wide register. */
void value_locate_passed(struct value *value, struct passing *used, struct tap_captures *captures) {
    const struct shape *shape = &value->shape;
    struct scalars all = {0};
    gather(&all, shape);
    bool is_large = shape->size > MOST_IN_REGISTERS, is_wanted = !is_whole(value);
    if (shape->needs_address && !used->is_lost && used->integers < INTEGER_ARGUMENTS) {
        struct term address = {.size = WORD, take_register(used, false)};
        if (value->pieces.count == 0)
            vec_push(&value->pieces, value_piece_at(captures, &address, shape->size));
        return;
    }
    used->is_lost |= shape->size == 0 || shape->needs_address || (all.is_unknown && !is_large) ||
                     all.count == 0 || all.has_long ||
                     entry_number(&value->shape.type, DW_AT_alignment, 0) > WORD;
    if (used->is_lost)
        return;
    if (is_wanted)
        value->pieces.count = 0;
    unsigned integers = all.has_integer[0] + all.has_integer[1];
    unsigned floats =
        (all.has_float[0] && !all.has_integer[0]) + (all.has_float[1] && !all.has_integer[1]);
    if (is_large || all.is_unaligned || used->integers + integers > INTEGER_ARGUMENTS ||
        used->floats + floats > FLOAT_ARGUMENTS) {
        struct term address = {
            .size = WORD, noted_register(RSP), .addend = WORD + used->stack_bytes};
        used->stack_bytes += roundup(shape->size, WORD);
        if (is_wanted)
            vec_push(&value->pieces, value_piece_at(captures, &address, shape->size));
    } else if (is_wanted) {
        add_words(value, used, &all);
    } else {
        used->integers += integers;
        used->floats += floats;
    }
}
