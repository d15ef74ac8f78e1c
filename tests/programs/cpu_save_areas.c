// Prints what xsave, fxsave and fnstenv store. The CPU varies their in-use bits and x87 pointers.
// flags: -static
// counters: soft step>soft soft>step
// slow: soft>step
#include <stdint.h>
#include <unistd.h>

#include "check.h"

enum { X87_SSE_AND_AVX = 7, HEADER_WORD = 64, FIRST_XMM_WORD = 20 };
static _Alignas(64) uint64_t area[128];

static void print_area(void) {
    printf("%lx %lx %lx %lx\n", area[0], area[1], area[2], area[HEADER_WORD]);
}

int main(void) {
    static volatile double operand = 2;
    uint64_t marker = getpid();
    for (int uses_x87 = 0; uses_x87 < 2; uses_x87++) {
        if (uses_x87)
            asm volatile("fldl %0; fsqrt; fstpl %0" : "+m"(operand));
        usleep(100); /* A context switch may put unused state back in its first form. */
        asm volatile("movq %1, %%xmm0; xsave64 %0"
                     : "+m"(area)
                     : "r"(marker), "a"(X87_SSE_AND_AVX), "d"(0)
                     : "xmm0");
        CHECK(area[FIRST_XMM_WORD] == marker);
        print_area();
        asm volatile("xrstor64 %0; fxsave64 %0" : "+m"(area) : "a"(X87_SSE_AND_AVX), "d"(0));
        print_area();
        asm volatile("fnstenv %0; fldenv %0" : "+m"(area));
        print_area();
    }
    CHECK(operand > 1.41 && operand < 1.42);
}
