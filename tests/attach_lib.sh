# shellcheck shell=bash
# For tests that attach to a running process.
source "$TESTS/lib.sh"

yama_scope() {
    cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null || echo 0
}

require_attaching() {
    (($(yama_scope) < (EUID == 0 ? 3 : 1))) || skip "kernel.yama.ptrace_scope forbids attaching"
}

# Usage: await COMMAND...
await() {
    local end=$((SECONDS + 100))
    until "$@"; do
        ((SECONDS < end)) || fail "waited in vain for: $*"
        sleep 0.02
    done
}

# Usage: attach PID TRACE [OPTION...]
# Leaves the recorder's id in $recorder, and its messages in TRACE.said.
attach() {
    : >"$2.said"
    "$REPRISE" record -p "$1" -o "$2" "${@:3}" 2>>"$2.said" &
    recorder=$!
    await test -s "$2.said"
    expect_match "^reprise: recording process $1; " "$2.said"
}

# Usage: let_go PID TRACE [SIGNAL]
let_go() {
    kill "-${3:-TERM}" "$recorder"
    wait "$recorder" || fail "record exited $?: $(cat "$2.said")"
    expect_no_match warning "$2.said"
    expect_free "$1"
}

is_free() {
    ! grep -sq '^TracerPid:.[1-9]' "/proc/$1"/task/*/status
}

# What recording changes in a process, and letting go must change back.
settings_of() {
    grep -E '^(Seccomp|NoNewPrivs|SigIgn|SigCgt|Cpus_allowed_list)' "/proc/$1/status"
    grep -E 'memfd:reprise|\[v[a-z_]+\]$|7d000000-|^79000000-7d' "/proc/$1/maps"
    cat "/proc/$1/limits"
}

expect_free() {
    kill -0 "$1" || fail "process $1 has not survived"
    is_free "$1" || fail "process $1 is still traced"
}

# Usage: expect_whole TRACE
expect_whole() {
    expect_info .complete "$1"
    expect_status 0 "$REPRISE" replay "$1"
}

has_lines() {
    [[ -e $2 ]] && (($(wc -l <"$2") >= $1))
}

# Usage: await_beats FILE
# Waits until a whole round of the work that adds lines to the file has been done.
await_beats() {
    await has_lines 1 "$1"
    await has_lines $(($(wc -l <"$1") + 2)) "$1"
}

# Ends $program, if there is one.
stop() {
    [[ -z ${program-} ]] || { kill -KILL "$program" && wait "$program"; } 2>/dev/null || true
    program=
    rm -f beats
}
