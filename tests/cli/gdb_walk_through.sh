#!/bin/bash
# needs: gdb
# The session in docs/debugging.md runs as printed, with the program deleted.
source "$TESTS/gdb_lib.sh"

page=$TESTS/../docs/debugging.md
cp "$TESTS/fixtures/corruption.c" .
gcc -g -pthread corruption.c -o corruption
expect_status 139 "$REPRISE" record ./corruption
expect_match '^reprise: to debug it: reprise debug --crash .*corruption-0$' "$STDERR"
rm corruption

# Addresses, and the numbers of threads and events, differ from run to run.
sed -n '/^    \$ reprise debug$/,/^## /s/^    //p' "$page" | tail -n +2 |
    sed -E '/^\.\.\.$/d; /^\(gdb\) /{s//> /; b}; s/[][().*$^+?{}|\\]/\\&/g
        s/place [0-9].*/place [0-9a-fx+:.]+@[0-9]+/
        s/0x[0-9a-f]+/0x[0-9a-f]+/g; s/(Thread|event) [0-9]+/\1 [0-9]+/g' >transcript
expect_match '^#0 .* in set_name' transcript
expect_debug <transcript

# shellcheck disable=SC2016
sed -n '/^```json$/,/^```$/{/^```/!p}' "$page" >launch.json
port=$(grep -oP 'reprise debug -s \K[0-9]+' "$page")
expect_json ".configurations[0].miDebuggerServerAddress == \"127.0.0.1:$port\"" launch.json
