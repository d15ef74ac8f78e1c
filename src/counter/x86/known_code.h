/* known_code.h: loops whose count of conditional branches is known by construction, and the
 * judgement of a counter by them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void known_code(uint64_t passes);

/* A loop of one taken Jcc a pass, and the address of that Jcc. */
known_code known_taken;
extern const char known_taken_branch[];

/* One locked instruction and one Jcc a pass. */
known_code known_locked;

/* Gives the count of `code(passes)`, plus a share of its own that never varies. */
struct branch_meter {
    int (*measure)(void *context, known_code *code, uint64_t passes, uint64_t *count);
    void *context;
};

/* As counter_self_test, with `passes` passes of each loop. */
int known_code_judge(const struct branch_meter *meter, uint64_t passes, bool *counts_ticks);
