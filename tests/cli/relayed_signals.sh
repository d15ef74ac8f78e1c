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
    # While it cannot run, one of its own that falls due stays pending.
    kill -STOP $recorder
    await grep -q '^State:.T' /proc/$recorder/status
    sleep 0.02
    kill -$signal $recorder
    kill -CONT $recorder
    await grep -qs 'got it' output
    trap - EXIT
    expect_status 0 wait $recorder
done
