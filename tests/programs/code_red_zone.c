// Keeps data in the 128 bytes below the stack pointer across jumps, system calls and signals.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t ticks;

// Copies `in` to the red zone, branches around `laps` times, then copies the red zone to `out`.
void keep_below_stack(void *out, const void *in, long laps);
asm(".text\n"
    "keep_below_stack:\n"
    "    mov %rdi, %r8; lea -128(%rsp), %rdi; mov $16, %ecx; rep movsq\n"
    "1:  lea 2f(%rip), %rax; lea 3f(%rip), %r9\n"
    "    test $1, %dl; cmovnz %r9, %rax; jmp *%rax\n"
    "2:  jmp *next_hop(%rip)\n"
    "3:  test $2, %dl; jz 4f\n"
    "    jmp 4f\n"
    "4:  dec %rdx; jnz 1b\n"
    "    mov $110, %eax; syscall\n" // getppid
    "    rdtsc\n"
    "    mov %r8, %rdi; lea -128(%rsp), %rsi; mov $16, %ecx; rep movsq\n"
    "    ret\n"
    ".pushsection .data\n"
    ".balign 8\n"
    "next_hop: .quad 4b\n"
    ".popsection");

static void on_alarm(int number) {
    volatile char scribble[512];
    for (size_t i = 0; i < sizeof scribble; i++)
        scribble[i] = number;
    if (++ticks < 8)
        ualarm(1500, 0);
}

int main(void) {
    unsigned long in[16], out[16], calls = 0;
    CHECK(getentropy(in, sizeof in) == 0 && signal(SIGALRM, on_alarm) != SIG_ERR);
    ualarm(1500, 0);
    do {
        in[calls % 16] += calls;
        keep_below_stack(out, in, 20000 + in[0] % 1000);
        CHECK(memcmp(in, out, sizeof in) == 0);
        calls++;
    } while (ticks < 8);
    printf("%lu calls, red zone from %016lx to %016lx\n", calls, out[0], out[15]);
    return 0;
}
