#!/bin/bash
# needs: linux-perf
# perf counts inside a recording, and is told why it cannot sample.
source "$TESTS/lib.sh"

perf stat -e task-clock true 2>/dev/null || skip "this machine does not allow perf events"
expect_status 0 "$REPRISE" record --counter soft perf stat --log-fd 1 -x, -e task-clock true
expect_match '^[0-9.]+,.*task-clock' "$STDOUT"
expect_no_match 'warning' "$STDERR"
expect_replay

status=0
"$REPRISE" record --counter soft perf record -e task-clock --no-bpf-event true 2>errors || status=$?
((status != 0 && status != 125)) || fail "perf record ended with status $status"
expect_equal 1 "$(grep -c 'warning: mmap fails with ENODEV for a perf event' errors)"
expect_status 0 "$REPRISE" replay

# A breakpoint stands in for the PMU's event, which the program's own must not compete with.
pmu=(--counter pmu --event mem:0x401000:x)
"$REPRISE" record "${pmu[@]}" true 2>/dev/null || exit 0
expect_status 0 "$REPRISE" record "${pmu[@]}" perf stat --log-fd 1 -x, -e task-clock,cycles true
expect_match '^[0-9.]+,.*task-clock' "$STDOUT"
expect_match '^<not supported>,.*cycles' "$STDOUT"
expect_equal 1 "$(grep -c 'warning: perf_event_open fails with ENOENT for hardware' "$STDERR")"
