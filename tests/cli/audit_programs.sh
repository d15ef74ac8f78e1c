#!/bin/bash
# No call of these programs writes to memory that the trace misses. AUDITED is a pattern for others.
source "$TESTS/lib.sh"

for source in "$TESTS"/programs/${AUDITED:-basic_*}.c; do
    name=$(basename "$source" .c) status=0
    mkdir "$name"
    (cd "$name" && REPRISE_AUDIT=all "$PROGRAMS/reprise-failpoints" record --counter soft \
        --no-syscall-buffer "$PROGRAMS/$name" 2>../errors | cat >/dev/null) || status=$?
    ((status == 0 || status == 77)) || fail "$name ended with status $status: $(cat errors)"
    expect_no_match '^audit:' errors
done
