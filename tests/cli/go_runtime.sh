#!/bin/bash
# needs: gdb
# Profiles keep the callers of goroutines whose stacks move, and gdb has Go's runtime support.
source "$TESTS/clients_lib.sh"

record_goroutines
expect_status 0 "$REPRISE" profile --format folded
# The names of the functions that `go` statements make differ between releases.
sed -nE 's/;main\.main\.(func|gowrap)[0-9]+//g; s/;main\.work [0-9]+$//p' "$STDOUT" | sort -u >actual
cat >expected <<'END'
goroutines;main.start;main.underGrowth
goroutines;main.start;main.underRecovery
goroutines;main.start;main.underShrinking
goroutines;main.start;main.underSwitches
goroutines;runtime.main;main.main;main.underGrowth
END
expect_same expected actual

for _ in 'on disk' fetched; do
    expect_debug <<'END'
> break main.work
> continue
> info goroutines
running +main\.
> goroutine 1 bt
in main\.main
> bt 1
^#0 .*main\.work
> continue
Breakpoint 1
END
    rm -f goroutines
done
