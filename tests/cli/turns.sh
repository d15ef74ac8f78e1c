#!/bin/bash
# Threads and processes that wait for each other take turns with few stops, and replay in any way.
source "$TESTS/lib.sh"

tally() {
    sed -n "s/^reprise: *$1: //p" "$STDERR"
}

record() {
    rm -rf trace
    expect_status 0 "$REPRISE" record -o trace --counter soft --stats "$@"
}

rounds=2000 # Of three switches each.
for way in futex yield pause load read poll select epoll; do
    for parties in threads processes; do
        record "$PROGRAMS/hand_over" $way $parties $rounds
        stops=$(tally 'system calls that stopped')
        ((stops < rounds / 4)) || fail "$way, $parties: $stops calls stopped"
        (($(tally 'single steps') < rounds)) || fail "$way, $parties: too many preemptions"
        expect_replay --stats trace
        stops=$(tally stops)
        ((stops < rounds)) || fail "$way, $parties: replay stopped $stops times"
    done
    record "$PROGRAMS/hand_over" $way threads 300 storm
    cp "$STDOUT" expected
    for flag in --stats -n; do
        expect_status 0 "$REPRISE" replay $flag trace
        expect_same expected "$STDOUT"
    done
done

# A crowd that wakes at once and then yields does not stop for each turn.
record "$PROGRAMS/yielding_crowd" 100 400
(($(tally stops) < 100 * 400 / 2)) || fail "the crowd stopped $(tally stops) times"
expect_replay trace

# A spin that the translator cannot see is found by its state, and not left to the end of its slice.
record "$PROGRAMS/hand_over" call threads 100
expect_replay trace
"$REPRISE" dump --json trace >events
expect_json 'map(select(.ticks > 100000)) | length < 50' events

record "$PROGRAMS/sys_server_calls" 300
(($(tally 'system calls that stopped') < 200))
expect_replay --stats trace
(($(tally 'system calls that stopped') < 200))

expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/prompt_waking"
expect_replay

# With every call stopping, so would the runtime's own.
record -n "$PROGRAMS/hand_over" pause threads 20
expect_replay trace

# A unit is translated anew for outside memory while another process that has it is away.
truncate -s 4096 shared
sleep 60 9<>shared &
record "$PROGRAMS/hand_over" read processes 600 shared
kill $!
expect_replay trace
