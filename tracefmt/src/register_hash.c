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
    uint64_t hash = 0x243f6a8885a308d3;
    for (size_t i = 0; i < 16; i++)
        hash = mix(hash, registers->general[i]);
    hash = mix(hash, registers->fs_base);
    hash = mix(hash, registers->gs_base);
    return mix(hash, registers->flags & DIRECTION_FLAG);
}
