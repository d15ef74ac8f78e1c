#!/bin/bash
# The recorder leaves an index, which spares a pass over the events. One that is lost or damaged
# changes no answer, and `index` makes it again.
source "$TESTS/durable_lib.sh"

# Usage: spoil FILE OFFSET
spoil() {
    printf spoilt | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# Usage: expect_processes TRACE
expect_processes() {
    expect_status 0 "$REPRISE" ps --json "$1"
    expect_same processes "$STDOUT"
}

# All but the totals and the checksum.
body() {
    tail -c +97 "$1" | head -c -8
}

# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 0 "$REPRISE" record -o trace sh -c '"$PROGRAMS/memory_file_views"; "$PROGRAMS/renamer"
    /bin/false; sh -c "kill -TERM \$\$"; dd if=/dev/zero of=/dev/null bs=1 count=100'
"$REPRISE" ps --json trace >processes

expect_status 0 "$REPRISE" ps --failed --json trace
expect_json 'map([.exit_status, .signal]) == [[1, null], [null, 15]]' "$STDOUT"
expect_status 0 "$REPRISE" ps --failed trace
expect_equal 3 "$(wc -l <"$STDOUT")"
expect_match ' 1 +1 +/bin/false' "$STDOUT"

cp -r trace unread
spoil unread/events 100
expect_processes unread
expect_error 'events is damaged' "$REPRISE" index unread

cp trace/index recorded
spoil trace/index 30
expect_processes trace
expect_status 1 "$REPRISE" verify trace
expect_match "trace/index is damaged.*'reprise index' mends" "$STDERR"
expect_no_match 'record the trace again' "$STDERR"
expect_status 0 "$REPRISE" index trace
expect_match '^trace is indexed: [0-9]+ events, [0-9]+ processes' "$STDOUT"
expect_status 0 "$REPRISE" verify trace
expect_same <(body recorded) <(body trace/index)

expect_status 0 "$REPRISE" record -o another true
cp another/index trace/index
expect_processes trace
rm trace/index
expect_processes trace
expect_status 0 "$REPRISE" verify trace

mkfifo gate
"$REPRISE" record -o killed sh -c 'dd if=/dev/zero of=/dev/null bs=1 count=2000; read -r _ <gate' &
recorder=$!
await test -e killed/index
expect_error 'still being recorded' "$REPRISE" index killed
kill -KILL $recorder
expect_status 137 wait $recorder
expect_status 3 "$REPRISE" verify killed
"$REPRISE" info --json killed >totals
"$REPRISE" ps --json killed >processes
rm killed/index
expect_processes killed
expect_status 0 "$REPRISE" info --json killed
expect_same totals "$STDOUT"
expect_status 0 "$REPRISE" rm ./another
