#!/bin/bash
# needs: clang
# `reprise calls` lists each call once, whatever a compiler has made of it.
source "$TESTS/gdb_lib.sh"

cat >optimised.c <<'END'
#include <stdlib.h>
#define APART __attribute__((noinline))
struct triple { float a, b, c; };
volatile int sink, calls, hundred = 100;
static inline int own_unrolled(int x) { return x * sink + 2; }
static inline int own_threaded(int x) { calls++; return x > 50; }
static inline int own_at_head(int x) { return x * x + 1; }
static inline void own_library(int x) { srand(x); }
static inline unsigned own_branchy(unsigned sum, unsigned x) {
    if (__builtin_expect(x % 3 == 0, 0)) return sum * 31 + rand();
    return sink = sum ^ x;
}
#define DEFINE(name) static inline void name(int x) { sink = x; if (x & 2) rand(); calls++; }
DEFINE(own_by_macro)
APART struct triple own_spilled(struct triple from) { from.c++; return from; }
APART static int own_cloned(int unused, int times, const int *factor) { return times * sink + *factor; }
int main(int argc, char **argv) {
    int count = hundred;
    unsigned sum = 0;
    for (int i = 0; i < 3; i++) sink = own_unrolled(i + 10);
    for (int i = 0; i < count; i++) {
        if (i & 1) sink = 1; else rand();
        if (own_threaded(i)) sink = 3;
        if (i & 1) sink = 5;
    }
    for (int i = 0; i < count; i++) sink = own_at_head(i);
    for (int i = 0; i < count; i++) own_library(i);
    for (int i = 0; i < count; i++) sum = own_branchy(sum, i);
    for (int i = 0; i < count; i++) own_by_macro(i);
    sink = own_spilled((struct triple){1, 2, 3}).c + own_cloned(5, 7, &argc) + own_cloned(5, 7, &count) + sum;
}
END

# Usage: list_calls COMPILER [FLAG...]
list_calls() {
    "$@" -g -O2 optimised.c -o optimised
    expect_status 0 "$REPRISE" record ./optimised
    expect_status 0 "$REPRISE" calls --json 'own_*'
    jq 'group_by(.function) | map({(.[0].function): map(.arguments + {place})}) | add' "$STDOUT" >list
}

list_calls gcc
expect_json '[.own_threaded, .own_at_head, .own_by_macro] | all(map(.x) == [range(100)])' list
expect_json '.own_spilled[0].from == {a: 1, b: 2, c: 3}' list
expect_json '.own_cloned | length == 2' list
expect_json '.own_unrolled | map(.x) == [10, 11, 12]' list
expect_debug -g "$(jq -r '.own_unrolled[2].place' list)" <<'END'
> backtrace 1
^#0  own_unrolled \(x=12\)
END

list_calls clang -fno-unroll-loops
expect_json '[.own_at_head, .own_library, .own_branchy] | all(map(.x) == [range(100)])' list
