#!/bin/sh
# Compress and restore random text with two xz threads and then two zstd threads.
# counters: soft pmu
# needs: xz-utils zstd
# slow: lanes snapshots
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
head -c 450000 /dev/urandom | base64 > small
xz -T2 -1 --block-size=100KiB -k small
[ "$(xz --robot -l small.xz | tail -n 1 | cut -f 3)" -gt 2 ]
[ "$(xz -T2 -dc small.xz | cksum)" = "$(cksum < small)" ]
head -c 4500000 /dev/urandom | base64 > large
zstd -q -T2 -3 -B1MiB large -o large.zst
zstd -q -t large.zst
[ "$(zstd -q -dc large.zst | cksum)" = "$(cksum < large)" ]
cksum small.xz large.zst
date +%s.%N
