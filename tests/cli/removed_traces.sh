#!/bin/bash
# A trace that is deleted by hand leaves nothing in the store, and one that goes while it is in use
# is not called damaged.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record -o kept true
for next in 'record true' ls 'info kept'; do
    echo "secret of $next" >secret
    expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/many_files" secret
    expect_status 0 grep -r 'secret of' "$REPRISE_TRACE_DIR"
    rm -r trace
    read -ra words <<<"$next"
    expect_status 0 "$REPRISE" "${words[@]}"
    expect_status 1 grep -r 'secret of\|many_files' "$REPRISE_TRACE_DIR"
done

for command in 'rm -r trace' 'rm -r trace; date'; do
    expect_error 'trace was removed while it was being recorded' "$REPRISE" record -o trace sh -c "$command"
done

# The replay waits on a full pipe, with a program still to come.
expect_status 0 "$REPRISE" record -o trace sh -c 'seq 200000; date'
{ "$REPRISE" replay trace 2>errors || echo $? >status; } | {
    read -r
    "$REPRISE" rm trace
    cat >/dev/null
}
expect_equal 125 "$(<status)"
expect_match 'trace was removed while in use' errors
