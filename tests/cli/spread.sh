#!/bin/bash
# needs: python3
# A replay in pieces shows what one of the whole does, whatever goes wrong, and leaves nothing behind.
# shellcheck disable=SC2016 # The dollars are the recorded shell's.
source "$TESTS/lib.sh"
ulimit -c 0

failing=$PROGRAMS/reprise-failpoints
one_cpu=$(grep -oP '^Cpus_allowed_list:\s*\K[0-9]+' /proc/self/status)

alone() {
    taskset -c "$one_cpu" "$REPRISE" "$@"
}

in_pieces() {
    REPRISE_CUT_FINELY=1 "$failing" "$@"
}

count_pieces() {
    grep -oP 'pieces replayed side by side: \K[0-9]+' "$STDERR"
}

# Usage: expect_as_alone STATUS ARG...
# Both streams go to one file, so their order counts. Leaves it in `whole`.
expect_as_alone() {
    local status=0
    alone "${@:2}" >whole 2>&1 || status=$?
    expect_equal "$1" $status
    status=0
    in_pieces "${@:2}" >pieces 2>&1 || status=$?
    expect_equal "$1" $status
    expect_same whole pieces
}

# Forks that only compute, execs, both streams, unfinished lines and a crash.
cat >mixed.sh <<'END'
for name in a b; do
    (for i in 1 2 3 4; do echo $name$i; /bin/echo -n $name; echo ! >&2; done) &
done
"$PROGRAMS/null_store"
wait
seq 20000
echo last
END
"$REPRISE" record -o plain sh mixed.sh >recorded 2>/dev/null
REPRISE_LOG=crew expect_status 0 in_pieces replay --stats plain
expect_same recorded "$STDOUT"
expect_no_match 'a hand' "$STDERR"
(($(count_pieces) > 10)) || fail "only $(count_pieces) pieces"
expect_as_alone 0 replay -M plain
expect_match 'SIGSEGV' whole

# One CPU takes over from a piece that fails, and from a crew that is short of memory.
for trouble in piece:4 spare_memory:2; do
    REPRISE_FAILPOINT=$trouble:fail in_pieces replay -M plain >pieces 2>&1
    expect_same whole pieces
done

expect_as_alone 0 output --json plain
REPRISE_FAILPOINT=piece:4:fail expect_as_alone 0 output --fd 1 plain

# The first divergence is reported, with all output before it and none after.
"$REPRISE" dump --json plain | jq '.[] | select(.syscall == "write") | .event' >writes
"$PROGRAMS/alter_trace" plain once add-tick "$(sed -n 30p writes)"
"$PROGRAMS/alter_trace" once twice add-tick "$(sed -n 20p writes)"
expect_as_alone 1 replay twice
expect_match "diverged at event $(sed -n 20p writes) " whole
expect_as_alone 1 profile twice
expect_as_alone 125 index twice

cp -r plain damaged
printf 'damage' | dd of=damaged/events bs=1 seek=$(($(stat -c %s plain/events) - 6)) conv=notrunc status=none
expect_as_alone 125 replay damaged

# Profiles add up to the same.
expect_as_alone 0 profile --format folded plain
expect_as_alone 0 profile --format bolt --binary /bin/sh plain
expect_as_alone 0 profile --from "$(sed -n 5p writes)" --to "$(sed -n 30p writes)" plain

# Each hand makes the snapshots of its own pieces. Then the replay is cut at those too.
cp -r plain indexed
REPRISE_SNAPSHOTS=10:1 REPRISE_LOG=crew expect_status 0 in_pieces index indexed
expect_no_match 'a hand' "$STDERR"
snapshots=$(find indexed/snapshots -name 'at-*' | wc -l)
((snapshots > 10)) || fail "only $snapshots snapshots"
expect_match " $snapshots snapshots" "$STDOUT"
expect_status 0 "$REPRISE" verify indexed
REPRISE_LOG=crew expect_status 0 in_pieces replay --stats indexed
expect_same recorded "$STDOUT"
expect_no_match 'a hand|warning' "$STDERR"
expect_match "snapshots that matched the replay: $snapshots\$" "$STDERR"

# A damaged snapshot costs only time, and a warning.
chunks=(indexed/snapshots/pages-*)
printf spoilt | dd of="${chunks[0]}" bs=1 seek=8 conv=notrunc status=none
expect_as_alone 0 replay -M indexed
expect_match 'warning: the snapshot after event' whole

# By default, a short process has no crew, and many have one if there are CPUs for it.
expect_status 0 "$REPRISE" record -o short true
expect_status 0 "$REPRISE" replay --stats short
expect_equal 0 "$(count_pieces)"
expect_status 0 "$REPRISE" record -o many sh -c 'for i in $(seq 60); do /bin/echo $i; done'
expect_replay --stats many
if (($(nproc) > 1)) && ! grep -qsE '^[0-9]' /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us; then
    (($(count_pieces) > 1)) || fail 'the default is one CPU'
fi

# More writers than hands, each with more than may be held back, and all at once.
"$REPRISE" record -o flood sh -c 'for i in 1 2 3 4 5; do
    dd if=/dev/zero bs=256k count=50 status=none & done; wait' | wc -c >size
REPRISE_CUT_FINELY=1 expect_small "$failing" replay flood
expect_equal "$(cat size)" "$(stat -c %s out)"
rm out

# Usage: expect_clean_end SIGNAL
# The replay is held up by a full pipe, which is closed for SIGPIPE. All its processes are in its session.
expect_clean_end() {
    REPRISE_CUT_FINELY=1 python3 - "$1" "$failing" replay flood <<'END'
import os, signal, subprocess, sys, time
def living(session):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            fields = open(f"/proc/{pid}/stat", errors="replace").read().rpartition(")")[2].split()
        except OSError:
            continue
        found += [pid] * (fields[0] != "Z" and int(fields[3]) == session)
    return found
sent = signal.Signals[sys.argv[1]]
signal.signal(signal.SIGINT, signal.default_int_handler)
replay = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, start_new_session=True)
replay.stdout.read(1)
assert len(living(replay.pid)) > 4
replay.stdout.close() if sent == signal.SIGPIPE else replay.send_signal(sent)
assert replay.wait() == -sent
while living(replay.pid):
    time.sleep(0.01)
END
}
for signal in SIGINT SIGPIPE SIGKILL; do
    expect_clean_end $signal
done
