#include "tracee/registers.h"

#include <stddef.h>

const char *const register_names[GENERAL_REGISTERS] = {
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

const enum general_register argument_registers[CALL_ARGUMENTS] = {RDI, RSI, RDX, R10, R8, R9};

#define WORD(name) (offsetof(struct user_regs_struct, name) / sizeof(unsigned long long))
static const uint8_t kernel_words[GENERAL_REGISTERS] = {
    WORD(rax), WORD(rcx), WORD(rdx), WORD(rbx), WORD(rsp), WORD(rbp), WORD(rsi), WORD(rdi),
    WORD(r8),  WORD(r9),  WORD(r10), WORD(r11), WORD(r12), WORD(r13), WORD(r14), WORD(r15),
};

void registers_from_kernel(struct tracefmt_registers *registers,
                           const struct user_regs_struct *kernel) {
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        registers->general[i] = ((const unsigned long long *)kernel)[kernel_words[i]];
    registers->pc = kernel->rip;
    registers->flags = kernel->eflags & ~(uint64_t)FLAG_TRAP;
    registers->fs_base = kernel->fs_base;
    registers->gs_base = kernel->gs_base;
}

void registers_to_kernel(const struct tracefmt_registers *registers,
                         struct user_regs_struct *kernel) {
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        ((unsigned long long *)kernel)[kernel_words[i]] = registers->general[i];
    kernel->rip = registers->pc;
    kernel->eflags = registers->flags;
    kernel->fs_base = registers->fs_base;
    kernel->gs_base = registers->gs_base;
}
