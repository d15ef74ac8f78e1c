#!/bin/bash
# needs: linux-perf
source "$TESTS/stat_lib.sh"

expect_status 0 "$REPRISE" doctor --counter soft --json
cp "$STDOUT" report
expect_json '[.checks[].name] == ["ptrace", "perf_event_paranoid", "seccomp", "hypervisor",
    "cpuid_faulting", "pmu", "hybrid", "known_count", "speclockmap", "smi", "nmi_watchdog",
    "free_counters"]' report
expect_json 'all(.checks[]; .detail != "" and (.fix != "") == (.status == "warning" or
    .status == "failed"))' report

expect_status 0 "$REPRISE" doctor --counter soft
expect_match '^reprise can record here with --counter soft' "$STDOUT"

expect_json '.counter == "soft" and (.pmu_sound | type == "boolean")' report
expect_match '^--counter pmu is (not )?sound here.* computes at' "$STDOUT"

expect_error "unknown counter 'fast'" "$REPRISE" doctor --counter fast

if [[ $(jq '.cpus == []' report) == true ]]; then
    expect_json '.pmu_sound == false' report
    expect_status 1 "$REPRISE" doctor --counter pmu
    expect_match '^reprise cannot record here with --counter pmu' "$STDOUT"
fi

require_perf_events

# Under a tracer, which stat is.
expect_status 1 "$REPRISE" stat -e task-clock "$REPRISE" doctor --json
expect_json '.checks[0] | .status == "failed" and (.detail | test("already traced"))' "$STDOUT"

mkfifo go
perf stat -e task-clock -o /dev/null sh -c ': >started; read -r _ <go' $'\e[31m\xff' &
perf=$!
trap 'echo >go' EXIT
wait_until test -e started
expect_status 0 "$REPRISE" doctor --counter soft --json
expect_json "any(.holders[]; .pid == $perf and (.command | test(\"perf stat -e task-clock\")))" \
    "$STDOUT"
expect_status 0 "$REPRISE" doctor --counter soft
expect_match "pid $perf, 1 event: .*\\\\x1b\[31m\\\\xff" "$STDOUT"
