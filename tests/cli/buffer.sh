#!/bin/bash
# The system call buffer takes the common calls, and a trace does not depend on it.
source "$TESTS/lib.sh"

tally() {
    sed -n "s/^reprise: *$1: //p" "$STDERR"
}

work=(dd if=/dev/urandom bs=16 count=2000 of=noise status=none)
expect_status 0 "$REPRISE" record -o buffered --counter soft --stats "${work[@]}"
(($(tally 'events buffered') >= 4000 && $(tally 'system calls that stopped') < 100))
expect_status 0 "$REPRISE" record -o stopped --counter soft --stats -n "${work[@]}"
(($(tally 'system calls that stopped') >= 4000))

for trace in buffered stopped; do
    expect_status 0 "$REPRISE" replay --stats "$trace"
    (($(tally 'events buffered') >= 4000 && $(tally 'system calls that stopped') < 100))
    expect_status 0 "$REPRISE" replay --stats -n "$trace"
    (($(tally 'events buffered') == 0))
done

# A process with a seccomp filter stops at every call, and its siblings do not.
expect_status 0 "$REPRISE" record --counter soft --stats "$PROGRAMS/forbid" seccomp "${work[@]}"
(($(tally 'system calls that stopped') >= 4000))
# shellcheck disable=SC2016 # The inner shell expands them.
expect_status 0 "$REPRISE" record --counter soft --stats \
    sh -c '"$0" seccomp true && "$@"' "$PROGRAMS/forbid" "${work[@]}"
(($(tally 'events buffered') >= 4000 && $(tally 'system calls that stopped') < 200))

# Processes share a buffer where they cannot have their own.
# shellcheck disable=SC2016 # The inner shell expands it.
crowd=(sh -c 'for _ in $(seq 150); do { echo in; sleep 1; } & done; wait')
expect_status 0 prlimit --fsize=$((64 << 20)) --as=$((300 << 20)) "$REPRISE" record -o crowd "${crowd[@]}"
expect_replay crowd
expect_status 0 "$PROGRAMS/forbid" remap_file_pages "$REPRISE" record sh -c '(echo fork); echo parent'
expect_replay

# A second process maps its libraries with no stop, and a second run translates nothing.
"$REPRISE" record -o first --counter soft sh -c '/bin/true; /bin/true'
expect_status 0 "$REPRISE" replay --stats first
(($(tally 'blocks translated') == 0 && $(tally 'units loaded from the cache') >= 4))
"$REPRISE" dump --json first >events
jq -e 'any(.[]; (.text | startswith("mmap(")) and .wall_ns == null)' events

# A flood of output is buffered too, whether it goes to a file or to a pipe.
# shellcheck disable=SC2016 # The inner shell expands them.
flood=(sh -c 'i=0; while [ $i -lt 1000 ]; do echo "line $i"; echo "$i" >&2; i=$((i + 1)); done')
"${flood[@]}" >expected 2>expected.err
expect_status 0 "$REPRISE" record -o to_file --counter soft --stats "${flood[@]}"
(($(tally 'events buffered') >= 1900))
expect_same expected "$STDOUT"
"$REPRISE" record -o to_pipe --counter soft "${flood[@]}" 2>/dev/null | cmp - expected
for trace in to_file to_pipe; do
    expect_status 0 "$REPRISE" replay --stats "$trace"
    (($(tally 'system calls that stopped') < 200))
    expect_same expected "$STDOUT"
    grep -v '^reprise: ' "$STDERR" | cmp - expected.err
done

# Buffered output is checked all the same, and none is shown from where it differs.
head -c 300 /dev/urandom >bytes
"$REPRISE" record -o bytewise --counter soft dd if=bytes bs=1 status=none >/dev/null
"$REPRISE" dump --json bytewise >events
read=$(jq '[.[] | select(.syscall == "read")][-101].event' events)
"$PROGRAMS/alter_trace" bytewise altered input "$read"
for flags in --stats -n; do
    expect_status 1 "$REPRISE" replay $flags altered
    expect_match "diverged at event $((read + 1)) .*output" "$STDERR"
    head -c 200 bytes | cmp - "$STDOUT"
done
