#!/bin/bash
# What a recorded program is shown of the CPU, and of the kernel's ways around a system call.
source "$TESTS/lib.sh"

for counter in soft step; do
    expect_status 0 "$REPRISE" record --counter $counter "$PROGRAMS/hidden_features"
    expect_equal sse2 "$(<"$STDOUT")"
done

for counter in soft none; do
    expect_status 0 "$REPRISE" record --counter $counter cat /proc/self/maps
    expect_match '\[stack\]' "$STDOUT"
    expect_no_match '\[vdso|\[vvar' "$STDOUT"
done

# Without xsavec, the loader needs stack for all of the CPU's state to bind a function.
if grep -qw xsavec /proc/cpuinfo; then
    expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/cpu_compacted_area"
    expect_info '.cpu_extra_features | all(. != "xsavec")' # Replay can do without.
fi
