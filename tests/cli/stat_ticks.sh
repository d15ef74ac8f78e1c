#!/bin/bash
# stat -e ticks, which needs no PMU.
source "$TESTS/lib.sh"

cp "$PROGRAMS/thousand_branches" known

for counter in auto soft step; do
    expect_status 0 "$REPRISE" stat -e ticks,ticks+ticks --counter $counter --json ./known
    expect_json '.totals == {"ticks": 1000, "ticks+ticks": 2000}' "$STDOUT"
    expect_json '[.threads[] | [.name, .counts.ticks]] == [["known", 1000]]' "$STDOUT"
done

thrice=(sh -c './known; ./known; ./known; :')
expect_status 0 "$REPRISE" stat -e ticks --no-inherit --json "${thrice[@]}"
expect_json '.threads | length == 1' "$STDOUT"
alone=$(jq .totals.ticks "$STDOUT")
expect_status 0 "$REPRISE" stat -e ticks --json --log log "${thrice[@]}"
expect_json ".totals.ticks >= $alone + 3000 and (.threads | length) == 4" "$STDOUT"
expect_equal '4 attach 4 detach 3 fork' "$(jq -r .event log | sort | uniq -c | xargs)"

# A thread that execs, and an orphan.
expect_status 0 "$REPRISE" stat -e ticks --counter soft --json "$PROGRAMS/relatives"
expect_json '(.threads | length) == 3 and .threads[2].counts.ticks >= 3000' "$STDOUT"

# One run leaves no mark on the next.
expect_status 0 "$REPRISE" stat -e ticks --counter soft -r 3 --json ./known
expect_json '.spread.ticks.values == [1000, 1000, 1000]' "$STDOUT"
expect_status 0 "$REPRISE" stat -e ticks --counter soft -r 2 \
    sh -c '{ nproc; ulimit -n; grep SigIgn /proc/self/status; } | xargs'
expect_equal 2 "$(uniq -c "$STDOUT" | awk '{ print $1 }')"

expect_status 4 "$REPRISE" stat -e ticks --counter soft sh -c 'exit 4'
expect_status 127 "$REPRISE" stat -e ticks --counter soft ./missing
expect_equal '' "$(ls -A "$TMPDIR")"
test ! -e "$REPRISE_TRACE_DIR"

expect_error 'ticks with -p need a PMU' "$REPRISE" stat -e ticks --counter soft -p $$
expect_error 'counts no ticks' "$REPRISE" stat -e ticks --counter none true
expect_error 'separate runs' "$REPRISE" stat -e ticks,task-clock --counter soft true
expect_error "unknown counter 'fast'" "$REPRISE" stat --counter fast true
