/* dataflow_rules.h: what dataflow.c shares with its table of the instructions that move bytes. */
#pragma once

#include "translate/dataflow.h"
#include "translate/zydis.h"

struct dataflow {
    const struct machine *machine;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct spot spots[ZYDIS_MAX_OPERAND_COUNT]; /* Of each. A vector's is the whole register. */
    /* The spots again, with no immediate, write mask or flags, and hidden ones only if none shows.
     * `left` and `right` are the last two, which are the sources in every encoding. */
    struct spot data[ZYDIS_MAX_OPERAND_COUNT], left, right;
    size_t data_count;
    uint64_t immediate;
    bool has_immediate;
};

/* One byte that an instruction writes. */
struct written_byte {
    const struct dataflow *flow;
    struct spot operand;
    unsigned index; /* In the operand. */
    unsigned unit;  /* From the rule's row: mostly the size of an element. */
};

struct byte_source {
    enum derivation_kind kind;
    struct spot spot;
    /* It is arithmetic, and only a copy to someone who follows a part of the operand. */
    bool is_arithmetic;
};

/* The one that it gives for a byte which stays as it is may be a copy of that byte itself. */
struct byte_source dataflow_apply_rule(struct written_byte byte);

uint8_t dataflow_read_byte(const struct dataflow *flow, struct spot spot, unsigned index);

static inline struct byte_source byte_of(struct spot spot, uint64_t index) {
    if (spot.kind == SPOT_OTHER || spot.kind == SPOT_MASK)
        return (struct byte_source){.kind = DERIVED_COMPUTED};
    return (struct byte_source){DERIVED_COPY, {spot.kind, spot.number, spot.offset + index, 1}, 0};
}

static inline bool spot_starts_with(struct spot spot, struct spot other) {
    return spot.kind == other.kind && spot.number == other.number && spot.offset == other.offset;
}
