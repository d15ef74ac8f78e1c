#!/bin/bash
# When attaching is refused or fails, or the recording does, the process goes on unharmed.
source "$TESTS/attach_lib.sh"
require_attaching
source "$TESTS/user_lib.sh"
trap stop EXIT

# Usage: start COMMAND...
start() {
    stop
    "$@" >printed &
    program=$!
    await_beats beats
    before=$(settings_of "$program")
}

expect_unharmed() {
    expect_free "$program"
    await_beats beats
    expect_equal "$before" "$(settings_of "$program")"
}

expect_error 'no such process' "$REPRISE" record -p 2147483647
expect_error "'abc'" "$REPRISE" record -p abc
expect_error 'not both' "$REPRISE" record -p $$ true
expect_error '--chaos cannot go with --pid' "$REPRISE" record -p $$ --chaos
expect_error "needs '--counter soft'" "$REPRISE" record -p $$ --counter step

start "$PROGRAMS/awkward_target" aio
expect_error 'uses kernel AIO' "$REPRISE" record -p "$program" -o refused
[[ ! -e refused ]] || fail "a refusal has left a trace"
expect_unharmed

start "$PROGRAMS/awkward_target" own-faults
[[ ! -e served ]] || expect_error 'uses userfaultfd' "$REPRISE" record -p "$program" --timeout 1
expect_unharmed

cp "$PROGRAMS/awkward_target" .
stop
as_user sh -c './awkward_target locked >/dev/null & echo $! >pid'
program=$(cat pid)
await_beats beats
before=$(settings_of "$program")
expect_error 'locks all its new memory.*prlimit' "$REPRISE" record -p "$program" --timeout 1
expect_unharmed

start "$PROGRAMS/awkward_target" tracer
await test -e traced
expect_error 'it is tracing process [0-9]+' "$REPRISE" record -p "$program" --timeout 1
expect_unharmed

start "$PROGRAMS/awkward_target" harsh-filter
expect_error 'seccomp filter (forbids mremap|that reprise cannot read)' "$REPRISE" record -p "$program"
expect_unharmed

if ((EUID == 0)) && grep -q '^Seccomp:.0' /proc/self/status; then
    start "$PROGRAMS/awkward_target" mild-filter
    expect_error 'belongs to user 0' as_user ./reprise record -p "$program" -o refused
    attach "$program" filtered
    await_beats beats
    let_go "$program" filtered
    expect_whole filtered
    expect_unharmed
fi

# An ordinary user cannot open shared anonymous memory, and no filter is put on the process for one.
cp "$PROGRAMS/restless" .
stop
as_user sh -c './restless >/dev/null & echo $! >pid'
await_beats beats
program=$(cat pid)
before=$(settings_of "$program")
if (($(yama_scope) > 1)); then
    expect_error ptrace_scope as_user ./reprise record -p "$program" -o plain
else
    expect_status 0 as_user HOME="$SCRATCH" ./reprise record -p "$program" --timeout 1 -o plain
    expect_whole plain
fi
expect_unharmed

# Nor can one open a file that has no name any more, as after an upgrade, unless it is the program.
if (($(yama_scope) <= 1)); then
    stop
    as_user sh -c 'ulimit -c 0; ./awkward_target lost-file >/dev/null 2>&1 & echo $! >pid'
    program=$(cat pid)
    await_beats beats
    rm awkward_target
    as_user HOME="$SCRATCH" ./reprise record -p "$program" -o lost 2>lost.said || exit &
    recorder=$!
    await grep -q 'recording process' lost.said
    await_beats beats
    touch go
    expect_status 139 wait $recorder
    program=
    expect_whole lost
    expect_match '#0 .*beat' "$STDERR"
fi

start "$PROGRAMS/restless"
threads=("/proc/$program/task"/*)
expect_error "is a thread of process $program" "$REPRISE" record -p \
    "$(printf '%s\n' "${threads[@]##*/}" | grep -vx "$program" | sort -n | sed -n 1p)"
for failure in attach:1 attach:9 trace_write:3; do
    REPRISE_FAILPOINT=$failure:fail expect_error '' "$PROGRAMS/reprise-failpoints" record -p "$program"
    expect_unharmed
done

# Wherever the disk fills up under a ring.
for write in $(seq 4 2 40); do
    REPRISE_FAILPOINT=trace_write:$write:fail timeout 60 "$PROGRAMS/reprise-failpoints" record \
        -p "$program" --keep-last 0.1s --timeout 0.05 2>/dev/null || expect_equal 125 $?
    expect_free "$program"
done

# The disk fills up, as far as the recorder can tell.
attach "$program" full
prlimit --fsize=1 --pid "$(sed -n 's/^TracerPid:.//p' "/proc/$program/status")"
expect_status 125 wait "$recorder"
expect_unharmed
expect_status 3 "$REPRISE" replay full

kill -USR2 "$program"
wait "$program"
expect_match 'all is well' printed
