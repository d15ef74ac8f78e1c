#!/bin/bash
# The last call reaches the disk, out of the buffer too, whatever the program goes on to do.
source "$TESTS/durable_lib.sh"

shows_last_call() {
    [[ $("$REPRISE" dump "$1" 2>&1) == *the-last-call* ]]
}

set -m # In an orphaned process group, SIGTSTP would do nothing.
for run in soft:{spin,sleep,read,clock,futex,stop,vfork} none:{spin,stop}; do
    env "$MARK" "$REPRISE" record --counter "${run%:*}" -o "$run" "$PROGRAMS/stall" "${run#*:}" \
        >"$run.out" &
    recorder=$!
    trap 'kill -KILL $recorder' EXIT
    await shows_last_call "$run"
    kill -KILL $recorder
    trap - EXIT
    disown
    await no_process_is_marked
    expect_incomplete "$run" "$run.out"
    expect_same "$run.out" "$STDOUT"
done
