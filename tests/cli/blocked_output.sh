#!/bin/bash
# needs: python3
# A write that sleeps on the recording's output holds up nobody else, and the trace has all output
# in the order in which it came out.
source "$TESTS/lib.sh"

# The reader starts only once another process has got through.
"$REPRISE" record -o one sh -c 'head -c 300000 /dev/urandom & sleep 0.2; : >through; wait' |
    { until [[ -e through ]]; do sleep 0.05; done; cat; } >"$STDOUT"
expect_replay one

# Large and small writers compete for one pipe, as standard output and as standard error.
cat >writers.sh <<'END'
dd if=/dev/urandom bs=200k count=8 status=none &
dd if=/dev/zero bs=150k count=8 status=none >&2 &
for i in $(seq 300); do echo "line $i"; done
wait
END
slowly() { while [[ $(head -c 100000 | tee -a "$1" | wc -c) != 0 ]]; do sleep 0.01; done; }
"$REPRISE" record -o several sh writers.sh 2>&1 | slowly recorded
"$REPRISE" replay several >replayed 2>&1
size=$((8 * 350 * 1024 + $(seq -f 'line %g' 300 | wc -c)))
cmp -n "$size" recorded replayed

# A signal reaches a writer that waits behind another, and a killed writer's bytes are kept.
cat >killed.sh <<'END'
python3 -c 'import os; open("began", "w"); os.write(1, os.urandom(1000000))' &
until [ -e began ]; do sleep 0.05; done
sleep 0.3
timeout 0.2 echo late
kill -9 $!
wait
: >over
END
"$REPRISE" record -o killed sh killed.sh | { until [[ -e over ]]; do sleep 0.05; done; cat; } >"$STDOUT"
[[ -s $STDOUT ]] || fail "nothing came out"
expect_replay killed

# Our messages wait for room, and the program does not wait for them.
cat >warned.py <<'END'
import ctypes, fcntl, os
os.write(2, b"\n" * fcntl.fcntl(2, fcntl.F_GETPIPE_SZ))
ctypes.CDLL(None).syscall(999)
open("warned", "w")
os.abort()
END
ulimit -c 0
{ "$REPRISE" record -o warned.trace python3 warned.py 2>&1 || :; } |
    { until [[ -e warned ]]; do sleep 0.05; done; sleep 0.5; cat; } >"$STDERR"
expect_match '^reprise: warning: system call 999' "$STDERR"
expect_match '^reprise: .*SIGABRT' "$STDERR"

# A write that natively returns does so behind a sleeping one, and in the right order.
cat >second.py <<'END'
import fcntl, os, socket, struct, sys, threading, time
def behind(size):
    def write(): assert os.write(1, b"b" * size) == size
    sleeper = threading.Thread(target=write)
    sleeper.start()
    while not open(f"/proc/self/task/{sleeper.native_id}/stat").read().split()[2] == "S": pass
    time.sleep(0.2)
if sys.argv[1] == "empty":
    behind(3000000)
    assert os.write(1, b"") == 0
elif sys.argv[1] == "timeout":
    behind(3000000)
    output = socket.socket(fileno=os.dup(1))
    output.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 100000))
    try: output.send(b"x"); sys.exit(1)
    except BlockingIOError: pass
else:  # The odd bytes of the sleeper's go into the last page of the pipe too.
    os.write(1, b"a" * (fcntl.fcntl(1, fcntl.F_GETPIPE_SZ) - 500))
    behind(int(sys.argv[1]))
    assert os.write(1, b"x") == 1
os.write(2, b"through")
END
cat >reader.py <<'END'
import os, socket, subprocess, sys
ours, theirs = [end.detach() for end in socket.socketpair()] if sys.argv[-1] == "timeout" else os.pipe()
recorder = subprocess.Popen(sys.argv[1:], stdout=theirs, stderr=subprocess.PIPE)
os.close(theirs)
assert recorder.stderr.read(7) == b"through"
sys.stdout.buffer.write(open(ours, "rb").read())
assert recorder.stderr.read() == b"" and recorder.wait() == 0
END
for kind in empty timeout 4096 8292; do
    expect_status 0 python3 reader.py "$REPRISE" record -o $kind python3 second.py $kind
    expect_replay $kind
done
