#!/bin/bash
# timeout: 1800
# A trace with good checksums that makes no sense ends a replay with a message, never with a crash.
# $NONSENSE sets how many are tried.
source "$TESTS/durable_lib.sh"

expect_status 0 "$REPRISE" record -o views "$PROGRAMS/memory_file_views"
# Not v2-signals: a replay that has diverged in a loop with no tick can search it for ever.
traces=("$TESTS"/samples/v2-{threads,processes,calls} views)
for ((round = 0; round < ${NONSENSE:-24}; round++)); do
    trace=${traces[round % ${#traces[@]}]}
    [[ -e ${trace##*/}.events ]] ||
        "$REPRISE" dump --json -v "$trace" | jq '.[] | select(.effects != []) | .event' >"${trace##*/}.events"
    mapfile -t events <"${trace##*/}.events"
    draw 4 && draw $((drawn == 0 ? 1 : ${#events[@]}))
    alteration=("$trace" altered nonsense "${events[drawn]}" "${SEED:-1}-$round")
    rm -rf altered
    "$PROGRAMS/alter_trace" "${alteration[@]}"
    status=0
    timeout 60 "$REPRISE" replay -q altered 2>"$STDERR" || status=$?
    [[ $status =~ ^(0|1|125)$ ]] || fail "status $status after: alter_trace ${alteration[*]}"
    expect_match '^reprise: ' "$STDERR"
done
