/* Part of the format. It uses nothing but integer arithmetic, so code in a tracee can do the same.
 */
#include "tracefmt.h"

enum { DIRECTION_FLAG = 0x400 };

/* One-to-one in each argument, so a change to a single register always changes the hash. */
static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash << 29 | hash >> 35;
}

uint64_t tracefmt_register_hash(const struct tracefmt_registers *registers) {
    /* Four lanes, so that the multiplications overlap. */
    const uint64_t *word = registers->general, seed = 0x243f6a8885a308d3;
    uint64_t a = seed, b = seed, c = seed, d = seed;
    for (size_t i = 0; i < 16; i += 4) {
        a = mix(a, word[i]);
        b = mix(b, word[i + 1]);
        c = mix(c, word[i + 2]);
        d = mix(d, word[i + 3]);
    }
    a = mix(a, registers->fs_base);
    b = mix(b, registers->gs_base);
    c = mix(c, registers->flags & DIRECTION_FLAG);
    return mix(mix(mix(a, 0), b), mix(mix(c, 0), d));
}
