/* decode.h: sorts x86-64 instructions by what an engine must do about them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tracefmt.h>

#include "base/address.h"
#include "translate/features.h"
#include "translate/variance.h"

enum { INSTRUCTION_MAX_LENGTH = 15, OPCODE_INT3 = 0xcc };

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_NOP,
    INSTRUCTION_SAVE_STATE, /* It stores or loads x87 or vector state that varies. */
    /* Each of the rest ends a block. */
    INSTRUCTION_BRANCH,       /* Jcc: a tick. */
    INSTRUCTION_COUNT_BRANCH, /* loop or jrcxz: a tick. */
    INSTRUCTION_JUMP,
    INSTRUCTION_CALL,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_LEGACY_CALL, /* int 0x80 */
    INSTRUCTION_INTERCEPTED, /* Its result must be recorded. */
    INSTRUCTION_UNUSUAL,     /* Traps, far branches, invalid bytes and the like: run in place. */
    INSTRUCTION_KINDS
};

enum save_form { SAVE_XSAVE, SAVE_XSAVEC, SAVE_XRSTOR, SAVE_FXSAVE, SAVE_X87_ENVIRONMENT };

struct instruction {
    tracee_address pc;
    tracee_address target; /* Of a direct branch, or of a rip-relative operand. */
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    uint8_t length;
    enum instruction_kind kind;
    union {
        uint8_t opcode;      /* Of a branch. */
        uint16_t popped;     /* By a return, beyond the address. */
        enum save_form save; /* For INSTRUCTION_SAVE_STATE. */
        enum tracefmt_instruction intercepted;
    };
    /* The ModRM operand, if `modrm` (its offset) is not 0. */
    uint8_t modrm, segment_prefix;
    bool wide : 1, high_base : 1, high_index : 1, short_address : 1, rip_relative : 1;

    /* General registers, one bit each. One that is written and not read is replaced as a whole. */
    uint16_t reads, writes;

    bool replaces_flags : 1; /* It sets all arithmetic flags, reads none, and cannot fault. */
    bool only_compares : 1;  /* It sets all arithmetic flags and nothing else: it can run twice. */
    bool repeats : 1;        /* A string instruction with a rep prefix. */
    bool pushes_flags : 1, pops_flags : 1;
    /* In a region: the program may replace it, and if so whether its translation must notice. */
    bool can_change : 1, is_checked : 1;
    uint8_t spins;         /* See spin.h. */
    uint8_t patched_bytes; /* At its end, which are read as it runs: see patched.h. */
    uint16_t variances;
    cpu_features features; /* The watched ones that it uses. */
};

/* `size` is how many bytes can be read at `pc`. */
void instruction_decode(struct instruction *instruction, tracee_address pc, const uint8_t *bytes,
                        size_t size);

static inline tracee_address instruction_end(const struct instruction *instruction) {
    return instruction->pc + instruction->length;
}

static inline bool instruction_ticks(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_COUNT_BRANCH;
}

static inline bool instruction_is_call(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

static inline bool instruction_calls_kernel(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_SYSCALL || instruction->kind == INSTRUCTION_LEGACY_CALL;
}

/* Whether, once translated, it can go on to the next instruction by itself. */
static inline bool instruction_falls_through(const struct instruction *instruction) {
    return instruction->kind <= INSTRUCTION_COUNT_BRANCH ||
           instruction->kind == INSTRUCTION_SYSCALL || instruction->kind == INSTRUCTION_INTERCEPTED;
}

static inline bool instruction_ends_block(const struct instruction *instruction) {
    return instruction->kind >= INSTRUCTION_BRANCH;
}

static inline bool instruction_transfers(const struct instruction *instruction) {
    return instruction_ends_block(instruction) && !instruction_ticks(instruction);
}

/* A form that is too unusual to translate counts too, if its variances say so. */
static inline bool instruction_is_save(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_SAVE_STATE ||
           (instruction->variances & VARIANCE_COMPONENTS);
}

/* For a save: whether edx:eax selects its components. */
static inline bool instruction_takes_mask(const struct instruction *instruction) {
    return instruction->save <= SAVE_XRSTOR;
}

/* The components that a save stores, and marks as in use, whenever its mask has them. */
uint32_t instruction_marked_states(const struct instruction *instruction);

/* The bytes of a save area that have the addresses of the last x87 instruction and its operand. */
struct save_pointers {
    uint8_t offset, size;
};
struct save_pointers instruction_save_pointers(const struct instruction *instruction);
