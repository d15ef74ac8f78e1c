#!/bin/bash
# A reader sees the end of the program's output when the program closes it.
source "$TESTS/lib.sh"

await='until [ -e seen ]; do sleep 0.05; done; rm seen'
crash='sh -c "kill -SEGV \$\$"; exit 0'
ulimit -c 0
"$REPRISE" record -o output sh -c "echo hello; exec >&-; $await; $crash" 2>"$STDERR" |
    { cat; : >seen; } >"$STDOUT"
expect_match '^reprise: .*SIGSEGV' "$STDERR"
expect_replay output

# Our messages then need another place.
"$REPRISE" record -o both sh -c "exec >&- 2>&-; $await; $crash" 2>&1 | { cat; : >seen; } >"$STDERR"
expect_match 'further messages go to .*both/messages' "$STDERR"
expect_match '^reprise: .*SIGSEGV' both/messages
expect_status 0 "$REPRISE" verify both

# While a child has it open, they do not.
"$REPRISE" record -o child sh -c "sleep 0.8 & exec 2>&-; wait; $crash" 2>&1 >/dev/null | cat >"$STDERR"
expect_match '^reprise: .*SIGSEGV' "$STDERR"
