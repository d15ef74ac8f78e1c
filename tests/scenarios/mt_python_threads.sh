#!/bin/sh
# Run Python threads that compete for a queue, a lock and the interpreter, then report their interleaving.
# counters: soft pmu
# needs: python3
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
cat > job.py <<'EOF'
import os, queue, sys, threading, time, zlib
sys.setswitchinterval(0.001)
jobs, lock, gate = queue.Queue(8), threading.Lock(), threading.Barrier(4)
order, results = [], {}
def work(me):
    gate.wait()
    while (n := jobs.get()) is not None:
        blob = os.urandom(20000)
        assert zlib.decompress(zlib.compress(blob)) == blob
        total = sum(i * n for i in range(10000))
        with lock:
            order.append(str(me))
            results[n] = total
threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
for t in threads: t.start()
for n in [*range(80), None, None, None, None]: jobs.put(n)
for t in threads: t.join()
assert results == {n: n * 49995000 for n in range(80)}
done, spins = [], 0
threading.Timer(0.02, done.append, [True]).start()
while not done: spins += 1
print("order", "".join(order))
print("spins", spins, "tids", [t.native_id for t in threads], "at", time.time_ns())
EOF
/usr/bin/python3 -I job.py
