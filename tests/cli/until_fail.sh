#!/bin/bash
# The hunt itself: what counts as a failure, what is kept, and what each run gets.
# shellcheck disable=SC2016
source "$TESTS/lib.sh"

# Usage: hunt STATUS SCRIPT [FLAG...]
# The script has the number of its run in $n.
hunt() {
    rm -f runs
    expect_status "$1" "$REPRISE" record --until-fail=6 "${@:3}" -- \
        sh -c "echo >>runs; n=0; while read -r _; do n=\$((n + 1)); done <runs; $2"
}

expect_traces() {
    expect_equal "$1" "$(find "$REPRISE_TRACE_DIR" -mindepth 1 -maxdepth 1 ! -name '.*' | wc -l)"
}

hunt 0 'echo quiet'
expect_match '^reprise: no failure found: 6 runs passed in .* runs/s' "$STDERR"
expect_equal '' "$(cat "$STDOUT")"
expect_traces 0
expect_equal '' "$(find "$REPRISE_TRACE_DIR" -type f -size +100k)"

hunt 7 'echo "run $n"; echo "error $n" >/dev/stderr; [ $n -lt 3 ] || exit 7'
expect_equal 'run 3' "$(cat "$STDOUT")"
expect_match '^error 3$' "$STDERR"
expect_no_match '^error 2$' "$STDERR"
expect_match '^reprise: run 3 failed: the program exited with status 7$' "$STDERR"
expect_match "^reprise: to debug it: reprise debug -e $REPRISE_TRACE_DIR/sh-0\$" "$STDERR"
expect_traces 1
expect_replay
expect_status 0 "$REPRISE" verify
expect_status 0 "$REPRISE" rm sh-0

hunt 3 'exit $n' --fail-on status:3
hunt 4 'exit $n' --fail-on 5 --fail-on status=4
hunt 0 'exit $n' --fail-on signal
hunt 143 '[ $n = 1 ] && kill -USR1 $$; [ $n = 2 ] && kill $$; exit 1' --fail-on signal:term
expect_match 'run 2 failed: the program was killed by SIGTERM' "$STDERR"
hunt 1 'printf "a\0b\nlost $n\r\n" >&2' --fail-on 'output:^lost [45]$'
expect_match "run 4 failed: the program printed a line that matches '\^lost" "$STDERR"
hunt 1 '[ $n = 2 ] && sh -c "kill -SEGV \$\$"; exit 0' --fail-on crash
expect_match 'run 2 failed: the program had a crash in process' "$STDERR"
expect_match 'reprise debug --crash ' "$STDERR"
# What reprise says of a run is not the program's output.
hunt 0 'sh -c "kill -SEGV \$\$"; exit 0' --fail-on 'output:dies of'
# Nor does a signal to the program's group reach the hunt.
hunt 0 'trap "" TERM; kill 0'

# Passing runs leave nothing behind, not even the files that each has mapped.
hunt 0 'ls out/.runs | wc -l >>counts; cp /bin/true new; echo $n >>new; ./new' -o out
expect_equal 2 "$(sort -n counts | tail -n 1)"
[[ ! -e out ]] || fail 'the folder was left'
expect_equal '' "$(find "$REPRISE_TRACE_DIR/.store" -type f -links 1 -size +10k)"
hunt 1 '[ $n -lt 2 ]' -o 'my trace'
expect_match "reprise debug -e 'my trace'\$" "$STDERR"
expect_replay 'my trace'

# Each run gets all of the input, from where it stood.
seq 50000 >numbers
expected=$(tail -n +2 numbers | cksum)
check=(sh -c '[ "$(cksum)" = "$0" ]' "$expected")
{ read -r _ && expect_status 0 "$REPRISE" record --until-fail=3 "${check[@]}"; } <numbers
tail -n +2 numbers | expect_status 0 "$REPRISE" record --until-fail=4 -j 2 "${check[@]}"
expect_match '4 runs passed' "$STDERR"
expect_status 0 "$REPRISE" record --until-fail=2 sh -c 'read -r line; [ $line = y ]' < <(yes)
mkfifo silent
expect_status 0 "$REPRISE" record --until-fail=2 true <>silent

# The first run cannot end unless the second runs beside it.
rm -rf "${REPRISE_TRACE_DIR:?}"/*
mkfifo meeting
expect_status 9 "$REPRISE" record --until-fail -j 2 sh -c \
    'if mkdir first; then echo >meeting; sleep 100; else read -r _ <meeting; exit 9; fi'
expect_traces 1
expect_replay

# Ctrl-C, in the middle of the third run.
rm -rf runs "${REPRISE_TRACE_DIR:?}"/*
"$REPRISE" record --until-fail sh -c \
    'echo >>runs; [ $(wc -l <runs) -lt 3 ] || { echo $$ >meeting; exec sleep 100; }' 2>"$STDERR" &
read -r program <meeting
kill -INT $!
status=0
wait $! || status=$?
expect_equal 130 "$status"
expect_match '^reprise: interrupted: 2 runs passed' "$STDERR"
expect_traces 0
while [[ $(cut -d' ' -f3 "/proc/$program/stat" 2>/dev/null) == [RSt] ]]; do sleep 0.01; done
