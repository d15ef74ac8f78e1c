# shellcheck shell=bash
# What the tests of other debuggers share. `scripts/suites debuggers` installs those, and runs these
# tests with each on $PATH.
source "$TESTS/gdb_lib.sh"

# Usage: require_version LEAST COMMAND...
# Skips unless the first number that the command prints is at least that.
require_version() {
    local version
    version=$("${@:2}" 2>/dev/null | grep -oP -m1 '[0-9]+(?=\.[0-9])' | head -1) || true
    ((${version:-0} >= $1)) || skip "there is no $2 $1 or later; 'scripts/suites debuggers' installs it"
}

# Usage: record_corruption [FLAG...]
record_corruption() {
    cp "$TESTS/fixtures/corruption.c" .
    gcc -g -pthread "$@" corruption.c -o corruption
    expect_status 139 "$REPRISE" record ./corruption
}

record_goroutines() {
    command -v go >/dev/null || skip "there is no go; 'scripts/suites debuggers' installs it"
    GOCACHE=$SCRATCH/go-cache GOPATH=$SCRATCH/go GOPROXY=off CGO_ENABLED=0 \
        go build -o goroutines "$TESTS/fixtures/goroutines.go"
    expect_status 0 "$REPRISE" record --counter soft ./goroutines
}
