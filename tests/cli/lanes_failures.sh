#!/bin/bash
# Whatever ends a recording ends all its lanes, and leaves no process behind.
source "$TESTS/stat_lib.sh"

cat >spinners <<'END'
for n in 1 2 3; do
    sh -c 'i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; echo $$ >>spinning
           while :; do : >>touched; i=0; while [ $i -lt 99 ]; do i=$((i + 1)); done; done' &
done
trap 'kill $(cat spinning); wait; exit 3' INT
wait
END

trap 'is_in ZX ${recorder-} || kill -KILL $recorder' EXIT

# Usage: await COMMAND...
await() {
    for _ in {1..400}; do
        ! "$@" || return 0
        sleep 0.05
    done
    fail "still not true: $*"
}

all_spin() {
    [[ $(wc -l <spinning) == 3 ]]
}

# Usage: is_in STATES PID...
is_in() {
    for id in "${@:2}"; do
        [[ $1 == *"$(awk '{ print $3 }' "/proc/$id/stat" 2>/dev/null || echo X)"* ]] || return 1
    done
}

wrapper=()

# Usage: start REPRISE [OPTION...]
start() {
    : >spinning
    set -m
    "$1" record --parallel 3 "${@:2}" "${wrapper[@]}" sh spinners 2>"$STDERR" &
    recorder=$!
    set +m
}

# Usage: expect_end STATUS
expect_end() {
    local status=0
    await is_in ZX $recorder
    wait $recorder || status=$?
    expect_equal "$1" $status
    mapfile -t ids <spinning
    await is_in ZX "${ids[@]}"
}

start "$REPRISE"
await all_spin
kill -TSTP -- -$recorder
await is_in T $recorder
kill -CONT -- -$recorder
await is_in RS $recorder
rm touched
await test -e touched
kill -INT -- -$recorder
expect_end 3
expect_info .complete
expect_status 0 "$REPRISE" replay

start "$REPRISE" --timeout 2
expect_end 124
expect_equal 4 "$(grep -c '^reprise: thread .* of process' "$STDERR")"
expect_info .complete

start "$REPRISE"
await all_spin
kill -KILL $recorder
expect_end 137
expect_status 0 "$REPRISE" dump

start "$REPRISE"
await all_spin
prlimit --pid $recorder --fsize=4096
expect_end 125
expect_equal 1 "$(grep -c 'File too large' "$STDERR")"

# The first process of a pid namespace cannot end before those in other lanes.
if unshare -Upfr true; then
    wrapper=(unshare -Upfr)
    start "$REPRISE"
    await all_spin
    : >spinning # Those ids mean nothing here.
    prlimit --pid $recorder --fsize=4096
    expect_end 125
    wrapper=()
fi

# The recorder dies while nobody traces one of the processes.
REPRISE_FAILPOINT=untraced:1:pause start "$PROGRAMS/reprise-failpoints"
await is_in T $recorder
mapfile -t ids < <(pgrep -g $recorder)
mapfile -t files < <(printf '/proc/%s/status\n' "${ids[@]:2}")
grep -qs 'TracerPid:.0$' "${files[@]}"
kill -KILL $recorder
expect_end 137
await is_in ZX "${ids[@]}"

require_perf_events
event=$(event_at "$PROGRAMS/counted_threads" counted)
# shellcheck disable=SC2016
both='"$0" >one & "$0" >two; wait $!'
REPRISE_FAILPOINT=restless_lanes:0:fail expect_status 0 "$PROGRAMS/reprise-failpoints" record --stats --parallel 3 --event "$event" \
    sh -c "$both" "$PROGRAMS/counted_threads"
expect_match 'moves between lanes: [1-9]' "$STDERR"
expect_info '.ticks == 20000'
expect_replay

# A counter is lost while all lanes are busy.
REPRISE_FAILPOINT=counter_read:2000:evict_all start "$PROGRAMS/reprise-failpoints" --event "$event"
expect_end 125
expect_match 'lost counter' "$STDERR"
