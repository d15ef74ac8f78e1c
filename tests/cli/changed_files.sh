#!/bin/bash
# needs: python3
# A file that is mapped again after a change costs only that change.
source "$TESTS/lib.sh"

cat >change.py <<'END'
import mmap, os, zlib
fd = os.open("data", os.O_RDWR)
def grow(): os.pwrite(fd, os.urandom(5000), os.fstat(fd).st_size)
def shrink(): os.ftruncate(fd, os.fstat(fd).st_size - 6001)
def poke(): os.pwrite(fd, os.urandom(9), int.from_bytes(os.urandom(2), "big") * 30)
def clear(): os.pwrite(fd, bytes(20000), int.from_bytes(os.urandom(2), "big") * 30)
def in_child(): os.system("date +%N >>data")
for access in mmap.ACCESS_READ, mmap.ACCESS_COPY, mmap.ACCESS_WRITE:
    for change in grow, shrink, poke, clear, in_child, grow:
        change()
        with open("data", "rb" if access == mmap.ACCESS_READ else "r+b") as file:
            with mmap.mmap(file.fileno(), 0, access=access) as view:
                print(zlib.crc32(view))
                if access != mmap.ACCESS_READ:
                    view[77777] ^= 0xff
END
head -c 4M /dev/urandom >data
expect_status 0 "$REPRISE" record -o trace /usr/bin/python3 -S change.py
rm data
expect_replay trace
expect_status 0 "$REPRISE" verify trace
expect_equal 1 "$(find trace -type f -size +4000k -size -4200k | wc -l)"
(($(cat trace/patch-* | wc -c) < 1 << 20)) || fail 'the patches are larger than the changes'

for patch in trace/patch-*; do
    chmod u+w "$patch"
    truncate -s -1 "$patch"
done
expect_status 1 "$REPRISE" verify trace
expect_match 'patch-.* is damaged' "$STDERR"
expect_error 'patch-.* is damaged' "$REPRISE" replay trace
expect_status 0 "$REPRISE" rm trace
