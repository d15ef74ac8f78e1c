// Jumps into the middle of instructions and branches with loop, loope, loopne, jrcxz and jecxz.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

unsigned overlapped(int enter_inside);
void maybe_locked_increment(unsigned *word, int skip_prefix);
unsigned long sum_to(unsigned long n), low_half_is_zero(unsigned long value);
unsigned long left_at_match(const char *bytes, char wanted, long unused, long size);
unsigned long left_at_mismatch(const char *bytes, char wanted, long unused, long size);
asm(".text\n"
    "overlapped: xor %eax, %eax; test %edi, %edi; jnz 1f + 1\n"
    "1:  mov $0x90c3c0ff, %eax\n" // The operand bytes read: inc %eax; ret
    "    ret\n"
    "maybe_locked_increment: test %esi, %esi; jnz 1f + 1\n"
    "1:  lock incl (%rdi); ret\n"
    "sum_to: xor %eax, %eax; mov %rdi, %rcx; jrcxz 2f\n"
    "1:  add %rcx, %rax; loop 1b\n"
    "2:  ret\n"
    "low_half_is_zero: mov $1, %eax; mov %rdi, %rcx; jecxz 1f\n"
    "    dec %eax\n"
    "1:  ret\n"
    "left_at_match: cmp %sil, (%rdi); lea 1(%rdi), %rdi; loopne left_at_match\n"
    "    mov %rcx, %rax; ret\n"
    "left_at_mismatch: cmp %sil, (%rdi); lea 1(%rdi), %rdi; loope left_at_mismatch\n"
    "    mov %rcx, %rax; ret");

int main(void) {
    unsigned seed, word = 0;
    unsigned long digest = 0;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    for (int round = 0; round < 500; round++) {
        unsigned long n = round % 5 ? rand_r(&seed) % 300 : 0;
        CHECK(overlapped(n % 2) == (n % 2 ? 1 : 0x90c3c0ff));
        maybe_locked_increment(&word, n % 3);
        CHECK(sum_to(n) == n * (n + 1) / 2);
        CHECK(low_half_is_zero(1ul << 40 | n) == (n == 0));

        char bytes[64] = {0};
        bytes[n % 64] = 'x';
        CHECK(left_at_match(bytes, 'x', 0, 64) == 63 - n % 64);
        CHECK(left_at_mismatch(bytes, 0, 0, 64) == 63 - n % 64);
        CHECK(left_at_match(bytes, 'y', 0, 64) == 0);
        digest = digest * 31 + sum_to(n) + overlapped(n % 2);
    }
    CHECK(word == 500);
    printf("digest %016lx\n", digest);
    return 0;
}
