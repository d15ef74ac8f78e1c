#!/bin/bash
# Call stacks across tail calls, longjmp, signals, coroutines, threads, forks and exceptions.
# needs: g++
source "$TESTS/lib.sh"

# Usage: stacks_of LEAF
# The stacks in $STDOUT that end so, from main or a thread's start, each with its instructions.
stacks_of() {
    sed -nE "s/.*;(main|start_thread)(;.*)?;$1( [0-9]+)$/\1\2\3/p" "$STDOUT" | LC_ALL=C sort
}

expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/odd_stacks"
expect_status 0 "$REPRISE" profile --format folded
cp "$STDOUT" folded
# Without libc's debug symbols, the function that starts a thread has no name.
sed -E 's/^.*;in_thread;/;start_thread;in_thread;/' folded >"$STDOUT"
stacks_of marker | cut -d' ' -f1 >actual
cat >expected <<'END'
main
main;forks
main;forks;in_child
main;high_handler
main;high_handler;recovers
main;high_handler;recovers;faults;on_fault
main;interrupted
main;interrupted;spins
main;interrupted;spins;on_alarm
main;long_jumps
main;low_handler
main;low_handler;recovers
main;low_handler;recovers;faults;on_fault
main;switches
main;switches;resumes
main;switches;resumes;coroutine
main;switches;resumes;coroutine;yields
main;tail_calls
main;tail_calls;tail_callee
main;threads
start_thread;in_thread
END
expect_same expected actual
expect_no_match 'main;.*in_thread' folded
expect_match '^odd_stacks;_start;.*;main;threads;pthread_create@plt [0-9]+$' folded

# Deep recursion is cut short in the stacks, and in none of the counts.
expect_equal 257 "$(awk -F';' 'NF > most { most = NF } END { print most }' folded)"
expect_status 0 "$REPRISE" profile
expect_match "^$(awk '{ sum += $NF } END { print sum }' folded) instructions" "$STDOUT"
expect_match '^ *([0-9]+) .*% +\1 .*% +10001 +odd_stacks +recurses$' "$STDOUT"
expect_match '% +22 +odd_stacks +marker$' "$STDOUT"
expect_match '% +2 +odd_stacks +on_fault$' "$STDOUT"
expect_match '% +1 +odd_stacks +tail_callee$' "$STDOUT"
expect_match "^ +[0-9]+ .*% +$(awk '/;main[; ]/ { sum += $NF } END { print sum }' folded) .* main$" \
    "$STDOUT"

cat >throws.cc <<'END'
#define FUNCTION __attribute__((noinline)) void
volatile int sink;
FUNCTION marker() { sink++; }
namespace deep {
struct Guard { __attribute__((noinline)) ~Guard() { marker(); sink++; } };
template <class T> FUNCTION thrower(T) { if (sink >= 0) throw 1; }
FUNCTION cleans() { Guard guard; thrower(sink); }
FUNCTION passes() { cleans(); sink++; }
}
FUNCTION catches() { try { deep::passes(); } catch (int) { marker(); } sink++; }
FUNCTION old_rust() asm("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE");
FUNCTION old_rust() { sink += 2; }
FUNCTION new_rust() asm("_RNvNtCs1234_7mycrate3foo3bar");
FUNCTION new_rust() { sink += 3; }
int main() { for (int i = 0; i < 3; i++) catches(); marker(); old_rust(); new_rust(); }
END
g++ -O2 -o throws throws.cc
expect_status 0 "$REPRISE" record --counter soft ./throws
expect_status 0 "$REPRISE" profile --format folded
stacks_of 'marker\(\)' | sed 's/ [0-9]*$//' >actual
cat >expected <<'END'
main
main;catches()
main;catches();deep::passes();deep::cleans();deep::Guard::~Guard()
END
expect_same expected actual
expect_match ';main;catches\(\);deep::passes\(\);deep::cleans\(\);void deep::thrower<int>\(int\)' "$STDOUT"
expect_match ';main;core::ptr::drop_in_place<u8> [0-9]+$' "$STDOUT"
expect_match ';main;mycrate::foo::bar [0-9]+$' "$STDOUT"
expect_no_match '\.cold' "$STDOUT"

expect_status 0 env PATH=/nowhere "$REPRISE" profile
expect_match '% +3 +throws +_Z7catchesv$' "$STDOUT"
expect_match 'names stay mangled.*install binutils' "$STDERR"
