#!/bin/bash
# needs: python3
# An editor's walk from a crash back to its cause.
source "$TESTS/clients_lib.sh"

require_version 15 gdb --version
record_corruption
# So that it prints before its crash.
expect_status 139 "$REPRISE" record stdbuf -oL ./corruption
# The command is the one that the page gives VS Code.
# shellcheck disable=SC2016
mapfile -t words < <(sed -n '/^```json$/,/^```$/{/^```/!p}' "$TESTS/../docs/debuggers.md" |
    jq -r '.contributes.debuggers[0].args[]')
expect_status 0 timeout 100 python3 "$TESTS/clients/editor.py" "$REPRISE" "${words[@]}" -- -nx
