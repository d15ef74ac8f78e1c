#!/bin/bash
# A program that dies of a signal gets the same backtrace in record and in replay.
source "$TESTS/lib.sh"
ulimit -c 0

# Usage: frame FUNCTION COMMENT
frame() {
    local line
    line=$(grep -n "// $2$" "$TESTS/fixtures/crasher.c" | cut -d: -f1)
    echo "#[0-9]+ 0x[0-9a-f]+ in $1 at .*crasher\.c:$line$"
}

for counter in soft none; do
    for death in null:SEGV abort:ABRT divide:FPE overflow:SEGV spin:XCPU; do
        way=${death%:*} signal=${death#*:}
        cp "$PROGRAMS/crasher" .
        expect_status $((128 + $(kill -l "$signal"))) \
            "$REPRISE" record --counter $counter ./crasher "$way"
        expect_match "^reprise: thread [0-9]+ dies of SIG$signal" "$STDERR"
        expect_match "$(frame "die_of_$way" "$way")" "$STDERR"
        [[ $way == overflow ]] || expect_match "$(frame main caller)" "$STDERR"
        grep -E 'dies of|#' "$STDERR" >backtrace

        rm crasher
        expect_replay
        expect_same backtrace <(grep -E 'dies of|#' "$STDERR")
    done
done

# The crash is on disk before its backtrace is begun, in case reprise does not survive that.
REPRISE_FAILPOINT=backtrace:1:pause "$PROGRAMS/reprise-failpoints" record -o saved \
    "$PROGRAMS/crasher" null 2>log &
recorder=$!
until grep -q '^State:.T' "/proc/$recorder/status"; do
    kill -0 $recorder
    sleep 0.02
done
kill -KILL $recorder
wait $recorder || true
"$REPRISE" dump saved >events 2>/dev/null || true
expect_match SIGSEGV events
