#!/bin/bash
# What cannot be recorded gets one warning that says what will happen, and nothing else gets any.
source "$TESTS/lib.sh"

# Usage: record WARNINGS ARG...
record() {
    rm -rf trace
    expect_status 0 "$REPRISE" record --counter soft -o trace "${@:2}"
    expect_equal "$1" "$(grep -c '^reprise: warning' "$STDERR" || true)"
    cp "$STDERR" warnings
    expect_status 0 "$REPRISE" replay trace
}
user=$PROGRAMS/linux_user

record 1 "$user" ptrace
expect_match 'ptrace fails with EPERM where the other process is outside' warnings

record 5 "$user" refused
expect_match 'seccomp filter of over 4091 instructions fails with ENOMEM' warnings
expect_match 'userfaultfd fails with ENOSYS' warnings
expect_match 'READ_IMPLIES_EXEC fails with EINVAL' warnings
expect_match 'perf_event_open fails with ENOENT for breakpoints' warnings
expect_match 'io_uring_setup fails with ENOSYS' warnings

truncate -s 4096 shared
mkfifo ready
record 0 "$user" map shared
"$user" hold shared >ready &
holder=$!
trap 'kill $holder' EXIT
read -r _ <ready
record 0 sh -c "'$user' map shared && '$user' map shared"

kill $holder
expect_status 143 wait $holder
"$user" hold-segment >ready &
holder=$!
read -r segment <ready
record 0 "$user" attach "$segment"
