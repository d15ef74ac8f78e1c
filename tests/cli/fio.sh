#!/bin/bash
# needs: fio
# libaio with many requests in flight, reaped from the ring and by calls, verified and replayed.
source "$TESTS/lib.sh"

direct=1
dd if=/dev/zero of=probe count=1 bs=4k oflag=direct 2>/dev/null || direct=0
job=(fio --name=job --ioengine=libaio --iodepth=16 --size=256k --rw=randwrite --verify=crc32c
    "--direct=$direct" --minimal)
"${job[@]}" >/dev/null || skip "fio cannot use AIO here"

expect_status 0 "$REPRISE" record --counter soft "${job[@]}" --thread
expect_replay
expect_status 0 "$REPRISE" record --counter soft "${job[@]}" --userspace_reap \
    --iodepth_batch_complete_min=0
expect_replay
