#!/bin/bash
# What is buffered stays buffered, however many descriptors and mapped files there are.
source "$TESTS/lib.sh"

tally() {
    sed -n "s/^reprise: *$1: //p" "$STDERR"
}

record() {
    expect_status 0 "$REPRISE" record --counter soft --stats "$@"
    stopped=$(tally 'system calls that stopped')
}

(($(ulimit -Hn) > 3100)) || skip 'the limit on descriptors is too low'
record "$PROGRAMS/many" open-files 3000 1
((stopped < 100))
expect_replay

# A program starts with one stop for each file of ours that it maps, and a few for its image.
record sh -c '/bin/true; :'
few=$(tally "for reprise's own system calls")
record sh -c 'for i in 0 1 2 3 4 5 6 7 8 9 10; do /bin/true; done'
(($(tally "for reprise's own system calls") - few <= 10 * 9))

# Crowds of threads come and go, or end with their process, and none is overlooked.
for crowd in 'threads 700 2' 'sleepers 1100 1' 'processes 200 1'; do
    # shellcheck disable=SC2086 # It is three words.
    record "$PROGRAMS/many" $crowd
    expect_replay
done

# Output through a descriptor of any number is still output.
ulimit -n 3000
# shellcheck disable=SC2016 # The inner shell expands them.
record bash -c 'exec 2000>&1 2001>other; for i in {1..100}; do echo $i >&2000; echo no >&2001; done'
expect_equal "$(seq 100)" "$(<"$STDOUT")"
expect_replay

# Mapped files make no other file's writes stop, and are mapped again with no stop.
record "$PROGRAMS/many_bystanders" 0
quiet=$stopped
record "$PROGRAMS/many_bystanders" 2
((stopped - quiet < 20))
expect_replay
