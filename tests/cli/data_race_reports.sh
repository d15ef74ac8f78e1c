#!/bin/bash
# What races says of a race, of what it cannot judge, and of bad input; and a hunt that names one.
# needs: gdb g++
source "$TESTS/lib.sh"
source "$TESTS/gdb_lib.sh"

cp "$TESTS/data_races/cases.c" .
gcc -g -O1 -pthread cases.c -o cases
line_of() {
    grep -nF "$1" cases.c | cut -d: -f1
}
increment=$(line_of '++*(long *)word;')

expect_status 0 "$REPRISE" record -o heap ./cases heap racy
expect_status 1 "$REPRISE" races heap
expect_match '^data race on 0x[0-9a-f]+, byte 24 of a heap block of 64$' "$STDOUT"
expect_match "^    #0 heap at cases.c:$(line_of '// The block.')$" "$STDOUT"
expect_match '^  to debug it: reprise debug -g [0-9+@]+ heap$' "$STDOUT"
expect_match '^reprise: 1 data race found$' "$STDERR"

# Each place is just ahead of its access.
expect_status 1 "$REPRISE" races --json heap
cp "$STDOUT" report.json
expect_json ".races | length == 1 and (.[0].accesses | .[0].thread != .[1].thread and
    all(.kind == \"write\" and .frames[0].function == \"add\" and .frames[0].line == $increment))" \
    report.json
for count in 0 1; do
    expect_debug -g "$(jq -r ".races[0].accesses[$count].place" report.json)" heap <<SCRIPT
> frame
cases.c:$increment
> print *(long *)$(jq -r '.races[0].address' report.json)
= $count$
> stepi
> print *(long *)$(jq -r '.races[0].address' report.json)
= $((count + 1))$
SCRIPT
done

# Each family is searched, and a program's race is reported once.
expect_status 0 "$REPRISE" record -o several sh -c \
    './cases global racy; ./cases early_free racy; ./cases global racy; ./cases heap twin'
expect_status 1 "$REPRISE" races --json several
expect_json '[.races[] | [.variable, .accesses[1].kind]] == [["data", "write"], [null, "free"]]' \
    "$STDOUT"
freer=$(jq '.races[1].accesses[1].process' "$STDOUT")
expect_status 1 "$REPRISE" races --json -p "$freer" several
expect_json '[.races[].accesses[1].kind] == ["free"]' "$STDOUT"

printf '# Known.\ndeadlock:add\n  race:^da*a$\n' >rules
expect_status 1 "$REPRISE" races --suppressions rules several
expect_match '^reprise: 1 data race found, and 1 suppressed$' "$STDERR"
printf 'race_top:early_free\n' >>rules
TSAN_OPTIONS="verbosity=0:suppressions='$PWD/rules'" expect_status 0 "$REPRISE" races several
printf 'race:^dd\nrace:^ad$\nrace_top:main\n' >rules
expect_status 1 "$REPRISE" races --suppressions rules heap
printf 'race:cases.c\nraces:add\n' >rules
expect_error "rules:2: 'races' is no kind of rule; write race:PATTERN" \
    "$REPRISE" races --suppressions rules heap
expect_error "missing" "$REPRISE" races --suppressions missing heap

# Only the source tells a plain store from an atomic one. A packed trace has it.
expect_status 0 "$REPRISE" record -o flag ./cases c11_flag racy
cp -r flag packed
expect_status 0 "$REPRISE" pack packed
touch -d tomorrow cases.c
expect_status 0 "$REPRISE" races flag
expect_match '^reprise: left out: .*cases.c, which is newer than the program$' "$STDERR"
rm cases.c
expect_status 0 "$REPRISE" races flag
expect_match '^reprise: left out: .*cases.c, which cannot be read$' "$STDERR"
expect_status 1 "$REPRISE" races --json packed
expect_json '[.races[].variable] == ["data"] and .left_out == []' "$STDOUT"

# None of these stores is a race, though its column is on no atomic function.
cat >plain.cc <<'SOURCE'
#include <locale>
#include <pthread.h>
int by_openmp, by_copy;
#define PUBLISH(word) __atomic_store_n(&word, 1, __ATOMIC_RELEASE)
void *original(void *) {
    PUBLISH(by_copy);
    return nullptr;
}
void *copy(void *) {
    PUBLISH(by_copy);
    return nullptr;
}
static void *openmp(void *) {
#pragma omp atomic write
    by_openmp = 1;
    return nullptr;
}
static void *narrow(void *) {
    return (void *)(long)std::use_facet<std::ctype<char>>(std::locale()).narrow('a', 0);
}
int main() {
    for (auto run : {copy, openmp, narrow}) {
        pthread_t threads[2];
        for (auto &thread : threads)
            pthread_create(&thread, nullptr, run, nullptr);
        for (auto thread : threads)
            pthread_join(thread, nullptr);
    }
}
SOURCE
g++ -g -O2 -fopenmp plain.cc -o plain
expect_status 0 "$REPRISE" record ./plain
expect_status 0 "$REPRISE" races

strip -o stripped cases
expect_status 0 "$REPRISE" record ./stripped global racy
expect_status 0 "$REPRISE" races
expect_match '^reprise: left out: .*/stripped, which has no debug information$' "$STDERR"

# This trace begins while the receiver waits in read.
expect_status 0 "$REPRISE" record -o whole ./cases late_pipe twin
expect_status 0 "$REPRISE" dump whole
before_write=$(awk '/ write\([0-9]+, ".x00", 1\)/ { print $1 - 1; exit }' "$STDOUT")
expect_status 0 "$REPRISE" extract --from "$before_write" -o part whole
expect_status 0 "$REPRISE" races part
expect_no_match 'left out' "$STDERR"

# AddressSanitizer's shadow of a stack passes from thread to thread with it.
gcc -g -O1 -pthread -fsanitize=address "$TESTS/data_races/cases.c" -o sanitized
ASAN_OPTIONS=detect_leaks=0 expect_status 0 "$REPRISE" record ./sanitized reused_memory twin
expect_status 0 "$REPRISE" races

: >empty
objcopy --add-section .go.buildinfo=empty cases foreign
expect_status 0 "$REPRISE" record ./foreign global racy
expect_status 0 "$REPRISE" races
expect_match '^reprise: left out: process [0-9]+, since .*foreign has a runtime with its own' "$STDERR"

expect_status 0 "$REPRISE" record --counter none true
expect_error "record with '--counter soft'" "$REPRISE" races

expect_status 1 "$REPRISE" record --counter soft --until-fail=1000 --seed 1 "$PROGRAMS/race_lost_update"
expect_match '^reprise: the run has a data race on total' "$STDERR"
expect_match '^reprise: +#0 add_share at lost_update.c:11$' "$STDERR"
expect_no_match 'held back' "$STDERR"
