// Runs rdrand, rdseed, rdpid and lsl without asking cpuid, as code built for one machine does.
// flags: -static
// counters: soft step>soft soft>step
// slow: soft>step
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

#include "check.h"

enum { CPU_NUMBER_SELECTOR = 0x7b };
static sigjmp_buf lacking;

static void on_illegal(int number) {
    siglongjmp(lacking, 1);
}

#define SHOW(instruction)                                                                          \
    if (sigsetjmp(lacking, 1) == 0) {                                                              \
        uint64_t value = -1;                                                                       \
        int carry, zero;                                                                           \
        asm volatile("cmp %%rsp, %0; " instruction                                                 \
                     : "+r"(value), "=@ccc"(carry), "=@ccz"(zero)                                  \
                     : "r"(CPU_NUMBER_SELECTOR));                                                  \
        printf("%lx %d %d\n", value, carry, zero);                                                 \
    }

int main(void) {
    CHECK(signal(SIGILL, on_illegal) != SIG_ERR);
    SHOW("rdrand %0")
    SHOW("rdrand %k0")
    SHOW("rdrand %w0")
    SHOW("rdseed %0")
    SHOW("rdpid %0")
    SHOW("lsl %3, %k0")
}
