#!/bin/bash
# needs: jq
# In a long run process ids start again from the bottom, and a ring still knows parent from child.
source "$TESTS/ring_lib.sh"

own_ids=(unshare --map-root-user --pid --fork --mount-proc)
"${own_ids[@]}" sh -c 'echo 9 >/proc/sys/kernel/ns_last_pid' ||
    skip "process ids cannot be chosen here"

# shellcheck disable=SC2016 # The inner shells expand these.
expect_status 0 "${own_ids[@]}" sh -c 'echo 9000 >/proc/sys/kernel/ns_last_pid
    "$REPRISE" record --keep-last 200ms -o t sh -c "$0"' \
    'echo 100 >/proc/sys/kernel/ns_last_pid; exec "$PROGRAMS/noisy" vfork 1000'
expect_info '.extracted_from.event > 0 and .exit_status == 0' t
expect_status 0 "$REPRISE" ps --json t
expect_json '.[0].pid > 9000 and all(.[1:][]; .pid < 9000 and .parent > 9000)' "$STDOUT"
expect_status 0 "$REPRISE" replay t
