/* registers.h: the program's own registers, and their form in the kernel's interfaces. */
#pragma once

#include <stdint.h>
#include <sys/user.h>
#include <tracefmt.h>

enum general_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    GENERAL_REGISTERS
};

enum {
    FLAG_TRAP = 0x100,
    FLAG_RESUME = 0x10000,
};

enum { SYSCALL_LENGTH = 2, CALL_ARGUMENTS = 6 };

extern const char *const register_names[GENERAL_REGISTERS];
extern const enum general_register argument_registers[CALL_ARGUMENTS];

void registers_from_kernel(struct tracefmt_registers *registers,
                           const struct user_regs_struct *kernel);

/* Leaves the segment selectors and orig_rax as they are. */
void registers_to_kernel(const struct tracefmt_registers *registers,
                         struct user_regs_struct *kernel);
