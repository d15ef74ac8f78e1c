// Looks at what must stay the program's own: the gs base, return addresses and other stacks.
// counters: soft none pmu soft>step step>soft
// flags: -static
#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

static unsigned long seven(void) {
    return 7;
}

static void use_gs(const unsigned long *table) {
    unsigned long value, called;
    asm volatile("mov %%gs:0, %0" : "=r"(value));
    CHECK(getppid() > 0); // The register hash covers the base.
    asm volatile("sub $128, %%rsp; call *%%gs:8; add $128, %%rsp"
                 : "=a"(called)
                 :
                 : "memory", "cc");
    CHECK(value == table[0] && called == 7);
}

// Returns past the five bytes that follow its call, and gives their address.
const char *skip_inline_data(void);
asm(".text\n"
    "skipper: mov (%rsp), %rax; addq $5, (%rsp); ret\n"
    "skip_inline_data: call skipper; .asciz \"data\"; ret");

static ucontext_t outer, inner;
static int turns;

static void take_turns(void) {
    for (;;) {
        turns++;
        swapcontext(&inner, &outer);
    }
}

int main(void) {
    static unsigned long first[2], second[2];
    static char stack[1 << 16];
    CHECK(getentropy(first, 8) == 0 && getentropy(second, 8) == 0);
    first[1] = second[1] = (unsigned long)seven;
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, first) == 0);
    use_gs(first);
    if (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) {
        asm volatile("wrgsbase %0" : : "r"(second));
        use_gs(second);
    }
    CHECK(strcmp(skip_inline_data(), "data") == 0);

    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inner, take_turns, 0);
    for (int i = 1; i <= 20; i++)
        CHECK(swapcontext(&outer, &inner) == 0 && turns == i);

    _Alignas(4096) char on_stack[4096];
    CHECK(mprotect(on_stack, sizeof on_stack,
                   PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN) == 0);
    for (char i = 0; i < 3; i++) {
        memcpy(on_stack, (char[]){0x6a, i, 0x58, (char)0xc3}, 4); // push $i; pop %rax; ret
        int (*volatile run)(void) = (void *)on_stack;
        CHECK(run() == i);
    }
    printf("%lx %lx\n", first[0], second[0]);
}
