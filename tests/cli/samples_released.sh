#!/bin/bash
# Traces that release 0.1.0 made, without a level, replay on any CPU that has what they used.
source "$TESTS/lib.sh"

refusal=
for trace in "$TESTS"/samples/0.1.0-*/; do
    expect_status 0 "$REPRISE" verify "$trace"
    expect_info '.recorder == "reprise 0.1.0" and .portable == false' "$trace"
    for counter in soft step; do
        status=0
        "$REPRISE" replay --counter $counter "$trace" >output 2>errors || status=$?
        if ((status == 125)) && grep -Eq 'this CPU lacks' errors; then
            refusal="$(basename "$trace"): $(<errors)"
            continue
        fi
        ((status == 0)) || fail "status $status from $trace: $(<errors)"
        expect_same "${trace%/}.out" output
    done
done
[[ -z $refusal ]] || skip "$refusal"
