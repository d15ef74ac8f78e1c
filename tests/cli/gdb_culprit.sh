#!/bin/bash
# needs: gdb make gcc libasan8
# `record` and `debug --crash` name the failure that decided the run, not one that was expected.
source "$TESTS/gdb_lib.sh"

cat >subject.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *spin(void *unused) {
    for (write(1, "spinning\n", 9);;)
        continue;
}

int main(int argc, char **argv) {
    if (fork() == 0)
        abort();
    wait(NULL);
    if (strcmp(argv[1], "abort") == 0)
        abort();
    if (strcmp(argv[1], "overflow") == 0)
        ((volatile char *)malloc(1))[argc] = 1;
    if (strcmp(argv[1], "hang") == 0 && write(1, "hanging\n", 8))
        pause();
    pthread_t thread;
    if (strcmp(argv[1], "spin") == 0 && pthread_create(&thread, NULL, spin, NULL) == 0)
        pthread_join(thread, NULL);
    return 0;
}
END
gcc -w -g subject.c -o expects
gcc -w -g -fsanitize=address subject.c -o sanitized
cp expects guilty
cp "$PROGRAMS/crasher" .
cp /bin/false refuses

# Usage: expect_culprit NAME FRAME STATUS RECORD-ARG...
expect_culprit() {
    expect_status "$3" "$REPRISE" record "${@:4}"
    check_culprit "$1" "$2"
}

check_culprit() {
    local verdict
    expect_match 'to debug it: reprise debug --crash ' "$STDERR"
    expect_match "^reprise: process [0-9]+ .* at event [0-9]+ \($1\)$" "$STDERR"
    verdict=$(grep '^reprise: process ' "$STDERR")
    expect_debug --crash <<<$'> bt\n'"$2"
    expect_equal "$verdict" "$(grep '^reprise: process ' "$STDOUT")"
}

cat >Makefile <<'END'
stops:
	./expects nothing
	-./crasher abort
	./crasher null
goes_on: first second
first:
	./crasher divide
second:
	./expects nothing
plain:
	-./crasher abort
	./refuses
END
expect_culprit crasher die_of_null 2 make stops
expect_match '^reprise:   process [0-9]+ was killed by SIGABRT at event [0-9]+ \(expects\)$' "$STDOUT"
expect_culprit crasher die_of_divide 2 make -k goes_on
expect_culprit refuses exit 2 make plain

# A runner that goes on and fails at the end, and a pipeline whose start crashes.
expect_culprit crasher die_of_abort 1 \
    sh -c './expects nothing; ./crasher abort; ./refuses; ./expects nothing; exit 1'
expect_culprit crasher die_of_null 1 sh -c './crasher null | grep -q passed'
expect_culprit crasher die_of_null 1 sh -c './crasher null | { cat; sleep 0.1; false; }'
# The test's own abort, and not that of its death test.
expect_culprit guilty 'main .*subject.c:17' 134 sh -c './guilty abort; exit $?'
expect_culprit sanitized 'main .*subject.c:19' 1 sh -c './expects nothing; ./sanitized overflow; exit $?'
expect_culprit crasher die_of_null 2 --until-fail make stops

# Usage: expect_hang FRAME STATUS RECORD-ARG...
# A busy machine may cut the run off before it hangs, so the word LIMIT is a time that grows.
expect_hang() {
    local seconds words=("${@:3}")
    for ((seconds = 1; ; seconds *= 2)); do
        expect_status "$2" "$REPRISE" record "${words[@]/LIMIT/$seconds}"
        [[ ! -s $STDOUT ]] || break
    done
    check_culprit guilty "$1"
}
expect_hang 'main .*subject.c:21' 124 --timeout LIMIT sh -c './guilty hang | cat; true'
expect_hang 'main .*subject.c:21' 124 timeout LIMIT ./guilty hang
expect_hang 'spin .*subject.c' 137 timeout -s KILL LIMIT ./guilty spin

expect_status 1 "$REPRISE" record sh -c 'sleep 99 & kill -9 $!; wait $!; /bin/true; exit 1'
expect_no_match 'to debug it' "$STDERR"
expect_status 1 "$REPRISE" record sh -c './refuses; exit $?'
expect_no_match 'to debug it' "$STDERR"
