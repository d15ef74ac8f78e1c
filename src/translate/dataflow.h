/* dataflow.h: where an instruction gets the bytes that it writes, for following a value backwards.
 * The instruction is about to run. One that it has no rule for computes all that it writes. */
#pragma once

#include "translate/decode.h"

enum spot_kind {
    SPOT_OTHER, /* A register that values are not followed through. */
    SPOT_MEMORY,
    SPOT_GENERAL,
    SPOT_VECTOR,
    SPOT_X87, /* Numbered from the top of the stack. */
    SPOT_MASK,
    SPOT_FLAGS, /* The arithmetic ones, as one byte. */
};

/* Some bytes of one register, or of memory. */
struct spot {
    enum spot_kind kind;
    unsigned number;
    uint64_t offset; /* In memory, the address. */
    uint64_t size;
};

struct machine {
    const struct tracefmt_registers *registers;
    /* Gives zeros for what it cannot read. */
    void (*read)(void *context, struct spot spot, void *bytes);
    void *context;
};

/* From the least telling. */
enum derivation_kind {
    DERIVED_NOT,
    DERIVED_PADDING, /* The zeros that widen a value. */
    DERIVED_SIGN,    /* The same from its sign. */
    DERIVED_CONSTANT,
    DERIVED_COMPUTED,
    DERIVED_COPY,
};

struct derivation {
    enum derivation_kind kind;
    struct spot written; /* The part of the spot that the rest is true of. */
    struct spot source;  /* Of a copy. */
    bool is_reversed;    /* The copy has the bytes in the opposite order. */
    bool is_incidental;  /* It only pops a register, widens it in place or moves the x87 stack. */
};

/* If the bytes of `spot` fare differently, it tells of the first run of the most telling kind. A
 * system call computes rax, rcx and r11. */
struct derivation dataflow_derive(const struct instruction *instruction,
                                  const struct machine *machine, struct spot spot);

/* Whether it writes to that register, or might in another state. */
bool dataflow_may_write(const struct instruction *instruction, struct spot spot);

struct dataflow_input {
    struct spot spot;
    const char *name;    /* Of a register. */
    unsigned real_bytes; /* The size of its elements if they are floating-point numbers, or 0. */
    bool is_index;       /* It is only a part of an address that has an index. */
};

enum { MOST_DATAFLOW_INPUTS = 12 };

/* The operands that it reads. Returns their number. */
size_t dataflow_list_inputs(const struct instruction *instruction, const struct machine *machine,
                            struct dataflow_input inputs[MOST_DATAFLOW_INPUTS]);

/* In AT&T's syntax, as gdb has it. The caller frees it. */
char *dataflow_disassemble(const struct instruction *instruction);
