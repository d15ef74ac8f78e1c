/* taint.h: follows a value from its load through the registers, to see whether it matters. A
 * compiler may load what the source code reads only under a condition, or more than it reads. */
#pragma once

#include "translate/decode.h"

/* Start with all zeros, and call taint_narrow if only some bytes of the load are of interest. */
struct taint {
    uint64_t registers; /* That depend on the value. */
    /* Those of them that do so only in part, and for general ones, in which bits. */
    uint64_t partial_registers, bits[16];
    uint64_t loaded_bits; /* The same for the load, or 0. */
    bool was_sifted;      /* An instruction has dropped that part, or may have. */
    bool has_begun;
    bool has_left;   /* There has been a call or a return since. */
    bool had_choice; /* Before that, a conditional branch or move. */
};

enum taint_fate { TAINT_LIVES, TAINT_USED, TAINT_GONE };

/* `offset` counts from the start of the load. */
void taint_narrow(struct taint *taint, uint64_t offset, uint64_t size);

/* Call it ahead of each instruction, from the load on. */
enum taint_fate taint_follow(struct taint *taint, const struct instruction *instruction,
                             uint64_t flags);
