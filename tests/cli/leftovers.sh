#!/bin/bash
# A test leaves a daemon behind.
source "$TESTS/attach_lib.sh"

cat >test.sh <<'END'
rm -f beats
setsid sh -c 'echo $$ >pid; while sleep 0.02; do echo >>beats; done' </dev/null >/dev/null 2>&1 &
until [ -e beats ]; do sleep 0.02; done
date +%N
exit "$1"
END
trap 'kill "$(cat pid)" 2>/dev/null || true' EXIT

has_ended() {
    [[ $(cut -d' ' -f3 "/proc/$1/stat" 2>/dev/null) != [A-Yt] ]]
}

expect_daemon_free() {
    expect_free "$(cat pid)"
    await_beats beats
    kill "$(cat pid)"
    await has_ended "$(cat pid)"
}

# record says whom it waits for, and Ctrl-C lets them go.
env --default-signal "$REPRISE" record -o waited sh test.sh 3 >recorded 2>said &
recorder=$!
await grep -q 'no-wait' said
expect_match "waiting for .*process $(cat pid) \(sh\)" said
kill -INT $recorder
expect_status 3 wait $recorder
expect_daemon_free
expect_whole waited
expect_same recorded "$STDOUT"

for counter in soft none; do
    expect_status 4 "$REPRISE" record --no-wait --counter $counter -o $counter sh test.sh 4
    expect_match "letting go of .*process $(cat pid) \(sh\)" "$STDERR"
    expect_equal "$(grep -E '^(Seccomp|NoNewPrivs|Cpus_allowed_list)' /proc/$$/status)" \
        "$(grep -E '^(Seccomp|NoNewPrivs|Cpus_allowed_list)' "/proc/$(cat pid)/status")"
    expect_daemon_free
    expect_replay $counter
    expect_info .complete $counter
done

# Once it is let go, a daemon is no stranger to the file that it had mapped.
rm beats
# shellcheck disable=SC2016
expect_status 0 "$REPRISE" record --no-wait -o sharing sh -c \
    '"$0" shared >/dev/null 2>&1 & echo $! >pid; until [ -s beats ]; do sleep 0.02; done' \
    "$PROGRAMS/awkward_target"
expect_daemon_free
expect_whole sharing

# A hunt would pile them up, so it ends them unless it is told otherwise.
expect_status 0 "$REPRISE" record --until-fail=1 sh test.sh 0
expect_match '^reprise: 1 of them left processes behind' "$STDERR"
await has_ended "$(cat pid)"
expect_status 5 "$REPRISE" record --until-fail=3 -o hunted sh test.sh 5
expect_match "killing .*process $(cat pid) \(sh\)" "$STDERR"
expect_no_match SIGKILL "$STDERR"
expect_replay hunted
expect_status 5 "$REPRISE" record --until-fail=3 --no-wait -o spared sh test.sh 5
expect_daemon_free
expect_replay spared
