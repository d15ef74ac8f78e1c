#!/bin/bash
# Coverage of an ordinary build agrees with gcov's of an instrumented one, and genhtml takes it.
# needs: lcov
source "$TESTS/lib.sh"

mkdir 'two words'
cp "$TESTS/fixtures/covered.c" 'two words'
source='two words/covered.c'
gcc -O0 --coverage -o instrumented "$source"
./instrumented >/dev/null
gcov --json-format --stdout --branch-probabilities ./*.gcda >gcov.json
from_gcov() {
    jq -r ".files[0] | $1" gcov.json | sort -u
}
from_gcov '.functions[] | "FNDA:\(.execution_count),\(.name)"' >functions
from_gcov '.lines[] | "DA:\(.line_number),\(.count)"' >lines

line_of() {
    grep -nF "$1" "$source" | cut -d: -f1
}

# longjmp enters this line a second time, by an edge that gcov does not count.
sed -i "s/^\(DA:$(line_of 'setjmp(way_out)')\),1$/\1,2/" lines

for flags in '-g -pie' '-gdwarf-4 -static -ffunction-sections'; do
    # shellcheck disable=SC2086 # Several words.
    gcc -O0 $flags -o plain "$source"
    expect_status 0 "$REPRISE" record ./plain
    expect_status 0 "$REPRISE" profile --format lcov -o plain.info
    expect_equal "SF:$PWD/$source" "$(grep '^SF:' plain.info)"
    grep '^FNDA:' plain.info | sort >actual
    expect_same functions actual
    # DWARF also has a line for each brace of a function, and gcov one for each case label.
    grep '^DA:' plain.info | sort >actual
    comm -3 lines actual | while IFS=:, read -r _ line _; do
        sed -n "${line}p" "$source"
    done >differing
    expect_no_match '^(\{.|\}.|[^{} ]| +([^cd ]|c[^a]|d[^e]))' differing
    expect_match "^BRDA:$(line_of 'if (n < 2)'),0,0,233$" plain.info
    expect_match "^BRDA:$(line_of 'if (n < 2)'),0,1,232$" plain.info
    expect_match "^BRDA:$(line_of 'if (value > 3)'),0,1,-$" plain.info
done
expect_status 0 genhtml --branch-coverage -o html plain.info
expect_match 'functions.*\(6 of 7 functions\)' "$STDOUT"
expect_no_match . "$STDERR"

# DWARF need not say where a function is declared.
gcc -g -O0 -S -dA -o plain.s "$source"
sed -i -E 's/0x3[ab](\s+# \(DW_AT_decl_(file|line)\))/0x39\1/' plain.s
gcc -o undeclared plain.s
expect_status 0 "$REPRISE" record ./undeclared
expect_status 0 "$REPRISE" profile --format lcov
expect_match "^FN:$(line_of 'int fibonacci'),fibonacci$" "$STDOUT"

# With optimisation, inlined functions are still found, and what was dropped is not.
gcc -O2 -g -ffunction-sections -Wl,--gc-sections -o optimised "$source"
expect_status 0 "$REPRISE" record ./optimised
expect_status 0 "$REPRISE" profile --format lcov -o optimised.info
expect_match '^FNDA:50,classify$' optimised.info
expect_no_match 'never_called' optimised.info
expect_status 0 genhtml --branch-coverage -o html optimised.info

# The runs of several processes add up.
expect_status 0 "$REPRISE" record sh -c './plain; ./plain'
expect_status 0 "$REPRISE" profile --format lcov --binary plain
expect_match '^FNDA:930,fibonacci$' "$STDOUT"

# Separate debug information is found by its link, and then in a packed trace.
objcopy --only-keep-debug optimised optimised.debug
objcopy --strip-all --add-gnu-debuglink=optimised.debug optimised
expect_status 0 "$REPRISE" record ./optimised
expect_status 0 "$REPRISE" profile --format lcov
expect_same optimised.info "$STDOUT"
expect_status 0 "$REPRISE" pack
rm optimised.debug
expect_status 0 "$REPRISE" profile --format lcov
expect_same optimised.info "$STDOUT"
expect_status 0 "$REPRISE" profile
expect_match ' optimised +main$' "$STDOUT"

strip plain
expect_status 0 "$REPRISE" record ./plain
cp plain.info kept.info
expect_error 'no line information; record a build made with -g' \
    "$REPRISE" profile --format lcov -o plain.info
expect_same kept.info plain.info
