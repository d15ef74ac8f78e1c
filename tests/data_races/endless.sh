#!/bin/bash
# A hunt whose search for races runs out of time, after 20 s, shows those that it has found.
# It runs $REPRISE in the current folder.
set -euo pipefail
cat >endless.c <<'SOURCE'
#include <pthread.h>
volatile long counts[512];
static void *count(void *unused) {
    for (unsigned i = 0;; i++)
        counts[i % 512]++;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, count, 0);
    count(0);
}
SOURCE
gcc -g -O1 -pthread endless.c -o endless
timeout 120 "$REPRISE" record --counter soft --until-fail=1 --timeout 5 ./endless 2>hunt.log || true
grep 'the run has a data race on counts' hunt.log
grep 'the search for data races was cut short' hunt.log
