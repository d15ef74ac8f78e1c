/* registers.h: the registers that an annotation can name, and the state they start in. */
#pragma once

#include <stdbool.h>

#include "tracee/task.h"

enum register_bank {
    BANK_GENERAL,
    BANK_HIGH_BYTE,
    BANK_FLAGS,
    BANK_VECTOR,
    BANK_MASK,
    BANK_MMX,
    BANK_X87,
    BANK_CONTROL, /* MXCSR and FPCW, which keep their defaults. */
};

struct snippet_register {
    enum register_bank bank;
    unsigned index, bytes;
};

enum { WIDEST_REGISTER_BYTES = 64 };

struct register_value {
    struct snippet_register target;
    uint8_t bytes[WIDEST_REGISTER_BYTES]; /* Lowest first, as many as the target has. */
};

struct start_state {
    struct tracefmt_registers registers;
    uint8_t vector[VECTOR_STATE_ROOM]; /* An XSAVE area in standard form. */
};

/* Takes LLVM's name for it, in any case. Asks nothing of the machine. */
bool snippet_register_find(const char *name, struct snippet_register *found);

/* The CPU feature that the register needs and this machine lacks, or NULL. */
const char *snippet_register_missing_feature(const struct snippet_register *target);

/* All zeros, with floating-point exceptions masked. */
void start_state_init(struct start_state *state);

/* The machine must have the register. */
void start_state_define(struct start_state *state, const struct register_value *value);
