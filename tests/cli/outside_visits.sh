#!/bin/bash
# The recorder tells outsiders that can change mapped memory from those that cannot, and from the
# program itself.
source "$TESTS/lib.sh"

visits=$PROGRAMS/outside_visits

# Usage: record_beside ROLE OUTSIDE-COMMAND...
# Sets `status`.
record_beside() {
    rm -rf trace ready seen finished over bound socket data
    head -c 8192 /dev/zero >data
    { "${@:2}" >/dev/null && : >finished; } &
    status=0
    "$REPRISE" record -o trace "$visits" "$1" >"$STDOUT" 2>"$STDERR" || status=$?
    : >over
    wait $!
}

expect_whole() {
    ((status == 0)) || fail "status $status from record:"$'\n'"$(<"$STDERR")"
    expect_replay trace
}

expect_unguarded() {
    expect_whole
    expect_status 0 "$REPRISE" dump trace
    expect_no_match ' access at ' "$STDOUT"
}

expect_cut() {
    expect_match "trace ends at event [0-9]+, since a process outside .* $PWD/data" "$STDERR"
    expect_status 3 "$REPRISE" verify trace
}

# Whether the outsider comes in time is a matter of luck.
expect_noticed() {
    expect_equal '1 1' "$(<"$STDOUT")"
    if ((status == 0)); then expect_whole; else expect_cut; fi
}

write_when_ready() {
    until [[ -e ready ]]; do sleep 0.01; done
    printf '\1' 1<>data
}

# What the program does to files hides no outsider.
for role in reopen reopen_to_read remap; do
    record_beside $role "$visits" store
    expect_noticed
done
record_beside set_other_time write_when_ready
expect_noticed

record_beside read_privately "$visits" store_until_seen
expect_cut

# Readers change nothing.
for role in close_writers reopen set_time; do
    record_beside $role "$visits" peek_often
    expect_unguarded
done
record_beside await_finish "$visits" hold_privately
expect_unguarded

# A descriptor or an id counts only if it gets to an outsider.
record_beside send_within true
expect_unguarded
record_beside send_out "$visits" receive_outside
expect_whole
record_beside log_beside_segment "$visits" serve_segment
expect_unguarded
record_beside send_segment "$visits" serve_segment
expect_whole

# Nor does a descriptor count in a parent that only waits, if the kernel shows that.
if [[ -e /proc/$$/task/$$/children && -e /proc/$$/wchan && -e /proc/kallsyms ]]; then
    rm -r trace
    # shellcheck disable=SC2016
    expect_status 0 bash -c 'exec 3<>data; WAITER=$$ "$@"; exit' - \
        "$REPRISE" record -o trace "$visits" use_after_parent
    expect_unguarded
fi
