#!/bin/bash
# needs: gdb
# A question about one process replays only its family, and a session can still cross to another.
source "$TESTS/gdb_lib.sh"

# Usage: expect_run LOG [PID...]
# Those processes, and no others, have had a task in the replay.
expect_run() {
    expect_equal "$(printf '%s\n' "${@:2}" | sort -u | xargs)" \
        "$(grep -oP 'process \K[0-9]+(?= starts a program)|starts in process \K[0-9]+' "$1" | sort -u | xargs)"
}

# Usage: process_of COMMAND-REGEX
process_of() {
    "$REPRISE" ps trace | awk -v pattern="$1" '$0 ~ pattern { print $1; exit }'
}

# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 139 "$REPRISE" record -o trace sh -c 'cd "$PROGRAMS"
    ./debuggee threads; ./debuggee count; ./async_shared_memory; ./crasher null; exit $?'
shell=$(process_of 'sh -c') counter=$(process_of '[.]/debuggee count$')
crasher=$(process_of '[.]/crasher null$')
mapfile -t sharers < <("$REPRISE" ps trace | awk '/[.]\/async_shared_memory$/ { print $1 }')
((${#sharers[@]} > 1)) || fail "no process shares memory"
total=$("$REPRISE" dump trace | awk -v id="$counter" '$2 == id && /write\(1,/ { print $1 }')

export REPRISE_LOG=threads
expect_debug -p "$counter" trace <<'END'
> break bump if amount == 100
> continue
> reverse-continue
No more reverse-execution history
END
expect_run "$STDOUT" "$counter"

expect_debug -e -p "$counter" trace <<<$'> print counter\n= 5050$'
expect_run "$STDOUT" "$counter"
expect_debug -g "$total" trace <<<$'> print counter\n= 5050$'
expect_run "$STDOUT" "$counter"
expect_debug --crash trace <<<$'> backtrace\ndie_of_null'
expect_run "$STDOUT" "$crasher"

# A fork needs its parent, and shared memory all who have it.
expect_debug -f "$counter" trace <<<$'> when-tid\n'": $counter$"
expect_run "$STDOUT" "$shell" "$counter" "$(process_of '[.]/debuggee threads$')"
expect_debug -e -p "${sharers[0]}" trace <<<'> when'
expect_run "$STDOUT" "${sharers[@]}"

expect_status 0 "$REPRISE" output -p "$counter" trace
expect_match 'total 5050$' "$STDOUT"
expect_run "$STDERR" "$counter"

# A plain fork is a family of its own, and so is each side of an exec.
unset REPRISE_LOG
rm -r trace
expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/debuggee" children
read -r parent child spawned < <("$REPRISE" ps --json trace | jq -r 'map(.pid) | join(" ")')
export REPRISE_LOG=threads

expect_status 0 "$REPRISE" profile -p "$child" trace
expect_match ' bump' "$STDOUT"
expect_run "$STDERR" "$parent" "$child"
expect_equal 1 "$(grep -c 'starts a program' "$STDERR")"

expect_debug trace <<END
> set follow-fork-mode child
> break bump
> continue
bump \(amount=5\)
> when-tid
: $child$
> reverse-continue
No more reverse-execution history
> continue
bump \(amount=5\)
> when
END
expect_run "$STDOUT" "$parent" "$child"
in_child=$(grep -oP '^Place: \K.*' "$STDOUT")

unset REPRISE_LOG
expect_debug trace <<END
> set detach-on-fork off
> catch fork
> continue
> stepi
New inferior 2
> inferior 2
> break bump
> continue
bump \(amount=5\)
> when-tid
: $child$
> inferior 1
> when-tid
: $parent$
> backtrace
 in children \(\)
END

exec_event=$("$REPRISE" dump trace | awk -v id="$parent" '$2 == id && /execve/ { last = $1 } END { print last }')
expect_debug trace <<END
> break bump
> continue
bump \(amount=6\)
> checkpoint
> continue
is executing new program
bump \(amount=1\)
> delete
> run $((exec_event - 1))
> backtrace
 in children \(\)
> run $exec_event
> break bump
> continue
bump \(amount=1\)
> run $in_child
> backtrace 1
bump \(amount=5\)
> when-tid
: $child$
> restart 1
> backtrace 1
bump \(amount=6\)
> when-tid
: $parent$
END
expect_error "process $spawned does not exist at event 2;" "$REPRISE" debug -p "$spawned" -g 2 trace

# An extract's history begins once its first state is whole.
expect_status 0 "$REPRISE" extract -p "$child" --from "$in_child" -o part trace
expect_debug part <<'END'
> backtrace
 in children \(\)
> break bump
> continue
bump \(amount=5\)
> reverse-continue
No more reverse-execution history
> backtrace
 in children \(\)
END

# The end selects the leader, whichever thread exits first.
rm -r trace
expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/thread_leader_exit"
leader=$("$REPRISE" ps --json trace | jq '.[1].pid')
expect_debug -e -p "$leader" trace <<<$'> when-tid\n'": $leader$"
