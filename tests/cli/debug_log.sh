#!/bin/bash
# REPRISE_LOG turns on the log of the modules that it names, and no other.
source "$TESTS/lib.sh"

expect_status 0 "$REPRISE" record --counter soft echo hello
expect_no_match '^reprise: \[' "$STDERR"

REPRISE_LOG=replay,tracee/inject expect_replay
expect_match '^reprise: \[replay/cursor [1-9][0-9]* [1-9][0-9]*\] applies ' "$STDERR"
expect_match '^reprise: \[tracee/inject ' "$STDERR"
expect_no_match '^reprise: \[(tracee/tracer|engine)' "$STDERR"

REPRISE_LOG=all expect_replay
expect_match '^reprise: \[tracee/tracer ' "$STDERR"
expect_match '^reprise: \[engine/' "$STDERR"

REPRISE_LOG=repla expect_error "REPRISE_LOG names 'repla'" "$REPRISE" replay
