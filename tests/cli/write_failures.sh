#!/bin/bash
# timeout: 600
# A write that fails ends the recording loudly, and leaves a trace that is incomplete or absent.
source "$TESTS/durable_lib.sh"

# shellcheck disable=SC2016 # The recorded shell expands it.
workload=(sh -c 'date +%N; "$PROGRAMS/endurance" megabytes 3; date +%N')

# Usage: expect_cut_off REASON TRACE
expect_cut_off() {
    expect_match "^reprise: .*($1)" "$STDERR"
    cp "$STDOUT" output
    await no_process_is_marked
    [[ ! -e $2 ]] || expect_incomplete "$2" output
}

# Each write in turn, with an empty store. With $WRITE_STRIDE=1, none is left out: otherwise that
# holds only for the first and the last 12, and the many that copy libraries are sampled.
record_failing_at() {
    rm -rf "$REPRISE_TRACE_DIR"
    status=0
    env "$MARK" REPRISE_FAILPOINT="trace_write:$1:fail" "$PROGRAMS/reprise-failpoints" record \
        "${workload[@]}" >"$STDOUT" 2>"$STDERR" || status=$?
    grep -q '^failing a write' "$STDERR" || return
    if ((status == 0)); then # The write was the index's.
        expect_match "'reprise index'.*No space left" "$STDERR"
        expect_status 0 "$REPRISE" verify "$REPRISE_TRACE_DIR/sh-0"
        return
    fi
    expect_equal 125 $status
    expect_cut_off 'No space left' "$REPRISE_TRACE_DIR/sh-0"
}
nth=1
while record_failing_at $nth; do
    ((nth += nth < 12 ? 1 : ${WRITE_STRIDE:-11}))
done
expect_equal 0 $status
((nth > 24)) || fail "only $nth writes"
echo "under $nth writes"
for ((last = nth - 12 - ${WRITE_STRIDE:-11}; last < nth; last++)); do
    record_failing_at $last || expect_equal 0 $status
done

# Usage: expect_over_limit BYTES REASON COMMAND...
expect_over_limit() {
    rm -rf "$REPRISE_TRACE_DIR"
    expect_status 125 env "$MARK" prlimit "--fsize=$1" "$REPRISE" record -o "limit-$1" "${@:3}"
    expect_cut_off "$2" "limit-$1"
}
expect_over_limit 300 'ulimit -f' "${workload[@]}"
expect_over_limit 1000000 'libc.*ulimit -f' --counter none "${workload[@]}"
expect_over_limit 3000000 'runtime.*ulimit -f' --counter soft "${workload[@]}"
expect_over_limit 20000000 'translated code.*ulimit -f' --counter soft "${workload[@]}"
expect_over_limit 70000000 'events: File too large' "$PROGRAMS/endurance" megabytes 1000
expect_info '.events > 600' limit-70000000
