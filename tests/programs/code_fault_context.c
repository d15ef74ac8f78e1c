// Checks the exact pc and registers seen by SIGSEGV, SIGFPE, SIGILL and SIGTRAP handlers.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

static volatile int signal_number, signal_code;
static void *volatile signal_address;
static greg_t seen[NGREG];

// Each routine sets rax, r11 and the carry flag, traps, and must not reach the increment.
#define TRAPPING(name, instruction)                                                                \
    long name(long value);                                                                         \
    extern const char name##_pc[];                                                                 \
    asm(".text\n" #name ": mov %rsp, %r10; mov %rdi, %rax; xor %ecx, %ecx; xor %edx, %edx\n"       \
        "lea 5(%rdi), %r11; stc\n" #name "_pc: " instruction "; inc %r11; ud2")
TRAPPING(bad_load, "mov 24(%rcx), %rax");
TRAPPING(bad_call, "call *32(%rcx)");
TRAPPING(bad_divide, "div %rcx");
TRAPPING(bad_opcode, "ud2");
TRAPPING(breakpoint, "int3");
extern const char resume[];
asm(".text\nresume: ret");

static void on_trap(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    signal_number = number;
    signal_code = info->si_code;
    signal_address = info->si_addr;
    memcpy(seen, registers, sizeof seen);
    registers[REG_RIP] = (greg_t)resume;
    registers[REG_RAX] = ~registers[REG_RAX];
}

static void expect(long (*routine)(long), int number, int code, const void *pc, const void *at) {
    int value;
    CHECK(getentropy(&value, sizeof value) == 0);
    CHECK(routine(value) == ~(long)value);
    CHECK(signal_number == number && signal_code == code && signal_address == at);
    CHECK(seen[REG_RIP] == (greg_t)pc && seen[REG_RSP] == seen[REG_R10]);
    CHECK(seen[REG_RAX] == value && seen[REG_R11] == value + 5L && seen[REG_RCX] == 0);
    CHECK((seen[REG_EFL] & 0x141) == 0x41); // Carry and zero are set, the trap flag is not.
    printf("signal %d at %p, rsp %llx, rax %llx\n", number, pc, seen[REG_RSP], seen[REG_RAX]);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGFPE, &action, NULL) == 0);
    CHECK(sigaction(SIGILL, &action, NULL) == 0 && sigaction(SIGTRAP, &action, NULL) == 0);
    for (int round = 0; round < 3; round++) {
        expect(bad_load, SIGSEGV, SEGV_MAPERR, bad_load_pc, (void *)24);
        expect(bad_call, SIGSEGV, SEGV_MAPERR, bad_call_pc, (void *)32);
        expect(bad_divide, SIGFPE, FPE_INTDIV, bad_divide_pc, bad_divide_pc);
        expect(bad_opcode, SIGILL, ILL_ILLOPN, bad_opcode_pc, bad_opcode_pc);
        expect(breakpoint, SIGTRAP, SI_KERNEL, breakpoint_pc + 1, NULL);
    }
    return 0;
}
