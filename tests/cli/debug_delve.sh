#!/bin/bash
# Delve lists goroutines, and rewinds.
source "$TESTS/clients_lib.sh"

require_version 1 dlv version
(($(</proc/sys/kernel/perf_event_paranoid) <= 1)) ||
    skip "Delve opens no recording while kernel.perf_event_paranoid is above 1"
record_goroutines
export XDG_CONFIG_HOME=$SCRATCH/config
expect_status 0 timeout 100 "$REPRISE" debug -d dlv -- --allow-non-terminal-interactive <<'END'
break main.work
continue
goroutines
break main.main
rewind
quit
END
expect_match 'Goroutine 1 ' "$STDOUT"
expect_match '^> .*main\.main\(\)' "$STDOUT"
