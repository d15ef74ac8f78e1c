/* value.h: an argument or a result. It is planned once, as pieces of a tap's note, and then shown
 * from each such note. */
#pragma once

#include "engine/taps.h"
#include "report/calls/shape.h"

/* A number that a note gives: `left` and `right` under a DW_OP, or else a word plus `addend`. */
struct term {
    uint8_t operation;
    uint8_t size;    /* Of the word. With 0 it is only the addend. */
    uint32_t source; /* The word's offset in the note. */
    bool is_copied;  /* That is the start of a tap_copy's bytes. */
    uint64_t addend;
    const struct term *left, *right;
};

/* With neither a term, nor literal bytes, nor a source, it has been optimised out. */
struct value_piece {
    uint64_t size;
    const struct term *term;
    const void *literal;
    uint32_t source;
    bool is_copied;
};

struct value {
    char *name;
    struct shape shape;
    VEC(struct value_piece) pieces; /* In order. */
    VEC(struct term *) terms;
};

typedef VEC(char) text_buffer;

const struct term *value_keep_term(struct value *value, struct term term);

/* Returns a piece that has the bytes at that address, if a capture can reach them. */
struct value_piece value_piece_at(struct tap_captures *captures, const struct term *address,
                                  uint64_t size);

/* Call it once it has its pieces. It captures what its strings and references point to. */
void value_follow_pointers(struct value *value, struct tap_captures *captures);
void value_free(struct value *value);

/* Memory past the first `size` bytes of the note counts as unreadable. */
void value_show(text_buffer *out, const struct value *value, const struct tap_note *note,
                size_t size, bool as_json);

/* location.c */

/* Where a variable is looked for. Addresses are those at link time. */
struct value_scope {
    uint64_t pc;
    bool is_entry;
    Dwarf_Die *function; /* That has the frame. */
    Dwarf_CFI *frames;   /* Or NULL. */
    unsigned padding;    /* The bytes of nops before an inlined call. */
};

void value_locate(struct value *value, Dwarf_Die *variable, const struct value_scope *scope,
                  struct tap_captures *captures);

/* convention.c */

/* Where the function leaves a value of that shape. Returns whether that takes an argument. */
bool value_locate_result(struct value *value, Dwarf_Die *function, struct tap_captures *captures);

/* What the arguments so far have taken. */
struct passing {
    unsigned integers, floats;
    uint64_t stack_bytes;
    bool is_result, is_lost;
};

/* For each argument in turn, at the entry of a C function. One that is whole keeps its pieces. */
void value_locate_passed(struct value *value, struct passing *used, struct tap_captures *captures);

static inline uint32_t noted_register(unsigned number) {
    return offsetof(struct tap_note, general) + number * sizeof(uint64_t);
}

static inline uint32_t noted_vector(unsigned number) {
    return offsetof(struct tap_note, vectors.xmm_space) + number * 16;
}

/* show.c */

void text_add(text_buffer *out, const char *text);
void text_add_number(text_buffer *out, unsigned __int128 number);
void text_add_quoted(text_buffer *out, const void *bytes, size_t size, bool as_json);

/* value.c, for show.c */

enum { MOST_VALUE_BYTES = 2048, MOST_STRING_BYTES = 400 };

struct value_bytes {
    uint8_t bytes[MOST_VALUE_BYTES];
    bool is_known[MOST_VALUE_BYTES];
};

void value_read(const struct value *value, const struct tap_note *note, size_t size,
                struct value_bytes *read);
