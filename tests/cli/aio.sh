#!/bin/bash
# Kernel AIO gives no warning, shows in `output`, and replays after chaos.
source "$TESTS/lib.sh"

"$PROGRAMS/sys_aio" >/dev/null || (($? != 77)) || skip "this kernel has no AIO"
expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/sys_aio"
expect_no_match warning "$STDERR"
cp "$STDOUT" recorded
expect_status 0 "$REPRISE" output --fd 1 --raw
expect_same recorded "$STDOUT"

expect_status 0 "$REPRISE" record --counter soft --chaos "$PROGRAMS/sys_aio_threads"
expect_replay
