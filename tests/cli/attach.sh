#!/bin/bash
# The ways that an attached recording ends, and the states that its process may be in.
# needs: gdb
source "$TESTS/attach_lib.sh"
require_attaching
ulimit -c 0
trap stop EXIT

# Usage: start MODE
start() {
    stop
    "$PROGRAMS/awkward_target" "$1" >printed &
    program=$!
    await_beats beats
}

go_on() {
    touch go
    await test ! -e go
    await_beats beats
}

is_stopped() {
    grep -q '^State:.[Tt]' "/proc/$program/status"
}

is_closed() {
    "$REPRISE" info --json "$1" 2>/dev/null | jq -e .complete >/dev/null
}

start plain
before=$(settings_of "$program")
attach "$program" interrupted
expect_match 'would not survive a SIGKILL to its tracer, process [0-9]+' interrupted.said
expect_error 'already traced by process' "$REPRISE" record -p "$program"
go_on
let_go "$program" interrupted INT
expect_whole interrupted
expect_equal 'plain at last' "$(cat "$STDOUT")"
expect_info '.command[1] == "plain"' interrupted
DEBUGINFOD_URLS='' expect_status 0 "$REPRISE" debug interrupted -- -nx -batch -ex continue
expect_match "ends here, with process $program still running" <(cat "$STDOUT" "$STDERR")

expect_status 0 env -C / "$REPRISE" record -p "$program" --timeout 0.2 -n
expect_free "$program"
expect_whole awkward_target-0
expect_info ".directory == \"$(pwd -P)\"" awkward_target-0

attach "$program" killed
kill -KILL "$recorder"
await is_closed killed
expect_free "$program"
expect_whole killed

# A stopped process stays so, and one that is stopped and continued meanwhile goes on.
kill -STOP "$program"
await is_stopped
attach "$program" stopped
let_go "$program" stopped
await is_stopped
attach "$program" continued
kill -CONT "$program"
await_beats beats
kill -STOP "$program"
kill -CONT "$program"
await_beats beats
let_go "$program" continued
expect_whole continued
await_beats beats
expect_equal "$before" "$(settings_of "$program")"

# A wait goes on for the time that it has left, which shows in its call's arguments.
expect_timeout_below() {
    local timeout
    await grep -q '^232 ' "/proc/$program/task"/*/syscall
    timeout=$(awk '$1 == 232 { print $5 }' "/proc/$program/task"/*/syscall)
    ((timeout < $1 && timeout > 1000000 - (SECONDS + 1) * 1000)) || fail "$((timeout)) ms are left"
}
start long-wait
sleep 0.5
attach "$program" waiting
await_beats beats
[[ ! -e /proc/self/sched ]] || expect_timeout_below 999900
sleep 0.5
let_go "$program" waiting
expect_timeout_below 999501
expect_whole waiting

# It is recorded to its end, and its parent still learns of that.
start crash
attach "$program" crashed
touch go
expect_status 139 wait "$recorder"
expect_status 139 wait "$program"
expect_match 'SIGSEGV' crashed.said
expect_whole crashed
expect_match '#0 .*beat' "$STDERR"
expect_status 0 "$REPRISE" extract --from -0.005s -o end crashed
expect_whole end
DEBUGINFOD_URLS='' expect_status 0 "$REPRISE" debug crashed -- -nx -batch -ex 'break fflush' \
    -ex continue -ex continue -ex backtrace -ex reverse-continue
expect_match 'SIGSEGV' "$STDOUT"
expect_match '#1 .* main ' "$STDOUT"
expect_equal 2 "$(grep -c '^Breakpoint 1[.0-9]*, .*fflush' "$STDOUT")"

# It is shown its own CPU, though it runs on another.
stop
taskset -c "$(grep -Eo '^Cpus_allowed_list:.*' /proc/$$/status | grep -Eo '[0-9]+$')" \
    "$PROGRAMS/awkward_target" pinned &
program=$!
await_beats beats
taskset -c "$(grep -Po '^Cpus_allowed_list:\s*\K[0-9]+' /proc/$$/status)" \
    "$REPRISE" record -p "$program" --timeout 0.2 -o pinned
await_beats beats
expect_whole pinned

for mode in shared low-mark roaming in-the-way rewrite late-aio leader-exit exec; do
    start $mode
    attach "$program" $mode
    go_on
    let_go "$program" $mode
    await_beats beats
    expect_whole $mode
done
# That program has no vdso, and its code is where reprise has put it.
attach "$program" again
await_beats beats
let_go "$program" again
expect_whole again
