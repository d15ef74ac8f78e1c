// Uses rip-relative operands with trailing immediates, implicit registers and AVX encodings.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

_Alignas(64) unsigned long input[8], output[8];
unsigned long (*target)(void);

static unsigned long first_input(void) {
    return input[0];
}

unsigned long call_through_memory(void), jump_through_memory(void);
asm(".text\n"
    "call_through_memory: push input+8(%rip); call *target(%rip); pop output(%rip); ret\n"
    "jump_through_memory: jmp *target(%rip)");

int main(void) {
    unsigned long product, a, d;
    unsigned char equal;
    CHECK(getentropy(input, sizeof input) == 0);

    asm volatile("movq $-2, output(%%rip); movb $0x11, output(%%rip)\n"
                 "movw $0x2233, output+2(%%rip); lock xorl $0x44556677, output+4(%%rip)\n"
                 "imul $100003, input(%%rip), %0; cmpw $0x2233, output+2(%%rip); sete %1"
                 : "=r"(product), "=q"(equal)
                 :
                 : "memory", "cc");
    CHECK(output[0] == 0xbbaa99882233ff11 && product == input[0] * 100003 && equal);

    target = first_input;
    CHECK(call_through_memory() == input[0] && output[0] == input[1]);
    CHECK(jump_through_memory() == input[0]);

    a = output[0], d = output[1];
    asm volatile("lock cmpxchg16b output(%%rip)"
                 : "+a"(a), "+d"(d)
                 : "b"(input[2]), "c"(input[3])
                 : "memory", "cc");
    CHECK(output[0] == input[2] && output[1] == input[3]);

    asm volatile("pshufd $0x4e, input(%%rip), %%xmm9; movdqa %%xmm9, output(%%rip)"
                 :
                 :
                 : "xmm9", "memory");
    CHECK(output[0] == input[1] && output[1] == input[0]);

    if (__builtin_cpu_supports("avx2")) {
        asm volatile("vpermq $0x1b, input(%%rip), %%ymm9\n"
                     "vpaddq input+32(%%rip), %%ymm9, %%ymm1; vmovdqa %%ymm1, output(%%rip)\n"
                     "vextracti128 $1, %%ymm9, output+32(%%rip); vzeroupper"
                     :
                     :
                     : "xmm1", "xmm9", "memory");
        for (int i = 0; i < 4; i++)
            CHECK(output[i] == input[3 - i] + input[4 + i]);
        CHECK(output[4] == input[1] && output[5] == input[0]);
    }
    if (__builtin_cpu_supports("avx512f")) {
        asm volatile("vprolq $8, input(%%rip), %%zmm1; vmovdqa64 %%zmm1, output(%%rip); vzeroupper"
                     :
                     :
                     : "xmm1", "memory");
        for (int i = 0; i < 8; i++)
            CHECK(output[i] == (input[i] << 8 | input[i] >> 56));
    }
    printf("data at %p: %016lx %016lx %016lx\n", (void *)output, product, output[0], output[3]);
    return 0;
}
