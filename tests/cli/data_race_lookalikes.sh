#!/bin/bash
# races reports no correct code that looks racy, and lets no race hide behind another.
# needs: g++
source "$TESTS/lib.sh"

gcc -g -O2 -ftree-vectorize -pthread "$TESTS/data_races/lookalikes.c" -o lookalikes

# A load that the compiler has widened reads only the bytes that it keeps.
expect_status 0 "$REPRISE" record ./lookalikes neighbours
expect_status 0 "$REPRISE" races
expect_status 0 "$REPRISE" record ./lookalikes parts
expect_status 1 "$REPRISE" races --json
expect_json '[.races[].variable] | sort == ["fields", "letters", "numbers"]' "$STDOUT"

# Usage: write_handover DEFINITIONS PUT; a correct program that passes `data` on with PUT.
write_handover() {
    cat <<SOURCE
$1
#include <pthread.h>
#include <sched.h>
int flag, data;
static void *give(void *unused) {
    data = 1;
    $2;
    return unused; /* This line is long enough for any column of the one before. */
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, give, 0);
    while (!*(volatile int *)&flag)
        sched_yield();
    return data - 1;
}
SOURCE
}

# Usage: expect_no_race COMPILER ARGUMENT...
expect_no_race() {
    "$@" -g -O2 -pthread -o handover
    rm -rf trace
    expect_status 0 "$REPRISE" record -o trace ./handover
    expect_status 0 "$REPRISE" races trace
}

write_handover '#define PUT __atomic_store_n' 'PUT(&flag, 1, 3)' >renamed.c
expect_no_race gcc renamed.c
expect_no_match 'left out' "$STDERR"

# A macro that is not found may be anything, but a member's initialiser is none.
mkdir elsewhere
echo '#define put(word) __atomic_store_n(word, 1, 3)' >elsewhere/port.h
write_handover '#include "port.h"' 'put(&flag)' >hidden.cc
expect_no_race g++ -Ielsewhere hidden.cc
expect_match 'left out: .* the macro put was found' "$STDERR"
write_handover '#include <new>
struct box { int word; box() noexcept : word(1) {} };' 'new (&flag) box' >member.cc
g++ -g -pthread member.cc -o member
expect_status 0 "$REPRISE" record ./member
expect_status 1 "$REPRISE" races

# Packing does not make a file fit the program again.
write_handover '' '__atomic_store_n(&flag, 1, 3)' >edited.c
expect_no_race gcc edited.c
sed -i '1i // A new line.' edited.c
touch -d tomorrow edited.c
expect_status 0 "$REPRISE" pack trace
expect_status 0 "$REPRISE" races trace
expect_match 'left out: .*edited.c, which is newer than the program' "$STDERR"

write_handover '' 'flag = 1 + the_rest_of_a_long_line' >grammar.y
write_handover '#line 2 "grammar.y"' '__atomic_store_n(&flag, 1, 3)' >generated.c
expect_no_race gcc generated.c
expect_match 'left out: .*grammar.y, which is not C, C\+\+ or Rust' "$STDERR"

# A suppressed race hides no other of the same instructions, and takes no other's room.
printf 'race:statistics\nrace:allocate_counter\nrace:words\n' >rules
expect_status 0 "$REPRISE" record -o each ./lookalikes each
expect_status 1 "$REPRISE" races --json --suppressions rules each
expect_json '[.races[].variable] == ["balance", null] and .suppressed == 2' "$STDOUT"
expect_status 0 "$REPRISE" record -o much ./lookalikes much
expect_status 1 "$REPRISE" races --json --suppressions rules much
expect_json '[.races[].variable] == ["balance"] and .left_out == []' "$STDOUT"

# One more replay does for all the words that prove atomic late.
expect_status 0 "$REPRISE" record ./lookalikes late_atomics
REPRISE_LOG=report/races/families expect_status 0 "$REPRISE" races
expect_equal "$(grep -c 'replaying the family' "$STDERR")" 2

# Files as Windows writes them.
as_on_windows() {
    printf '\xef\xbb\xbf'
    sed 's/$/\r/'
}
write_handover '#define PUT(word) \
    __atomic_store_n(word, 1, 3)' 'PUT(&flag)' | as_on_windows >windows.c
expect_no_race gcc windows.c
expect_no_match 'left out' "$STDERR"
printf 'race:^statistics$\n\nrace:count_each$\n' | as_on_windows >rules
expect_status 0 "$REPRISE" races --suppressions rules each

echo 'no rule' >rules
TSAN_OPTIONS=suppressions=rules expect_status 1 "$REPRISE" record --counter soft --until-fail=1 false
expect_match "warning: no search for data races: TSAN_OPTIONS: rules:1: 'no rule'" "$STDERR"

write_handover '' '__atomic_store_n(&flag, 1, 3)' >huge.c
expect_no_race gcc huge.c
truncate -s 1G huge.c
expect_status 0 "$REPRISE" races trace
expect_match 'left out: .*huge.c, which cannot be read' "$STDERR"
