#!/bin/bash
# stat -e ticks, which needs no PMU.
source "$TESTS/stat_lib.sh"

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
expect_json '.threads[2].name == "\u001b[31m\\xff\"\n"' "$STDOUT"

# Each thread has its own count, however often it is preempted.
expect_status 0 "$REPRISE" stat -e ticks --counter soft --json "$PROGRAMS/branching_threads"
expect_json '[.threads[].counts.ticks] == [3, 3000001, 5000001, 7000001]' "$STDOUT"
expect_json '([.threads[].pid] | unique | length) == 1 and .totals.ticks == 15000006' "$STDOUT"
expect_status 0 "$REPRISE" stat -e ticks --counter soft --no-inherit --json \
    "$PROGRAMS/branching_threads"
expect_json '.totals.ticks == 15000006' "$STDOUT"

# A program that is rewritten in place does not get its old translation.
cp known rewritten
offset=$(LC_ALL=C grep -obUaP '\xbb\xe8\x03' rewritten | cut -d: -f1)
expect_status 0 "$REPRISE" stat -e ticks --counter soft --json ./rewritten
printf '\xe9' | dd of=rewritten bs=1 seek=$((offset + 1)) conv=notrunc status=none
expect_status 0 "$REPRISE" stat -e ticks --counter soft --json ./rewritten
expect_json '.totals.ticks == 1001' "$STDOUT"

# A signal ends the repeats, even if the program survives it.
"$REPRISE" stat -e ticks --counter soft -r 5 --json sh -c 'trap "exit 9" TERM; : >started
    while :; do sleep 0.01; done' >report &
wait_until test -e started
kill $!
expect_status 9 wait $!
expect_json '.runs == 1' report

# One run leaves no mark on the next.
expect_status 0 "$REPRISE" stat -e ticks --counter soft -r 3 --json ./known
expect_json '.spread.ticks.values == [1000, 1000, 1000]' "$STDOUT"
expect_status 0 "$REPRISE" stat -e ticks --counter soft -r 2 \
    sh -c '{ nproc; ulimit -n; grep SigIgn /proc/self/status; } | xargs'
expect_equal 2 "$(uniq -c "$STDOUT" | awk '{ print $1 }')"

TMPDIR=/nowhere expect_status 4 "$REPRISE" stat -e ticks --counter soft sh -c 'exit 4'
expect_status 127 "$REPRISE" stat -e ticks --counter soft ./missing
expect_equal '' "$(ls -A "$TMPDIR")"
test ! -e "$REPRISE_TRACE_DIR"

expect_error 'ticks with -p need a PMU' "$REPRISE" stat -e ticks --counter soft -p $$
expect_error 'counts no ticks' "$REPRISE" stat -e ticks --counter none true
expect_error 'separate runs' "$REPRISE" stat -e ticks,mem:0x401000:x --counter soft true
expect_error "unknown counter 'fast'" "$REPRISE" stat --counter fast true

# With no trace there is nothing to make a backtrace from.
ulimit -c 0
expect_status 0 "$REPRISE" stat -e ticks --counter soft sh -c 'yes | head -n 1'
for signal in TERM SEGV; do
    expect_status 0 "$REPRISE" stat -e ticks --counter soft sh -c "sh -c 'kill -$signal \$\$'; true"
    expect_status $((128 + $(kill -l $signal))) \
        "$REPRISE" stat -e ticks --counter soft sh -c "kill -$signal \$\$"
    expect_match ticks "$STDERR"
done
