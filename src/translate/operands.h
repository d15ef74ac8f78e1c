/* operands.h: questions about an instruction's operands. Each decodes it again, in full. */
#pragma once

#include "translate/decode.h"

/* One operand in memory. For a string instruction it is the first element, and for a masked one all
 * that the mask could select. The offsets that xlat and bt take from a register are left out. */
struct memory_access {
    int64_t displacement; /* With rip added in, and for a push what that takes from rsp. */
    int8_t base, index;   /* General registers, or -1. */
    uint8_t scale;
    enum { SEGMENT_NONE, SEGMENT_FS, SEGMENT_GS } segment;
    uint16_t size;
    bool reads, writes;
    bool is_locked, is_exchange; /* xchg is locked without saying so. */
    bool is_short;               /* The address has 32 bits. */
    bool is_scattered;           /* A vector has its indexes, and `index` is -1. */

    /* What the CPU really touches: `pieces` places, of `span` bytes each. A prefetch spans none. */
    uint16_t span;
    uint8_t pieces;
    bool is_partial; /* It may leave out some of those bytes. */
    bool is_tile;    /* The pieces are rows, and the scaled `index` is their distance. */
    bool picks_bit;  /* The general register `selector` has an offset in bits. */
    uint8_t selector, index_bytes; /* If it is scattered: the vector, and the size of each index. */
};

/* Whether it can lie anywhere, whatever its address. */
static inline bool access_is_strewn(const struct memory_access *access) {
    return access->is_scattered || access->is_tile || access->picks_bit;
}

struct memory_accesses {
    struct memory_access items[4];
    size_t count;
};

void operands_find_accesses(const struct instruction *instruction,
                            struct memory_accesses *accesses);

tracee_address access_address(struct memory_access access,
                              const struct tracefmt_registers *registers);

/* Whether it only loads or only stores its ModRM operand, and would do the same with a copy of that
 * anywhere else. */
bool operands_can_move(const struct instruction *instruction, struct memory_access *access);

/* Whether it can write memory. With `ignore_stack`, writes relative to rsp do not count. */
bool operands_store(const struct instruction *instruction, bool ignore_stack);

/* Returns how many bytes it writes when run with `registers`, and where. */
size_t operands_written(const struct instruction *instruction,
                        const struct tracefmt_registers *registers, tracee_address *address);

/* The address of the first operand that it has in memory, or 0. */
tracee_address operands_address(const struct instruction *instruction,
                                const struct tracefmt_registers *registers);

/* The number and width of its first operand, which must be a general register. */
int operands_destination(const struct instruction *instruction, unsigned *bits);

/* The condition code of a cmov, or -1 for any other instruction. */
int operands_move_condition(const struct instruction *instruction);
bool operands_condition_holds(int condition, uint64_t flags);

/* Whether the code there starts with arithmetic on memory, of which it learns nothing but an
 * overflow. `fetch` decodes an instruction, or leaves it empty. */
bool operands_outcome_is_unused(tracee_address address,
                                void (*fetch)(void *context, tracee_address, struct instruction *),
                                void *context);
