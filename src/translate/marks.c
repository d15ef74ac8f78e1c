#include "translate/marks.h"

#include <string.h>

#include "runtime/runtime.h"

enum { GROUP_FEATURES = 5, GROUP_BYTES = 1 << GROUP_FEATURES };
_Static_assert(FEATURES - FIRST_WATCHED_FEATURE <=
                   RUNTIME_MARK_BYTES / GROUP_BYTES * GROUP_FEATURES,
               "each group needs its bytes");

/* An instruction that is unusual may not run at all, so it is left to the stepper. */
cpu_features marks_of(const struct block *block) {
    cpu_features features = 0;
    for (const struct instruction *next = block->instructions; next <= block_last(block); next++)
        features |= next->kind == INSTRUCTION_UNUSUAL ? 0 : next->features;
    return features;
}

/* Any code can return to where a call would, and a block's source check comes before its marks. */
bool marks_carry_over(const struct block *from, const struct block *to) {
    return from && !instruction_is_call(block_last(from)) && !to->instructions->can_change &&
           !(marks_of(to) & ~marks_of(from));
}

void marks_put(struct code code, cpu_features features) {
    features >>= FIRST_WATCHED_FEATURE;
    for (uint32_t group = RUNTIME_MARKS.usual; features;
         features /= GROUP_BYTES, group += GROUP_BYTES) {
        if (features % GROUP_BYTES == 0)
            continue;
        PUT(code, 0xc6); /* movb $1, mark */
        put_low_operand(code, 0, LOW(group + features % GROUP_BYTES), 1);
        PUT(code, 1);
    }
}

cpu_features marks_take(uint8_t *marks) {
    static const uint8_t none[GROUP_BYTES];
    cpu_features features = 0;
    for (size_t group = 0; group < RUNTIME_MARK_BYTES / GROUP_BYTES; group++) {
        uint8_t *bytes = marks + group * GROUP_BYTES;
        if (memcmp(bytes, none, GROUP_BYTES) == 0)
            continue;
        for (cpu_features subset = 0; subset < GROUP_BYTES; subset++)
            features |= bytes[subset] ? subset << group * GROUP_FEATURES : 0;
        memset(bytes, 0, GROUP_BYTES);
    }
    return features << FIRST_WATCHED_FEATURE;
}
