# shellcheck shell=bash
# What the tests of rings share.
source "$TESTS/gdb_lib.sh"

# Usage: expect_ending WHOLE PART
# The second file is the end of the first.
expect_ending() {
    tail -c "$(wc -c <"$2")" "$1" >"$SCRATCH/ending"
    expect_same "$SCRATCH/ending" "$2"
}

# Usage: expect_stretch WHOLE PART
# The lines of the second file follow each other in the first. No two there are alike.
expect_stretch() {
    [[ -s $2 ]] || return 0
    grep -Fx -A $(($(wc -l <"$2") - 1)) -e "$(head -n 1 "$2")" "$1" >"$SCRATCH/stretch"
    expect_same "$SCRATCH/stretch" "$2"
}

# Usage: info_says JQ-CONDITION TRACE
info_says() {
    [[ $("$REPRISE" info --json "$2" 2>/dev/null | jq "$1") == true ]]
}

# Usage: start_crowd BINARY TRACE [OPTION...]
# Records until the file `ended` appears. Sets $recorder, and returns once the crowd is at work.
start_crowd() {
    "$1" record "${@:3}" -o "$2" "$PROGRAMS/crowd" 100000 >"$2.output" 2>"$2.errors" &
    # shellcheck disable=SC2034
    recorder=$!
    await grep -sq '^30:' "$2.output"
}

# Usage: kilobytes FOLDER
# du fails for a file that goes while it counts, and gives the total all the same.
kilobytes() {
    { du -sk "$1" 2>/dev/null || echo 0; } | awk 'NR == 1 { print $1 }'
}
