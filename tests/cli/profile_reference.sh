#!/bin/bash
# Translated code counts what single steps do, in random code that faults, changes itself and is
# interrupted. SEEDS=FIRST-LAST chooses other programs.
# timeout: 3600
source "$TESTS/lib.sh"

placements=(-static -static-pie '-static -Wl,-Ttext-segment=0x200000000000')
protections=(read_only once_writable writable)
layouts=(USUAL MOVED)

# Usage: record_random ROUNDS PASSES DELAY-MICROSECONDS
record_random() {
    # shellcheck disable=SC2086 # A placement is several words.
    gcc -nostdlib ${placements[seed % 3]} -I. "-DCODE_$protection" "-DROUNDS=$1" "-DPASSES=$2" \
        "-DDELAY_MICROSECONDS=$3" "-D${layouts[seed % 2]}" -o program "$TESTS/differential/harness.S"
    expect_status 0 timeout 60 "$REPRISE" record --counter soft ./program
}

seeds=${SEEDS:-1-9}
for ((seed = ${seeds%-*}; seed <= ${seeds#*-}; seed++)); do
    protection=${protections[seed / 3 % 3]}
    "$PROGRAMS/random_code" "$seed" "$protection" >body.inc
    record_random 4 1 150
    for format in bolt folded; do
        for counter in soft step; do
            expect_status 0 timeout 60 "$REPRISE" profile --format $format --counter $counter
            sort "$STDOUT" >$counter
        done
        expect_same step soft
    done
    # Enough to fill the trail many times. The command itself checks its branches against the ticks.
    record_random 10 2000 400
    expect_status 0 timeout 60 "$REPRISE" profile
    expect_info ".ticks == $(sed -nE '1s/.* ([0-9]+) conditional.*/\1/p' "$STDOUT")"
done

for program in async_timer_memory_only async_timer_rep_movsb async_spin_flag async_thread_exec \
    code_alignment_check code_deep_recursion code_jit_dual_map code_odd_branches code_straddling \
    code_replaced cpu_blocked_traps signal_bad_stack signal_restart thread_vfork; do
    expect_status 0 timeout 60 "$REPRISE" record --counter soft "$PROGRAMS/$program"
    expect_status 0 timeout 60 "$REPRISE" profile
    expect_info ".ticks == $(sed -nE '1s/.* ([0-9]+) conditional.*/\1/p' "$STDOUT")"
done
