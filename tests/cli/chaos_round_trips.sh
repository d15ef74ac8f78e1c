#!/bin/bash
# Correct programs pass under chaos, and replay. SEEDS='1 100' tries more.
# timeout: 600
# slow: yes
source "$TESTS/lib.sh"

# Usage: round_trip PROGRAM [FLAG...]
round_trip() {
    echo "$*"
    expect_status 0 "$REPRISE" record "${@:2}" "$PROGRAMS/$1"
    expect_replay
}

read -r first last <<<"${SEEDS:-1 1}"
for ((round = first; round <= last; round++)); do
    seed=$((round * 100))
    for source in "$TESTS"/programs/{async_*,signal_stop_threads,thread_{leader_exit,vfork}}.c; do
        round_trip "$(basename "$source" .c)" --counter soft --seed $((seed++))
    done
    round_trip async_condvar --counter none --seed "$seed"
    round_trip async_condvar --counter soft -n --seed "$seed"
    round_trip endless_helper --counter soft --seed "$seed"
done
