#!/bin/bash
# A profile of one process, one binary or a range of events, and what is refused.
source "$TESTS/lib.sh"

# Usage: count [PROFILE-ARGUMENT...]
count() {
    expect_status 0 "$REPRISE" profile --format folded "$@"
    awk '{ sum += $NF } END { print sum + 0 }' "$STDOUT"
}

cp "$PROGRAMS/known_edges" edges
expect_status 0 "$REPRISE" record -o tree sh -c "./edges; '$PROGRAMS/odd_stacks'; ./edges; :"
whole=$(count)

sum=0
for pid in $("$REPRISE" ps --json tree | jq '.[].pid'); do
    sum=$((sum + $(count -p "$pid")))
done
expect_equal "$whole" $sum
count -p odd_stacks >/dev/null
expect_match ';main;tail_calls;marker' "$STDOUT"
expect_no_match '^edges|in_child' "$STDOUT"

events=$("$REPRISE" info --json tree | jq .events)
for first in 1 40 $((events / 2)); do
    second=$((events - 30))
    expect_equal "$whole" $(($(count --to $first) + $(count --from $first --to $second) +
        $(count --from $second)))
done
# The stack is known although its calls came before the range.
alarm=$("$REPRISE" dump tree | awk '/  SIGALRM|signal SIGALRM/ && !seen++ { print $1 }')
count --from "$alarm" --to $((alarm + 1)) >/dev/null
expect_match ';main;interrupted;spins;on_alarm;marker' "$STDOUT"
expect_no_match 'spins [0-9]+$' "$STDOUT"

ln -s edges link
for name in edges ./edges "$PWD/edges" link "$PROGRAMS/known_edges"; do
    expect_equal $((2 * 17365)) "$(count --binary "$name")"
done
expect_equal "$(count --binary libc.so.6)" "$(count --binary libc)"
expect_status 0 "$REPRISE" profile --binary edges --limit 1
expect_match '^34730 instructions in edges$' "$STDOUT"
expect_match ' 2 +edges +_start$' "$STDOUT"
expect_match '^and 3 more' "$STDOUT"

echo >>edges
expect_equal 34730 "$(count --binary edges)"
expect_match 'edges has changed since it was recorded' "$STDERR"
rm edges
expect_equal 34730 "$(count --binary ./edges)"

echo kept >report
expect_error "never ran '/bin/ls'" "$REPRISE" profile --binary /bin/ls -o report
expect_match "^reprise: +$PWD/edges$" "$STDERR"
expect_no_match 'ld.so.cache' "$STDERR"
expect_equal kept "$(<report)"
expect_error "never ran 'edges'" "$REPRISE" profile --binary edges -p odd_stacks
expect_match '^reprise: .*/odd_stacks$' "$STDERR"
expect_error "unknown format 'svg'; choose text, folded, lcov or bolt" \
    "$REPRISE" profile --format svg
expect_error "cannot write 'absent/report'" "$REPRISE" profile -o absent/report
expect_error "cannot write .*'/dev/full'" "$REPRISE" profile -o /dev/full
expect_error 'is not after' "$REPRISE" profile --from 9 --to 5
expect_error "$events" "$REPRISE" profile --to $((events + 1))
expect_error "'pmu' cannot count a profile" "$REPRISE" profile --counter pmu
expect_error 'nobody' "$REPRISE" profile -p nobody
