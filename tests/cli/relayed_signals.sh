#!/bin/bash
# Signals of the kinds that reprise also gets for its own reasons reach the program, if they were
# sent by another process.
source "$TESTS/durable_lib.sh"

for signal in ALRM WINCH URG CHLD PIPE XFSZ; do
    rm -f output
    env --default-signal "$REPRISE" record "$PROGRAMS/await_signal" "$(kill -l $signal)" >output &
    recorder=$!
    trap 'kill -KILL $recorder' EXIT
    await grep -qs ready output
    kill -$signal $recorder
    await grep -qs 'got it' output
    trap - EXIT
    expect_status 0 wait $recorder
done
