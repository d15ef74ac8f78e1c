#!/bin/bash
# needs: bindfs sqlite3 python3
# The program serves a FUSE mount, and reads, writes, maps and runs the files in it.
source "$TESTS/lib.sh"

if ! [[ -w /dev/fuse ]] || ! unshare --mount true; then
    skip "mounting needs root and /dev/fuse"
fi
mkdir back mount
cp /bin/date "$PROGRAMS/basic_static" "$PROGRAMS/crasher" "$PROGRAMS/plugin" back
seq 50000 >back/numbers
cat >use.py <<'END'
import ctypes, errno, mmap, os, threading
numbers = open("mount/numbers", "r+b")
view = mmap.mmap(numbers.fileno(), 0, mmap.MAP_PRIVATE)
open("mount/numbers").close()
print(view[-6:], ctypes.CDLL("mount/plugin") is not None, flush=True)
try:
    mmap.mmap(numbers.fileno(), 0)
except OSError as error:
    print(errno.errorcode[error.errno], flush=True)
os.truncate("mount/new", 3)
threading.Thread(target=threading.Event().wait, daemon=True).start()
os._exit(0)
END
cat >use.sh <<'END'
set -e
bindfs -f back mount &
until [ -e mount/date ]; do sleep 0.05; done
mount/date +%N >mount/new
cat mount/new
(cd mount && ./basic_static && ls)
sqlite3 mount/db 'create table t(x); insert into t values(random()); select * from t'
python3 use.py
! mount/crasher null
umount mount
wait
END
expect_status 0 unshare --mount "$REPRISE" record sh use.sh
expect_match "^b'50000.n' True" "$STDOUT"
expect_match '^ENODEV' "$STDOUT"
expect_match 'warning: mmap fails with ENODEV' "$STDERR"
expect_equal 3 "$(stat -c %s back/new)"
expect_replay
