#!/bin/bash
# SIGTERM and SIGHUP, as CI sends on a timeout, end the program and leave a whole trace, whether they
# go to reprise alone or to its group.
source "$TESTS/durable_lib.sh"

# Usage: expect_ending SIGNAL TARGET STATUS COMMAND...
# TARGET is "-" for the group, else empty.
expect_ending() {
    rm -f output
    setsid env "$MARK" "$REPRISE" record "${@:4}" >output 2>errors &
    local recorder=$!
    trap 'kill -KILL $recorder' EXIT
    await grep -qs ready output
    kill "-$1" -- "$2$recorder"
    await no_process_is_marked
    trap - EXIT
    expect_status "$3" wait $recorder
    expect_status 0 "$REPRISE" replay
    expect_same output "$STDOUT"
}

for signal in TERM HUP; do
    killed=$((128 + $(kill -l $signal)))
    for target in '' -; do
        expect_ending $signal "$target" $killed "$PROGRAMS/stall" spin
        expect_ending $signal "$target" $killed --counter none "$PROGRAMS/stall" read
        # A shell does not pass the signal on to the test that hangs.
        # shellcheck disable=SC2016 # The recorded shell expands it.
        expect_ending $signal "$target" $killed sh -c '"$PROGRAMS/stall" futex; echo not reached'
    done
done

# shellcheck disable=SC2016
expect_ending TERM '' 7 sh -c 'trap "echo cleaned up; exit 7" TERM; "$PROGRAMS/stall" sleep & wait'
expect_match 'cleaned up' output
