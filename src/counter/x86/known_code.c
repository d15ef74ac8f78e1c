#include "counter/x86/known_code.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/error.h"

known_code known_untaken, known_mispredicted, known_loop, known_jrcxz, known_rep, known_calls,
    known_syscalls;

enum { ROUNDS = 3 };

/* Replay needs every count to be repeatable, and only those of Jcc to be the ones we expect. */
static const struct probe {
    const char *name;
    known_code *code;
    int64_t ticks_per_pass;
    bool must_agree;
} probes[] = {
    {"taken branches", known_taken, 1, true},
    {"branches that are not taken", known_untaken, 3, true},
    {"mispredicted branches", known_mispredicted, 2, true},
    {"locked instructions", known_locked, 1, true},
    {"loop instructions", known_loop, 6, false},
    {"jrcxz instructions", known_jrcxz, 3, false},
    {"rep instructions", known_rep, 1, false},
    {"calls, returns and jumps", known_calls, 1, false},
    {"system calls", known_syscalls, 1, false},
};

/* The difference of two runs leaves out the meter's share. */
static int count_passes(const struct branch_meter *meter, known_code *code, uint64_t passes,
                        int64_t *count) {
    uint64_t one, more;
    TRY(meter->measure(meter->context, code, 1, &one));
    TRY(meter->measure(meter->context, code, 1 + passes, &more));
    *count = (int64_t)(more - one);
    return 0;
}

static int run_probe(const struct branch_meter *meter, const struct probe *probe, uint64_t passes,
                     bool *agrees) {
    int64_t expected = probe->ticks_per_pass * (int64_t)passes, first, again;
    TRY(count_passes(meter, probe->code, passes, &first));
    if (probe->must_agree && first != expected)
        return error_set(EDOM, "it counted %" PRId64 " for a loop of %s that has %" PRId64, first,
                         probe->name, expected);
    for (int round = 1; round < ROUNDS; round++) {
        TRY(count_passes(meter, probe->code, passes, &again));
        if (again != first)
            return error_set(EDOM, "it counted %" PRId64 " and then %" PRId64 " for one loop of %s",
                             first, again, probe->name);
    }
    *agrees = first == expected;
    return 0;
}

int known_code_judge(const struct branch_meter *meter, uint64_t passes, bool *counts_ticks) {
    uint64_t ignored; /* The meter's first run may bind its library calls. */
    TRY(meter->measure(meter->context, known_taken, 1, &ignored));
    *counts_ticks = true;
    for (size_t i = 0; i < ARRAY_LENGTH(probes); i++) {
        bool agrees = false;
        TRY(run_probe(meter, &probes[i], passes, &agrees));
        *counts_ticks &= agrees;
    }
    return 0;
}
