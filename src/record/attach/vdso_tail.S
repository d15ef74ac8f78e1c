#include <asm/errno.h>
#include <asm/unistd.h>

#include "record/attach/vdso_tail.h"

    .section .rodata
    .globl vdso_tail
vdso_tail:
    .irp number, __NR_clock_gettime, __NR_clock_getres, __NR_gettimeofday, __NR_time, __NR_getcpu
    mov $\number, %eax
    syscall
    ret
    .endr

/* The vdso's getrandom has a form that asks for the size of its state. */
    cmp $-1, %r8
    je 1f
    mov $__NR_getrandom, %eax
    syscall
    ret
1:  mov $-ENOSYS, %rax
    ret

/* Makes a call, adds what had been done of it, and returns by the `finish_frame` on the stack. */
    .org VDSO_TAIL_FINISH
    syscall
    lea 16(%rsp), %rsp
    pop %rcx
    jrcxz 2f
    add %rcx, %rax
    cmp %rcx, %rax
    cmovl %rcx, %rax
2:
    .irp name, rdi, rsi, rdx, r10, r8, r9, rcx
    pop %\name
    .endr
    lea 128(%rsp), %rsp
    jmp *%rcx
    .org VDSO_TAIL_BYTES

    .section .note.GNU-stack, "", @progbits
