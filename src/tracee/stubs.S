/* The code at LOW_STUBS in every tracee. layout.h names its parts. */
#include "tracee/layout.h"

    .section .rodata
    .globl inject_stubs, inject_stubs_end
inject_stubs:
    syscall
    int3

    .org STUB_NOP_OFFSET
    nop
    int3

    .org STUB_LEAVE_OFFSET
    mov $LEAVE_CALL, %eax
    syscall
    .org STUB_LEFT_OFFSET
    int3

/* Makes the injected_calls from rbx up to r14, or up to one that fails. Then jumps to r13, with the
 * last result in rbp and rbx at the call that failed. An argument that is STUB_DESCRIPTOR stands for
 * r12. That comes in negative, and becomes the first call's result, or the int at r15 if that is
 * not 0. */
    .org STUB_BATCH_OFFSET
1:  mov 8(%rbx), %rdi
    mov 16(%rbx), %rsi
    mov 24(%rbx), %rdx
    mov 32(%rbx), %r10
    mov 40(%rbx), %r8
    mov 48(%rbx), %r9
    cmp $STUB_DESCRIPTOR, %rdi
    cmove %r12, %rdi
    cmp $STUB_DESCRIPTOR, %r8
    cmove %r12, %r8
    mov (%rbx), %rax
    syscall
    mov %rax, %rbp
    test %rax, %rax
    js 2f
    test %r12, %r12
    jns 3f
    mov %rax, %r12
    test %r15, %r15
    jz 3f
    mov (%r15), %r12d
3:  add $56, %rbx
    cmp %r14, %rbx
    jne 1b
2:  jmp *%r13
inject_stubs_end:

    .section .note.GNU-stack, "", @progbits
