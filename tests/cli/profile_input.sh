#!/bin/bash
# Profiles of stripped, generated and oddly named code, and of traces that are cut off or wrong.
source "$TESTS/stat_lib.sh"

cp "$PROGRAMS/odd_stacks" stripped
marker=$(nm stripped | sed -n 's/^0*\(.*\) T marker$/\1/p')
strip stripped
expect_status 0 "$REPRISE" record ./stripped
expect_status 0 "$REPRISE" profile
expect_match "% +22 +stripped +stripped\+0x$marker$" "$STDOUT"
expect_match 'stripped is stripped.*record a build that has symbols' "$STDERR"

expect_status 0 "$REPRISE" record "$PROGRAMS/small_jit"
expect_status 0 "$REPRISE" profile --format folded
expect_match ';main;\[jit 0x[0-9a-f]+000\] 262$' "$STDOUT"
for when in early late; do
    expect_status 0 "$REPRISE" record "$PROGRAMS/small_jit" $when
    rm perf-*.map
    expect_status 0 "$REPRISE" profile --format folded
    expect_match ';main;Script:first loop 201$' "$STDOUT"
    expect_match ';main;odd:\\x1b\[31m\\xff 61$' "$STDOUT"
done

odd=$'a;b, c\n\e[2J\xff'
cp "$TESTS/fixtures/covered.c" "$odd.c"
gcc -g -o built "$odd.c"
objcopy --redefine-sym "classify=$odd" built "$odd"
expect_status 0 "$REPRISE" record "./$odd"
declare -A line_forms=(
    [text]='[[:print:]]*'
    [folded]='a:b, c\\n\\x1b\[2J\\xff(;[^;]+)+ [0-9]+'
    [lcov]='TN:|SF:/.*|(FN|FNDA):[0-9]+,[a-z_]+|(DA|BRDA|[A-Z]+[FH]):[-0-9,]+|end_of_record'
    [bolt]='[BF]( [0-9a-f]+){3,4}'
)
for format in "${!line_forms[@]}"; do
    expect_status 0 "$REPRISE" profile --format "$format"
    [[ -s $STDOUT ]]
    expect_equal 0 "$(LC_ALL=C grep -Ecvx "${line_forms[$format]}" "$STDOUT" || true)"
    LC_ALL=C expect_no_match '[^[:print:]]' "$STDOUT"
done

# A program that dies is counted up to the instruction that faulted.
cat >dies.S <<'END'
    .globl _start
_start:
    nop
    xor %eax, %eax
    call *(%rax)
END
gcc -nostdlib -static -o dies dies.S
expect_status 139 "$REPRISE" record ./dies
expect_status 0 "$REPRISE" profile --format folded
expect_equal 'dies;_start 2' "$(<"$STDOUT")"

expect_status 0 "$REPRISE" record --counter soft -o whole "$PROGRAMS/known_edges"
"$PROGRAMS/alter_trace" whole altered add-tick 2
expect_status 1 "$REPRISE" profile altered
expect_match 'diverged at event 2' "$STDERR"
expect_no_match . "$STDOUT"

"$REPRISE" record -o cut "$PROGRAMS/count_interrupts" sleep >/dev/null &
recorder=$!
until "$REPRISE" dump cut 2>&1 | grep ready >/dev/null; do
    kill -0 $recorder
    sleep 0.05
done
kill -KILL $recorder
expect_status 137 wait $recorder
expect_status 0 "$REPRISE" profile cut
expect_match ' count_interrupts +main$' "$STDOUT"
expect_match 'the trace is incomplete' "$STDERR"

require_perf_events
expect_status 0 "$REPRISE" record --event "$(event_at "$PROGRAMS/thousand_branches" branch)" \
    "$PROGRAMS/thousand_branches"
expect_error "record with '--counter soft'" "$REPRISE" profile
