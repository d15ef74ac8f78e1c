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

# A second process maps its libraries with no stop, and a second run translates nothing.
"$REPRISE" record -o first --counter soft sh -c '/bin/true; /bin/true'
expect_status 0 "$REPRISE" replay --stats first
(($(tally 'blocks translated') == 0 && $(tally 'units loaded from the cache') >= 4))
"$REPRISE" dump --json first >events
jq -e 'any(.[]; (.text | startswith("mmap(")) and .wall_ns == null)' events
