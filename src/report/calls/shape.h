/* shape.h: a type, as much of it as is shown. Its names belong to the debug information. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "base/vec.h"

enum type_kind {
    TYPE_UNKNOWN,
    TYPE_SIGNED,
    TYPE_UNSIGNED,
    TYPE_RAW, /* A register, with no debug information. */
    TYPE_CHARACTER,
    TYPE_BOOLEAN,
    TYPE_FLOAT,
    TYPE_EXTENDED, /* x87's long double. */
    TYPE_ENUMERATION,
    TYPE_POINTER,
    TYPE_STRING,    /* A pointer to characters that end with a zero. */
    TYPE_REFERENCE, /* Its part is what it refers to. */
    /* The parts of the rest lie within them. */
    TYPE_TEXT,    /* An array of characters. It has none. */
    TYPE_COUNTED, /* A string whose parts are a pointer and a length. */
    TYPE_ARRAY,
    TYPE_RECORD,
    TYPE_VARIANTS, /* Rust's enum. The part with no name, if it has one, is the tag. */
};

struct shape {
    enum type_kind kind;
    const char *name;
    uint64_t offset, size; /* From the start of the whole value. */
    unsigned first_bit, bits;
    bool is_signed;     /* For an enumeration, a character or a tag. */
    bool is_cut;        /* It has more parts than these. */
    bool is_vector;     /* For a vector register. */
    bool needs_address; /* C++ never has it in registers. */
    bool has_tag;       /* As one of several variants. Otherwise it is the default. */
    uint64_t tag;
    Dwarf_Die type;
    VEC(struct shape) parts;

    /* For value.c: what it points to. */
    uint32_t copy;
    struct value *referent;
};

/* Of the entry's DW_AT_type. Returns false if it has none. */
bool shape_of_entry(struct shape *shape, Dwarf_Die *entry);
void shape_free(struct shape *shape);

/* The attribute as a number, also from the entry's origin. */
uint64_t entry_number(Dwarf_Die *entry, unsigned name, uint64_t fallback);
bool entry_flag(Dwarf_Die *entry, unsigned name);
bool entry_follow(Dwarf_Die *entry, unsigned name, Dwarf_Die *target);
int entry_language(Dwarf_Die *entry);
const char *entry_producer(Dwarf_Die *entry); /* The compiler and its flags, or "". */
bool entry_is_by_gcc(Dwarf_Die *entry);       /* As C or C++. */

#define entry_each_child(child, entry)                                                             \
    for (Dwarf_Die child##_room,                                                                   \
         *(child) = dwarf_child(entry, &child##_room) ? NULL : &child##_room;                      \
         (child); (child) = dwarf_siblingof(child, child) ? NULL : (child))
