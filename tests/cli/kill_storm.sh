#!/bin/bash
# SIGKILL from outside falls at random moments of fork, clone, vfork, exec and exit, and on processes
# that share memory with a survivor. No recording hangs, and every trace is whole and replays.
# KILLS is the number for each kind of work, and SEED changes the delays.
# timeout: 600
source "$TESTS/lib.sh"

mkfifo victims answers
# Usage: storm WORK COUNTER [OPTION]
storm() {
    echo "$1 under $2"
    "$PROGRAMS/killer" "${SEED-1}" <victims >answers &
    expect_status 0 "$REPRISE" record --counter "$2" --timeout 300 "${@:3}" -o "$1-$2${3-}" \
        "$PROGRAMS/doomed_workers" "$1" "${KILLS-20}" 3>victims <answers
    wait $!
    expect_no_match 'warning|SIG' "$STDERR"
    expect_replay "$1-$2${3-}"
}

for work in thread fork vfork spawn exec thread-exec exit compute call print vfork-{compute,call,exec}; do
    storm "$work" soft
done
for work in thread fork thread-exec call print vfork-call; do
    storm "$work" none
done
for work in thread fork; do
    storm "$work" soft --chaos
done
