#include "report/calls/value.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

const struct term *value_keep_term(struct value *value, struct term term) {
    return vec_push(&value->terms, alloc_copy(&term, sizeof term));
}

static uint32_t capture(struct tap_captures *captures, const struct term *address, uint64_t size,
                        bool is_string) {
    if (!address || address->operation || address->size != sizeof(uint64_t))
        return 0;
    uint32_t copy = tap_captures_add(captures, address->source, (int64_t)address->addend,
                                     MIN(size, MOST_VALUE_BYTES), is_string);
    return copy ? copy + offsetof(struct tap_copy, bytes) : 0;
}

struct value_piece value_piece_at(struct tap_captures *captures, const struct term *address,
                                  uint64_t size) {
    return (struct value_piece){size, .source = capture(captures, address, size, false),
                                .is_copied = true};
}

/* The pointer at that offset in the value, or NULL. */
static const struct term *find_pointer(struct value *value, uint64_t offset) {
    if (offset + sizeof(uint64_t) > MOST_VALUE_BYTES)
        return NULL;
    vec_each (piece, &value->pieces) {
        if (offset + sizeof(uint64_t) <= piece->size && piece->source)
            return value_keep_term(
                value, (struct term){.size = sizeof(uint64_t), .source = piece->source + offset});
        if (offset < piece->size)
            return offset ? NULL : piece->term;
        offset -= piece->size;
    }
    return NULL;
}

static void follow(struct value *value, struct shape *shape, struct tap_captures *captures) {
    if (shape->kind == TYPE_STRING || shape->kind == TYPE_COUNTED) {
        bool is_counted = shape->kind == TYPE_COUNTED;
        const struct term *text =
            find_pointer(value, (is_counted ? shape->parts.items : shape)->offset);
        shape->copy = capture(captures, text, MOST_STRING_BYTES, !is_counted);
    } else if (shape->kind == TYPE_REFERENCE) {
        struct value *referent = shape->referent = alloc_zeroed(sizeof *referent);
        referent->shape = shape->parts.items[--shape->parts.count];
        vec_push(&referent->pieces, value_piece_at(captures, find_pointer(value, shape->offset),
                                                   referent->shape.size));
        value_follow_pointers(referent, captures);
    } else if (shape->kind == TYPE_RECORD && dwarf_tag(&shape->type) == DW_TAG_union_type) {
        return; /* Most of its pointers would be none, and each costs a stop. */
    } else {
        vec_each (part, &shape->parts)
            follow(value, part, captures);
    }
}

void value_follow_pointers(struct value *value, struct tap_captures *captures) {
    follow(value, &value->shape, captures);
}

static void free_referents(struct shape *shape) {
    if (shape->referent)
        value_free(shape->referent);
    free(shape->referent);
    vec_each (part, &shape->parts)
        free_referents(part);
}

void value_free(struct value *value) {
    free_referents(&value->shape);
    shape_free(&value->shape);
    vec_each (term, &value->terms)
        free(*term);
    vec_free(&value->terms);
    vec_free(&value->pieces);
    free(value->name);
}

/* How many bytes from `source` on are good. */
static uint64_t extent(const struct tap_note *note, size_t size, uint32_t source, bool is_copied) {
    if (!source || source >= size)
        return 0;
    const struct tap_copy *copy = (const void *)((const char *)note + source - sizeof *copy);
    return is_copied ? MIN(copy->size, size - source) : size - source;
}

static bool operate(uint8_t operation, uint64_t a, uint64_t b, uint64_t *result) {
    int64_t left = (int64_t)a, right = (int64_t)b;
    bool can_divide = right > 0;
    const struct {
        uint8_t operation;
        bool is_defined;
        uint64_t result;
    } outcomes[] = {
        {DW_OP_plus, true, a + b},
        {DW_OP_minus, true, a - b},
        {DW_OP_mul, true, a * b},
        {DW_OP_and, true, a & b},
        {DW_OP_or, true, a | b},
        {DW_OP_xor, true, a ^ b},
        {DW_OP_shl, b < 64, a << b % 64},
        {DW_OP_shr, b < 64, a >> b % 64},
        {DW_OP_shra, b < 64, left >> b % 64},
        {DW_OP_div, can_divide, can_divide ? left / right : 0},
        {DW_OP_mod, can_divide, can_divide ? a % b : 0},
        {DW_OP_eq, true, a == b},
        {DW_OP_ne, true, a != b},
        {DW_OP_lt, true, left < right},
        {DW_OP_le, true, left <= right},
        {DW_OP_gt, true, left > right},
        {DW_OP_ge, true, left >= right},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(outcomes); i++) {
        *result = outcomes[i].result;
        if (outcomes[i].operation == operation)
            return outcomes[i].is_defined;
    }
    return false;
}

static bool evaluate(const struct term *term, const struct tap_note *note, size_t size,
                     uint64_t *result) {
    uint64_t left = 0, right;
    if (term->operation)
        return evaluate(term->left, note, size, &left) &&
               evaluate(term->right, note, size, &right) &&
               operate(term->operation, left, right, result);
    if (extent(note, size, term->source, term->is_copied) < term->size)
        return false;
    memcpy(&left, (const char *)note + term->source, term->size);
    *result = left + term->addend;
    return true;
}

void value_read(const struct value *value, const struct tap_note *note, size_t size,
                struct value_bytes *read) {
    uint64_t at = 0, end = MIN(value->shape.size, MOST_VALUE_BYTES);
    memset(read->is_known, false, end);
    vec_each (piece, &value->pieces) {
        uint64_t word, room = MIN(piece->size, end - at), good = room;
        const void *bytes = piece->literal;
        if (piece->term) {
            good = evaluate(piece->term, note, size, &word) ? MIN(room, sizeof word) : 0;
            bytes = &word;
        } else if (!bytes) {
            good = MIN(room, extent(note, size, piece->source, piece->is_copied));
            bytes = (const char *)note + piece->source;
        }
        memcpy(read->bytes + at, bytes, good);
        memset(read->is_known + at, true, good);
        at += room;
    }
}
