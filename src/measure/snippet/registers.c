#include "measure/snippet/registers.h"

#include <cpuid.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "engine/cpu.h"

enum component { X87, SSE, YMM_HIGH, MASKS = 5, ZMM_HIGH, UPPER_ZMMS };
enum { XMM_BYTES = 16, YMM_BYTES = 32, LOWER_VECTORS = 16 };
enum { DEFAULT_FPCW = 0x37f, DEFAULT_MXCSR = 0x1f80 };
enum { ALWAYS_SET_FLAGS = 0x202, ARITHMETIC_FLAGS_AND_DF = 0xcd5 };

/* Registers with names of their own, in the order of their indexes. */
static const struct {
    enum register_bank bank;
    unsigned bytes;
    const char *names[8];
} named[] = {
    {BANK_GENERAL, 8, {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"}},
    {BANK_GENERAL, 4, {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"}},
    {BANK_GENERAL, 2, {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"}},
    {BANK_GENERAL, 1, {"al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil"}},
    {BANK_HIGH_BYTE, 1, {"ah", "ch", "dh", "bh"}},
    {BANK_FLAGS, 8, {"eflags", "rflags"}},
    {BANK_CONTROL, 8, {"mxcsr", "fpcw"}},
};

static const struct {
    enum register_bank bank;
    unsigned bytes;
    const char *prefix, *suffix;
    unsigned first, last;
} numbered[] = {
    {BANK_GENERAL, 8, "r", "", 8, 15},   {BANK_GENERAL, 4, "r", "d", 8, 15},
    {BANK_GENERAL, 2, "r", "w", 8, 15},  {BANK_GENERAL, 1, "r", "b", 8, 15},
    {BANK_VECTOR, 16, "xmm", "", 0, 31}, {BANK_VECTOR, 32, "ymm", "", 0, 31},
    {BANK_VECTOR, 64, "zmm", "", 0, 31}, {BANK_MASK, 8, "k", "", 0, 7},
    {BANK_MMX, 8, "mm", "", 0, 7},       {BANK_X87, 10, "st", "", 0, 7},
};

bool snippet_register_find(const char *name, struct snippet_register *found) {
    for (size_t row = 0; row < ARRAY_LENGTH(named); row++)
        for (unsigned i = 0; i < ARRAY_LENGTH(named[row].names) && named[row].names[i]; i++) {
            *found = (struct snippet_register){named[row].bank, i, named[row].bytes};
            if (strcasecmp(name, named[row].names[i]) == 0)
                return true;
        }
    for (size_t row = 0; row < ARRAY_LENGTH(numbered); row++)
        for (unsigned i = numbered[row].first; i <= numbered[row].last; i++) {
            char candidate[32];
            snprintf(candidate, sizeof candidate, "%s%u%s", numbered[row].prefix, i,
                     numbered[row].suffix);
            *found = (struct snippet_register){numbered[row].bank, i, numbered[row].bytes};
            if (strcasecmp(name, candidate) == 0)
                return true;
        }
    return false;
}

const char *snippet_register_missing_feature(const struct snippet_register *target) {
    if (target->bank == BANK_MASK || target->bytes > YMM_BYTES || target->index >= LOWER_VECTORS)
        return cpu_xcr0() >> UPPER_ZMMS & 1 ? NULL : "AVX-512";
    return target->bytes <= XMM_BYTES || cpu_xcr0() >> YMM_HIGH & 1 ? NULL : "AVX";
}

void start_state_init(struct start_state *state) {
    *state = (struct start_state){.registers.flags = ALWAYS_SET_FLAGS};
    struct user_fpregs_struct legacy = {.cwd = DEFAULT_FPCW, .mxcsr = DEFAULT_MXCSR};
    memcpy(state->vector, &legacy, sizeof legacy);
}

/* Copies item `index` of a state component. Those that are never named stay in their initial
 * state, so that SSE code pays nothing for upper halves that it does not use. */
static void store(struct start_state *state, enum component component, unsigned index,
                  const uint8_t *bytes, size_t size) {
    unsigned offset = component == X87 ? offsetof(struct user_fpregs_struct, st_space)
                                       : offsetof(struct user_fpregs_struct, xmm_space);
    if (component > SSE) {
        unsigned length, ecx, edx;
        __cpuid_count(0xd, component, length, offset, ecx, edx);
    }
    memcpy(state->vector + offset + index * size, bytes, size);
    state->vector[XSTATE_BV_OFFSET] |= 1 << component;
}

static void define_vector(struct start_state *state, const struct register_value *value) {
    unsigned index = value->target.index;
    if (index >= LOWER_VECTORS) {
        store(state, UPPER_ZMMS, index - LOWER_VECTORS, value->bytes, sizeof value->bytes);
        return;
    }
    store(state, SSE, index, value->bytes, XMM_BYTES);
    if (value->target.bytes > XMM_BYTES)
        store(state, YMM_HIGH, index, value->bytes + XMM_BYTES, XMM_BYTES);
    if (value->target.bytes > YMM_BYTES)
        store(state, ZMM_HIGH, index, value->bytes + YMM_BYTES, YMM_BYTES);
}

void start_state_define(struct start_state *state, const struct register_value *value) {
    unsigned index = value->target.index;
    uint64_t *general = state->registers.general, word;
    memcpy(&word, value->bytes, sizeof word);
    switch (value->target.bank) {
    case BANK_GENERAL: /* As a mov would, a 32-bit value clears the rest and narrower ones do not.
                        */
        memcpy(&general[index], value->bytes, value->target.bytes < 4 ? value->target.bytes : 8);
        break;
    case BANK_HIGH_BYTE:
        ((uint8_t *)&general[index])[1] = value->bytes[0];
        break;
    case BANK_FLAGS:
        state->registers.flags = ALWAYS_SET_FLAGS | (word & ARITHMETIC_FLAGS_AND_DF);
        break;
    case BANK_VECTOR:
        define_vector(state, value);
        break;
    case BANK_MASK:
        store(state, MASKS, index, value->bytes, sizeof word);
        break;
    case BANK_X87:
        state->vector[offsetof(struct user_fpregs_struct, ftw)] |= 1 << index;
        /* fall through */
    case BANK_MMX:
        store(state, X87, index, value->bytes, XMM_BYTES);
        break;
    case BANK_CONTROL:
        break;
    }
}
