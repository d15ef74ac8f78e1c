#!/bin/bash
# Where the recording CPU's save areas differ, the supervisor makes them, byte for byte.
source "$TESTS/lib.sh"

if ! grep -qw xsavec /proc/cpuinfo || ! grep -qw avx2 /proc/cpuinfo; then
    skip 'this CPU lacks xsavec or AVX2'
fi

expect_status 0 "$PROGRAMS/record_foreign_saves" areas default "$PROGRAMS/cpu_compacted_area"
expect_replay areas
expect_status 0 "$PROGRAMS/record_foreign_saves" shell default sh -c 'trap "seq 3 | sort -R" USR1; kill -USR1 $$'
expect_replay shell
for level in x86-64-v2 x86-64-v3; do
    expect_status 0 "$PROGRAMS/record_foreign_saves" $level $level "$PROGRAMS/cpu_level" state
    expect_replay $level
done

# This program prints its areas, so it shows whose MXCSR_MASK replay stores.
"$PROGRAMS/alter_trace" areas other-vendor cpu-vendor
expect_status 1 "$REPRISE" replay other-vendor
expect_match 'the trace is from another model of CPU' "$STDERR"
