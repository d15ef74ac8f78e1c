# shellcheck shell=bash
# What the tests of stat and doctor share.
source "$TESTS/lib.sh"

# Usage: event_at PROGRAM SYMBOL
event_at() {
    nm "$1" | awk -v symbol="$2" '$3 == symbol { print "mem:0x" $1 ":x" }'
}

require_perf_events() {
    local reason
    "$REPRISE" doctor --json >"$SCRATCH/doctor.json" || true
    reason=$(jq -r '.checks[] | select(.name == "perf_event_paranoid" and .status != "ok").detail' \
        "$SCRATCH/doctor.json")
    [[ -z $reason ]] || skip "perf_event_paranoid: $reason"
}

# Under Yama, only root may attach to a process that is not its descendant.
require_attach() {
    require_perf_events
    [[ $(jq -r '.checks[] | select(.name == "ptrace").status' "$SCRATCH/doctor.json") == ok ]] ||
        skip "kernel.yama.ptrace_scope forbids attaching"
}

# Usage: wait_until COMMAND...
wait_until() {
    until "$@"; do sleep 0.01; done
}

# Usage: status_is PID FIELD REGEX
status_is() {
    grep -Eq "^$2:\s+($3)" "/proc/$1/status"
}
