#!/bin/sh
# gdb debugs a threaded program: a breakpoint, a watchpoint, steps and called functions.
# counters: soft pmu
# needs: gdb gcc libc6-dev
# slow: lanes snapshots
set -e
if [ "${1-}" = prepare ]; then
    cat >program.c <<'SOURCE'
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
int total;
double scale(double value) { return value * 1.5; }
void add(int amount) {
    int sum = total + amount;
    total = sum;
}
void *work(void *unused) {
    for (int i = 1; i <= 3; i++)
        add(i);
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    dprintf(1, "total %d in %d\n", total, getpid());
}
SOURCE
    exec gcc -g -pthread -o program program.c
fi
gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set debug-file-directory .' \
    -ex 'break add' -ex run -ex 'info threads' -ex step -ex 'print sum' -ex 'print scale(3)' \
    -ex delete -ex 'watch total' -ex continue -ex continue -ex delete \
    -ex 'set scheduler-locking on' -ex 'thread 1' -ex 'print scale(5)' \
    -ex 'set scheduler-locking off' -ex 'set var total = 100' -ex continue ./program >log 2>&1
cat log
for line in 'Thread 2 .* hit Breakpoint 1, add (amount=1)' '^.1 = 1$' '^.2 = 4.5$' \
    'hit Hardware watchpoint 2: total' '^New value = 3$' '^.3 = 7.5$' '^total 103 in' 'exited normally'; do
    grep -q "$line" log
done
