#!/bin/bash
# needs: g++
# gdb's `block` and `writes` under the C++ library, and with threads and bit fields.
source "$TESTS/gdb_lib.sh"

cat >owners.cc <<'END'
#include <cstdlib>
#include <pthread.h>
#include <vector>
struct Flags { char before; unsigned low : 3; int high : 7; char after; } flags, *pointer = &flags;
void *passed;
int *element;
void *release(void *block) { free(block); return nullptr; }
void fill(std::vector<int> &numbers) { numbers.resize(50); }
void pause_here() {}
int main() {
    pthread_t thread;
    pthread_create(&thread, nullptr, release, passed = malloc(77));
    pthread_join(thread, nullptr);
    std::vector<int> numbers;
    fill(numbers);
    element = &numbers[9];
    flags.before = 1;
    flags.low = 5;
    flags.high = -9;
    flags.after = 1;
    pause_here();
}
END
g++ -g -pthread owners.cc -o owners
expect_status 0 "$REPRISE" record ./owners

expect_debug <<'END'
> break pause_here
> continue
> block passed
freed it with free
in release at
! again
> block element
allocated it with operator new
^  #[0-9]+ .* in fill at owners.cc:8$
> writes -last 1 -to here *element
^  #[0-9]+ .* in fill at owners.cc:8$
> writes -last 1 flags.low
wrote 5 after
> writes -last 1 pointer->high
wrote -9 after
in main at owners.cc:19$
END
