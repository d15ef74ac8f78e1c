/* The code at LOW_STUBS in every tracee. layout.h names its parts. */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "tracee/layout.h"

    .section .rodata
    .globl inject_stubs, inject_stubs_end
inject_stubs:
.Lstubs:
    syscall
    int3

    .org STUB_NOP_OFFSET
    nop
    int3

    .org STUB_LEAVE_OFFSET
.Lleave:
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

/* Waits to be traced again, and ends the process if that takes 10 s or the process in rbx has gone.
 * r12 points to room for a timespec. It has no conditional branch, which a PMU would count, and no
 * call that would replace what the kernel remembers for restart_syscall. */
    .org STUB_UNTRACED_OFFSET
    mov $1000, %r13d
4:  movq $0, (%r12)
    movq $10000000, 8(%r12)
    xor %edi, %edi
    xor %esi, %esi
    xor %edx, %edx
    xor %r10d, %r10d
    mov %r12, %r8
    xor %r9d, %r9d
    mov $__NR_pselect6, %eax
    syscall
    mov %ebx, %edi
    mov $__NR_kill, %eax
    syscall
    lea 4b(%rip), %rcx
    lea 5f(%rip), %rdx
    cmp $-ESRCH, %eax
    cmove %rdx, %rcx
    dec %r13d
    cmovz %rdx, %rcx
    jmp *%rcx
5:  mov $125, %edi
    mov $__NR_exit_group, %eax
    syscall
    .org STUB_HALT_OFFSET
    jmp .Lleave

#define SAVED (.Lstubs + USUAL_BEACON_SAVED - USUAL_STUBS)
    .org BEACON_SAVE_OFFSET
    mov %rdi, SAVED(%rip)
    mov %rsi, SAVED + 8(%rip)
    .org BEACON_SEND_OFFSET
1:  mov $__NR_gettid, %eax
    syscall
    mov %eax, %edi
    mov $19, %esi /* SIGSTOP */
    mov $__NR_tkill, %eax
    syscall
    .org BEACON_SENT_OFFSET
    mov SAVED(%rip), %rdi
    mov SAVED + 8(%rip), %rsi
    .org BEACON_CALL_OFFSET
    mov $LEAVE_CALL, %eax
    syscall
    .org BEACON_LEFT_OFFSET
    jmp 1b /* The signal was cancelled, or another stop came in between. */
inject_stubs_end:

    .section .note.GNU-stack, "", @progbits
