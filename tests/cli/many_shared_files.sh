#!/bin/bash
# needs: gdb
# A program can have more files mapped than reprise can have descriptors.
source "$TESTS/lib.sh"

for number in {1..200}; do
    echo "$number" >"file-$number"
done
limited=(prlimit --nofile=64:64)
expect_status 0 "${limited[@]}" "$REPRISE" record -o trace "$PROGRAMS/many_files" file-*
expect_no_match warning "$STDERR"
cp "$STDOUT" recorded
expect_status 0 "${limited[@]}" "$REPRISE" replay trace
expect_same recorded "$STDOUT"
expect_status 0 "${limited[@]}" "$REPRISE" debug trace -- -batch -ex 'break pwrite64' -ex 'ignore 1 150' \
    -ex continue -ex reverse-continue -ex delete -ex continue
expect_match "^$(tail -n 1 recorded)\$" "$STDOUT"
