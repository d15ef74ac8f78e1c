#!/bin/bash
# Switch points and holds lose none of a tracer's stops.
source "$TESTS/lib.sh"

for seed in 1 3 4 6; do
    for program in debug events; do
        expect_status 0 "$REPRISE" record --seed "$seed" "$PROGRAMS/ptrace_$program"
        expect_replay
    done
done
