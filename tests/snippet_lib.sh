# shellcheck shell=bash
# What the tests of `reprise snippet` share. Each helper takes the snippet on standard input, and
# leaves it in a.s. A snippet checks its own state, and runs ud2 if that is wrong.
source "$TESTS/lib.sh"

# Usage: expect_counts JQ-CONDITION [OPTION...]
expect_counts() {
    cat >a.s
    expect_status 0 "$REPRISE" snippet -e ticks -r 1 --json "${@:2}" a.s
    expect_json "$1" "$STDOUT"
}

# Usage: expect_unfinished EXTENDED-REGEX [OPTION...]
expect_unfinished() {
    cat >a.s
    expect_status 1 "$REPRISE" snippet -e ticks --json "${@:2}" a.s
    expect_match "^reprise: $1" "$STDERR"
    expect_json '.totals == null' "$STDOUT"
}

# Usage: expect_rejected EXTENDED-REGEX [OPTION...]
expect_rejected() {
    cat >a.s
    expect_error "$1" "$REPRISE" snippet -e ticks "${@:2}" a.s
}
