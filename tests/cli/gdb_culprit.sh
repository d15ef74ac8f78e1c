#!/bin/bash
# needs: gdb make gcc libasan8
# `record` and `debug --crash` name the failure that decided the run, not one that was expected.
source "$TESTS/gdb_lib.sh"

cat >subject.c <<'END'
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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
# The test's own abort, and not that of its death test.
expect_culprit guilty 'main .*subject.c:11' 134 sh -c './guilty abort; exit $?'
expect_culprit sanitized 'main .*subject.c:13' 1 sh -c './expects nothing; ./sanitized overflow; exit $?'
expect_culprit crasher die_of_null 2 --until-fail make stops

# A busy machine may cut the run off before it hangs.
for ((seconds = 1; ; seconds *= 2)); do
    expect_status 124 "$REPRISE" record --timeout $seconds sh -c './guilty hang | cat; true'
    [[ ! -s $STDOUT ]] || break
done
check_culprit guilty 'main .*subject.c:15'
for ((seconds = 1; ; seconds *= 2)); do
    expect_status 124 "$REPRISE" record timeout --foreground $seconds ./guilty hang
    [[ ! -s $STDOUT ]] || break
done
check_culprit guilty 'main .*subject.c:15'

expect_status 1 "$REPRISE" record sh -c './refuses; exit $?'
expect_no_match 'to debug it' "$STDERR"
