# shellcheck shell=bash
# What test scripts share. A script starts in an empty folder, and any failing command ends it.
set -Eeuo pipefail
trap 'fail "status $? from: $BASH_COMMAND"' ERR

# What the last expect_status captured.
STDOUT=$SCRATCH/stdout
STDERR=$SCRATCH/stderr
RECORDED=$SCRATCH/recorded

fail() {
    echo "${BASH_SOURCE[-1]##*/}:${BASH_LINENO[-2]}: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# Usage: require_counter COUNTER
# Only pmu depends on the machine, so a failure of any other counter is never a skip.
require_counter() {
    local reason
    if [[ $1 == pmu ]] &&
        ! reason=$(REPRISE_TRACE_DIR=$SCRATCH/probe "$REPRISE" record --counter pmu true 2>&1); then
        skip "$reason"
    fi
}

# Usage: expect_status STATUS COMMAND...
expect_status() {
    local expected=$1 actual=0
    shift
    "$@" >"$STDOUT" 2>"$STDERR" || actual=$?
    # Whether record says this depends on the machine: with AVX-512, the C library is enough.
    if [[ " $* " == *' record '* ]] && grep -aq '^reprise: replay needs a CPU' "$STDERR"; then
        sed -i '/^reprise: replay needs a CPU/d' "$STDERR"
    fi
    ((actual == expected)) || fail "status $actual, not $expected, from: $*"$'\n'"$(tail -n 40 "$STDERR")"
}

# Usage: expect_match EXTENDED-REGEX FILE
expect_match() {
    grep -Eaq -- "$1" "$2" || fail "no line matches '$1' in:"$'\n'"$(head -n 40 "$2")"
}

# Usage: expect_no_match EXTENDED-REGEX FILE
expect_no_match() {
    local status=0
    grep -Ea -- "$1" "$2" >&2 || status=$?
    ((status == 1)) || fail "expected no match for '$1' in $2"
}

# Usage: expect_equal EXPECTED ACTUAL
expect_equal() {
    [[ $1 == "$2" ]] || fail "expected '$1' but got '$2'"
}

# Usage: expect_same FILE FILE
expect_same() {
    cmp -s "$1" "$2" || fail "$1 and $2 differ:"$'\n'"$(diff "$1" "$2" | head -n 40 || true)"
}

# Usage: expect_json JQ-CONDITION FILE
expect_json() {
    [[ $(jq "$1" "$2") == true ]] || fail "'$1' is not true of:"$'\n'"$(head -n 40 "$2")"
}

# Usage: expect_error EXTENDED-REGEX COMMAND...
# A failure of reprise's own: status 125, and a message that matches.
expect_error() {
    expect_status 125 "${@:2}"
    expect_match "^reprise: .*($1)" "$STDERR"
}

# Usage: expect_replay [REPLAY-ARGUMENT...]
# The replay matches, and prints what the last command did, which is kept in $RECORDED.
expect_replay() {
    cp "$STDOUT" "$RECORDED"
    expect_status 0 "$REPRISE" replay "$@"
    expect_same "$RECORDED" "$STDOUT"
}

# Usage: expect_info JQ-CONDITION [TRACE]
expect_info() {
    "$REPRISE" info --json "${@:2}" >"$SCRATCH/info.json" 2>/dev/null
    expect_json "$1" "$SCRATCH/info.json"
}

# Usage: expect_small COMMAND...
# The peak is the supervisor's own, without its tracees'. It needs python3, and writes `out` and `err`.
expect_small() {
    python3 - "$@" <<'END'
import os, re, subprocess, sys, time
with open("out", "w") as out, open("err", "w") as err:
    child, peak = subprocess.Popen(sys.argv[1:], stdout=out, stderr=err), 0
while child.poll() is None:
    if found := re.search(r"VmHWM:\s+(\d+)", open(f"/proc/{child.pid}/status").read()):
        peak = int(found[1]) >> 10
    time.sleep(0.005)
is_sanitized = b"__asan_init" in open(sys.argv[1], "rb").read()
if child.returncode or (peak >= 48 and not is_sanitized):
    sys.exit(f"{sys.argv[2:]}: status {child.returncode}, {peak} MiB\n" + open("err").read())
END
}

# The commands that the help lists.
command_names() {
    "$REPRISE" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p'
}

# Usage: option_names COMMAND
option_names() {
    "$REPRISE" help "$1" | sed -n '/^Options:/,$s/^  \(-., \|    \)\(--[a-z-]\+\).*/\2/p'
}
