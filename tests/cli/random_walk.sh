#!/bin/bash
# Every place in a recording looks the same, however a debugger comes to it.
# SEEDS=1-50 tries more walks.
# timeout: 600
# slow: yes
source "$TESTS/lib.sh"

seeds=${SEEDS:-1-1}

# Usage: walk PROGRAM RECORDING-COUNTER WALKING-COUNTER ROUNDS [CHECKPOINT-BYTES]
walk() {
    rm -rf trace
    expect_status 0 "$REPRISE" record -o trace --counter "$2" "$PROGRAMS/$1"
    for seed in $(seq "${seeds%-*}" "${seeds#*-}"); do
        expect_status 0 "$PROGRAMS/random_walk" trace "$3" "$seed" "${@:4}"
        expect_match '^[1-9][0-9]* places' "$STDOUT"
    done
}

for program in async_condvar async_sigaltstack async_timer_memory_only async_shared_memory \
    async_timer_before_fault code_jit_rwx code_jit_sealed code_jit_dual_map memory_advice memory_file_views thread_clear_tid; do
    walk "$program" soft soft 4
done
walk async_spin_flag soft soft 3 0
walk basic_static soft step 2
walk basic_static none soft 3
walk basic_static none none 2

# Usage: walk_with_snapshots PROGRAM RECORDING-COUNTER [ARG]
# One walk sees the same with them as without, and each finds its places in the other's trace.
walk_with_snapshots() {
    for seed in $(seq "${seeds%-*}" "${seeds#*-}"); do
        rm -rf trace bare
        REPRISE_SNAPSHOTS=100:$seed expect_status 0 "$PROGRAMS/reprise-failpoints" record -o trace \
            --counter "$2" "$PROGRAMS/$1" "${@:3}"
        cp -r trace bare
        rm -r bare/snapshots
        expect_status 0 "$PROGRAMS/random_walk" bare soft "$seed" 4 $((1 << 30)) trace
        cp "$STDOUT" expected
        REPRISE_LOG=starts expect_status 0 "$PROGRAMS/random_walk" trace soft "$seed" 4 $((1 << 30)) bare
        expect_same expected "$STDOUT"
        expect_match 'loading the snapshot' "$STDERR"
        expect_no_match warning "$STDERR"
    done
}

for program in async_shared_memory async_sigaltstack memory_file_views snapshot_memory; do
    walk_with_snapshots "$program" soft
done
walk_with_snapshots debuggee soft crowd
walk_with_snapshots debuggee soft children
walk_with_snapshots basic_static none
