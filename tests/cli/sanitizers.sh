#!/bin/bash
# Sanitizer builds keep their verdicts and their exit statuses, in the recording and in its replay.
# needs: gcc libasan8 libtsan2 libubsan1
source "$TESTS/lib.sh"

cat >subject.c <<'EOF'
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int shared, ready[2];
static void *volatile pointer;

/* It keeps the only pointer to a block, and is still blocked when the program ends. */
static void *hold(void *unused) {
    void *volatile block = malloc(24);
    write(ready[1], "", 1);
    while (block)
        pause();
    return unused;
}

static void *race(void *unused) {
    shared++;
    return unused;
}

static void *leak(void *unused) {
    for (int i = 0; i < 10; i++)
        pointer = malloc(100);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread, other;
    char byte;
    pipe(ready);
    pthread_create(&thread, NULL, hold, NULL);
    pthread_detach(thread);
    read(ready[0], &byte, 1);
    if (getenv("MOVES") && mmap((void *)0x7d000000, 4096, 0, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) == MAP_FAILED)
        return 1;
    if (strcmp(argv[1], "leak") == 0) {
        pthread_create(&thread, NULL, leak, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "race") == 0) {
        pthread_create(&thread, NULL, race, NULL);
        pthread_create(&other, NULL, race, NULL);
        pthread_join(thread, NULL);
        pthread_join(other, NULL);
    } else if (strcmp(argv[1], "overflow") == 0) {
        shared = INT_MAX - 1 + argc;
        ((char *)(pointer = malloc(1)))[argc] = 1;
    }
    printf("%d\n", getpid());
    return 7;
}
EOF
for sanitizer in address thread undefined; do
    gcc -w -g -pthread -fsanitize=$sanitizer subject.c -o $sanitizer
done
export TSAN_OPTIONS=atexit_sleep_ms=0

# Usage: check SANITIZER ACTION STATUS [REPORT-REGEX]
check() {
    expect_status "$3" "$REPRISE" record --counter soft -o "$1-$2" "./$1" "$2"
    if (($# > 3)); then
        expect_match "^reprise: process [0-9]+ exited with status $3 after a sanitizer's report" "$STDERR"
        expect_match "^reprise: to debug it: reprise debug --crash $1-$2$" "$STDERR"
        sed -i -E '/^reprise: (process|to debug it)/d' "$STDERR"
    fi
    expect_no_match '^reprise: ' "$STDERR"
    if (($# > 3)); then expect_match "$4" "$STDERR"; else expect_equal '' "$(cat "$STDERR")"; fi
    cat "$STDOUT" "$STDERR" >recorded
    expect_status 0 "$REPRISE" replay "$1-$2"
    expect_match "exited with status $3" "$STDERR"
    sed '/^reprise: /d' "$STDOUT" "$STDERR" >replayed
    expect_same recorded replayed
}

check address nothing 7
check address leak 1 'AddressSanitizer: 900 byte\(s\) leaked in 9 allocation'
check address overflow 1 'heap-buffer-overflow .*subject.c:[0-9]+ in main'
rm -r address-leak
MOVES=1 check address leak 1 'AddressSanitizer: 900 byte\(s\) leaked in 9 allocation'
check undefined overflow 7 'signed integer overflow'
# Older versions cannot cope with every kernel's address randomisation.
./thread nothing >/dev/null || (($? == 7)) || skip "ThreadSanitizer does not run here"
check thread nothing 7
rm -r thread-nothing
MOVES=1 check thread nothing 7
check thread race 66 'ThreadSanitizer: data race .*subject.c:[0-9]+ in race'
