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
 * last result in rbp and rbx at the call that failed. */
    .org STUB_BATCH_OFFSET
1:  mov 8(%rbx), %rdi
    mov 16(%rbx), %rsi
    mov 24(%rbx), %rdx
    mov 32(%rbx), %r10
    mov 40(%rbx), %r8
    mov 48(%rbx), %r9
    mov (%rbx), %rax
    syscall
    mov %rax, %rbp
    test %rax, %rax
    js 2f
    add $56, %rbx
    cmp %r14, %rbx
    jne 1b
2:  jmp *%r13
inject_stubs_end:

    .section .note.GNU-stack, "", @progbits
