#!/bin/bash
# Changes to generated code, and a thread's signals to itself, cost few stops and translations.
source "$TESTS/lib.sh"

expect_under() {
    local count
    count=$(sed -n "s/^reprise: *$2: //p" "$STDERR")
    ((count < $1)) || fail "$2: $count"
}

# Records once to fill the cache, and then checks a count in record and in replay.
check() {
    expect_status 0 timeout 60 "$REPRISE" record --counter soft "$PROGRAMS/$1" "${@:4}"
    expect_status 0 timeout 60 "$REPRISE" record --counter soft --stats "$PROGRAMS/$1" "${@:4}"
    expect_under "$2" "$3"
    expect_replay --stats
    expect_under "$2" "$3"
}

check code_patched 200 'for translation' # Of 2,000 rewrites.
check code_flips 3000 'blocks translated' # Of 30,000 calls, each after a flip.
check code_arena 1000000 'blocks reviewed.*mappings' # Of 4 million, if each flip took all.
check code_straddling 1000 stops # Of 75,000 calls.
check signal_own 3000 stops --no-timer # Of 9,000 signals.

REPRISE_LOG=tracee/vacate expect_status 0 timeout 60 "$REPRISE" record --counter soft "$PROGRAMS/code_large_module"
expect_match 'moves to 0x' "$STDERR"
