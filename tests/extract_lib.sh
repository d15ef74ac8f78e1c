# shellcheck shell=bash
# What the tests of `extract` share.
source "$TESTS/gdb_lib.sh"

# shellcheck disable=SC2034 # For the tests.
CLAN=$PROGRAMS/clan
SECRET=secret-$RANDOM-$RANDOM
echo "$SECRET" >secret

# Usage: event_of REGEX TRACE
# The first event that dump describes so.
event_of() {
    "$REPRISE" dump "$2" | awk -v wanted="$1" '$0 ~ wanted && !found++ { print $1 }'
}

# Usage: pid_of INDEX TRACE
pid_of() {
    "$REPRISE" ps --json "$2" | jq ".[$1].pid"
}

# Usage: expect_output TRACE [LINE...]
expect_output() {
    expect_status 0 "$REPRISE" verify "$1"
    expect_status 0 "$REPRISE" replay "$1"
    expect_equal "$(printf '%s\n' "${@:2}")" "$(cat "$STDOUT")"
}

# Usage: expect_processes JQ-CONDITION TRACE
expect_processes() {
    expect_status 0 "$REPRISE" ps --json "$2"
    expect_json "$1" "$STDOUT"
}
