#!/bin/bash
# record --cpu shows the program exactly one level, and keeps this CPU's vendor out of its state.
# timeout: 300
source "$TESTS/lib.sh"

program=$PROGRAMS/cpu_level
# The C library reads its environment at the start, and that is most of what `step` has to do.
record=(env -i "REPRISE_TRACE_DIR=$REPRISE_TRACE_DIR" "XDG_CACHE_HOME=$XDG_CACHE_HOME" "$REPRISE" record)
declare -A counters=([2]=auto [3]=step [4]=soft)
declare -A flags=([2]=sse4_2 [3]=avx2 [4]=avx512vl)
declare -A shown=(
    [2]='982201 0 0 0 0 1 xcr0 3 3 0 hwcap2 0'
    [3]='3cd83201 128 0 0 0 21 xcr0 7 7 7 hwcap2 0'
    [4]='3cd83201 d0030128 0 0 0 21 xcr0 e7 e7 e7 hwcap2 0'
)

for number in 2 3 4; do
    level=x86-64-v$number
    if ! grep -qw "${flags[$number]}" /proc/cpuinfo; then
        expect_error "this CPU lacks .*, which $level includes; .*'--cpu x86-64-v[23]'" \
            "$REPRISE" record --cpu $level true
        continue
    fi
    expect_status 0 "${record[@]}" --cpu $level --counter "${counters[$number]}" "$program" features
    expect_equal "${shown[$number]}" "$(<"$STDOUT")"
    expect_info ".cpu_level == \"$level\" and .cpu_extra_features == [] and .portable"
    expect_status 0 "$REPRISE" info
    expect_match "^needs +any Intel or AMD CPU of level $level\$" "$STDOUT"

    expect_status 0 "${record[@]}" --cpu $level "$program" state
    expect_replay --counter step
    expect_status 0 "$REPRISE" record --cpu $level sh -c 'seq 3 | sort -R; date +%N'
    expect_replay
done

# Translations that were cached for one level must not serve another, or none.
expect_status 0 "$REPRISE" record --counter soft "$program" results
expect_info '.portable == false and .cpu_approximations'
expect_status 0 "$REPRISE" dump
expect_no_match approximation "$STDOUT"
expect_status 0 "${record[@]}" --cpu x86-64-v2 "$program" results
expect_replay
expect_replay --counter step
expect_status 0 "$REPRISE" dump
expect_equal 4 "$(grep -c approximation "$STDOUT")"

# A program that does not ask first fares as it would on a CPU of the level.
expect_status 132 "${record[@]}" --cpu x86-64-v2 "$program" avx2
expect_match "warning: .*SIGILL for vpermd \(AVX2\), which x86-64-v2 lacks.*'--cpu x86-64-v3'" "$STDERR"
for counter in soft step; do
    expect_status 0 "$REPRISE" replay --counter $counter
    expect_match 'SIGILL' "$STDERR"
done
expect_status 132 "$REPRISE" record --cpu x86-64-v2 "$program" aes
expect_match 'warning: .*SIGILL for aesenc .*without --cpu' "$STDERR"

expect_error "unknown CPU level 'v9'; choose x86-64-v2" "$REPRISE" record --cpu v9 true
for counter in pmu none; do
    expect_error "--cpu needs '--counter soft'" "$REPRISE" record --cpu x86-64-v2 --counter $counter true
done
