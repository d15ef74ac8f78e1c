#!/bin/bash
# A later process with the first one's id does not replace its status.
source "$TESTS/lib.sh"

in_namespace=(unshare -Urpf --mount-proc)
"${in_namespace[@]}" sh -c 'echo 9 >/proc/sys/kernel/ns_last_pid' || skip "ids cannot be chosen here"

cat >program <<'END'
first=$$
(
    while kill -0 $first 2>/dev/null; do sleep 0.01; done
    echo $((first - 1)) >/proc/sys/kernel/ns_last_pid
    sh -c 'echo $(($$ - $0)); exit 9' $first || true
) &
exit 7
END
expect_status 7 "${in_namespace[@]}" "$REPRISE" record -o trace sh program
expect_match '^0$' "$STDOUT"
expect_status 0 "$REPRISE" replay trace
expect_match '^0$' "$STDOUT"
expect_status 0 "$REPRISE" output -p "$("$REPRISE" ps --json trace | jq '.[0].pid')" trace
expect_match '^reprise: 2 processes have had the id' "$STDERR"
