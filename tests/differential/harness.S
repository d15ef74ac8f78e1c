/* Runs the `body` that fixtures/random_code.c printed: ROUNDS rounds of PASSES passes. After each
 * round all registers and data go to standard output. Each round also sets a timer, for up to
 * DELAY_MICROSECONDS; what its handler saw goes to standard error at the end.
 *
 * r12 gathers results. r13 is for addresses. r15 points at the data, as do fs and gs. r14 is 0,
 * except in a round's last pass, where it is the distance to a page that faults.
 * The handlers have no conditional branch, so the ticks do not depend on the signals. */
#include <asm/prctl.h>
#include <asm/unistd.h>

#define GUARD 4096
#define DATA_BYTES 512
#define SA_SIGINFO_AND_RESTORER 0x04000004
#define MAP_FIXED_PRIVATE_ANONYMOUS 0x32
#define SIGINFO_ADDRESS 16
#define CONTEXT_REGISTERS 40
#define CONTEXT_R13 (CONTEXT_REGISTERS + 5 * 8)
#define CONTEXT_PC (CONTEXT_REGISTERS + 16 * 8)
#define CONTEXT_FLAGS (CONTEXT_REGISTERS + 17 * 8)
#define PROGRAM_FLAGS 0xdd5

    .intel_syntax noprefix

/* Like every macro that the body uses, it leaves the flags alone. */
.macro FOLD register
    lea r12, [r12 + 2 * r12]
    lea r12, [r12 + \register]
.endm

/* Says where to go on after a fault. */
.macro RESUME label
    lea r13, [rip + \label]
.endm

.macro STRINGS from, to, count, instruction:vararg
    lea rsi, [r15 + (\from)]
    lea rdi, [r15 + (\to)]
    mov ecx, \count
    \instruction
    mov r13, r15
    not r13
    lea rsi, [rsi + r13]
    lea rdi, [rdi + r13]
.endm

.macro INVOKE number
    mov eax, \number
    syscall
.endm

.macro HANDLE signal, handler
    lea rax, [rip + restorer]
    push 0
    push rax
    push SA_SIGINFO_AND_RESTORER
    lea rax, [rip + \handler]
    push rax
    mov edi, \signal
    mov rsi, rsp
    xor edx, edx
    mov r10d, 8
    INVOKE __NR_rt_sigaction
.endm

.macro PROTECT start, length, protection
    lea rdi, [rip + \start]
    mov esi, offset \length
    mov edx, \protection
    INVOKE __NR_mprotect
.endm

.macro WRITE descriptor, start, length
    mov edi, \descriptor
    lea rsi, [rip + \start]
    mov edx, \length
    INVOKE __NR_write
.endm

#define RANDOM_REGISTERS rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11

    .text
    .balign 4096
    .globl _start
_start:
#ifdef MOVED /* It takes an address of reprise's, so that all its code is translated in a block. */
    mov edi, 0x7d000000
    mov esi, GUARD
    xor edx, edx
    mov r10d, MAP_FIXED_PRIVATE_ANONYMOUS
    INVOKE __NR_mmap
#endif
    lea r15, [rip + data]
    .irp which, ARCH_SET_FS, ARCH_SET_GS
    mov edi, \which
    mov rsi, r15
    INVOKE __NR_arch_prctl
    .endr
    .irp signal, 4, 5, 8, 11 /* SIGILL, SIGTRAP, SIGFPE, SIGSEGV */
    HANDLE \signal, on_fault
    .endr
    HANDLE 14, on_timer
    PROTECT data + GUARD, GUARD, 0
#if defined CODE_writable || defined CODE_once_writable
    PROTECT _start, code_size, 7
#endif
#ifdef CODE_once_writable
    PROTECT _start, code_size, 5
#endif
    xor r12d, r12d

next_round:
    imul eax, [rip + rounds_left], 0x9e3779b1
    mov ecx, DELAY_MICROSECONDS
    mul ecx
    inc edx
    mov [rip + timer_microseconds], edx
    xor edi, edi
    lea rsi, [rip + timer]
    xor edx, edx
    INVOKE __NR_setitimer
    mov dword ptr [rip + passes_left], PASSES
    .irp register, RANDOM_REGISTERS
    imul \register, r12, 0x2545f491
    lea r12, [\register + 77]
    .endr

next_pass:
    xor r14d, r14d
    mov r13d, GUARD
    cmp dword ptr [rip + passes_left], 1
    cmove r14d, r13d
    call body
    pushfq
    pop r13
    .irp register, r13, RANDOM_REGISTERS
    FOLD \register
    .endr
    ror r12, 7
    dec dword ptr [rip + passes_left]
    jnz next_pass

    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movdqu [rip + vectors + 16 * \number], xmm\number
    .endr
    mov [rip + gathered], r12
    WRITE 1, data, results_end-data
    dec dword ptr [rip + rounds_left]
    jnz next_round

    WRITE 2, timer_digest, 8
    mov edi, [rip + strays]
    INVOKE __NR_exit

on_fault:
    mov rax, [rsi + SIGINFO_ADDRESS]
    test rax, rax
    cmovz rax, r15
    sub rax, r15
    imul rax, rax, 31
    add rax, [rdx + CONTEXT_PC]
    sub rax, r15
    mov ecx, [rdx + CONTEXT_FLAGS]
    and ecx, PROGRAM_FLAGS
    imul rax, rax, 31
    add rax, rcx
    imul rcx, [rip + fault_digest], 31
    add rax, rdi
    add rax, rcx
    mov [rip + fault_digest], rax
    mov rax, [rdx + CONTEXT_R13]
    mov [rdx + CONTEXT_PC], rax
    ret

/* A pc outside the program makes the exit status 1. */
on_timer:
    mov rax, [rdx + CONTEXT_PC]
    lea rcx, [rip + _start]
    sub rax, rcx
    add [rip + timer_digest], rax
    lea rsi, [rip + data]
    sub rsi, rcx
    cmp rax, rsi
    seta al
    or [rip + strays], al
    ret

restorer:
    INVOKE __NR_rt_sigreturn

#include "body.inc"

    code_size = . - _start

    .data
    .balign 4096
data:
    value = 1
    .rept DATA_BYTES / 4
    value = (value * 69069 + 1) & 0xffffffff
    .long value
    .endr
vectors:            .skip 16 * 16
gathered:           .quad 0
fault_digest:       .quad 0
results_end:
timer_digest:       .quad 0
clock:              .quad 0, 0
pointer:            .quad 0
timer:              .quad 0, 0, 0
timer_microseconds: .quad 0
rounds_left:        .long ROUNDS
passes_left:        .long 0
strays:             .long 0
    .balign 64
save_area:          .skip 1024
    .balign GUARD
    .skip GUARD

    .section .note.GNU-stack, "", @progbits
