#!/bin/bash
source "$TESTS/lib.sh"

expect_status 127 "$REPRISE" record --until-fail -j 2 no-such-program
expect_equal 1 "$(grep -c no-such-program "$STDERR")"
touch unrunnable
expect_status 126 "$REPRISE" record --until-fail --chaos ./unrunnable
expect_equal '' "$(ls "$REPRISE_TRACE_DIR")"

expect_error "did you mean '--until-fail=200'" "$REPRISE" record --until-fail 200 true
expect_error "did you mean '--until-fail=200'" "$REPRISE" record --until-fail 200 --chaos true
expect_status 127 "$REPRISE" record --until-fail -- 200
expect_error 'until-fail takes a number from 1' "$REPRISE" record --until-fail=0 true
expect_error 'jobs takes a number from 1' "$REPRISE" record --until-fail -j 0 true
expect_error 'seed takes a number' "$REPRISE" record --seed -1 true
expect_error 'jobs needs --until-fail' "$REPRISE" record -j 2 true
expect_error 'fail-on needs --until-fail' "$REPRISE" record --fail-on crash true
for seconds in 0 -1 nan 1e99 soon 5m ''; do
    expect_error 'timeout takes a number of seconds' "$REPRISE" record --timeout "$seconds" true
done
while read -r condition problem; do
    expect_error "$problem" "$REPRISE" record --until-fail --fail-on "$condition" true
done <<'END'
FAILED choose status:N, signal:NAME, output:PATTERN or crash
status:256 a status is a number from 0 to 255
status: a status is a number
signal:SEVG no such signal
output: the pattern is missing
output:( as for 'grep -E'
crash:yes crash takes no value
END

mkdir full
touch full/notes
expect_error 'already holds files, such as notes' "$REPRISE" record --until-fail -o full false
expect_equal notes "$(ls -A full)"
expect_error 'cannot make the folder' "$REPRISE" record --until-fail -o missing/trace false
TMPDIR=missing expect_error 'set TMPDIR' "$REPRISE" record --until-fail -o new false
[[ ! -e new ]] || fail 'the folder was left'

expect_status 0 "$REPRISE" record --until-fail=2 cat <&-
expect_status 3 bash -c '"$@" >&- 2>&-' closed "$REPRISE" record --until-fail sh -c 'echo a; exit 3'
