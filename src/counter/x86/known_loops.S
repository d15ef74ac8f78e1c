/* Each function runs its body %rdi times, at the price of one more Jcc a pass.
 * known_code.c has their counts. */
#include <asm/unistd.h>

.macro begin name
    .text
    .globl \name
    .type \name, @function
\name:
.endm

.macro finish name
    dec %rdi
    .globl \name\()_branch
\name\()_branch:
    jnz \name
    ret
    .size \name, . - \name
.endm

begin known_taken
finish known_taken

begin known_untaken
    xor %eax, %eax
    jnz 1f
    {disp32} jnz 1f
    nop
1:
finish known_untaken

/* Follows a bit of a hash of the pass, so that wrong guesses are rolled back. */
begin known_mispredicted
    imul $0x2545f491, %edi, %eax
    imul %eax, %eax
    test $0x40000000, %eax
    jz 1f
    nop
1:
finish known_mispredicted

begin known_locked
    lock incq -8(%rsp)
finish known_locked

begin known_loop
    mov $3, %ecx
1:  loop 1b
    mov $1, %ecx
    loope 2f
2:  mov $1, %ecx
    loopne 3f
3:
finish known_loop

begin known_jrcxz
    xor %ecx, %ecx
    jrcxz 1f
    nop
1:  inc %ecx
    jrcxz 2f
    nop
2:
finish known_jrcxz

begin known_rep
    mov %rdi, %rdx
    lea -64(%rsp), %rdi
    mov $8, %ecx
    rep stosb
    lea -64(%rsp), %rsi
    mov %rsi, %rdi
    mov $8, %ecx
    repe cmpsb
    mov %rdx, %rdi
finish known_rep

begin known_calls
    call 1f
    lea 2f(%rip), %rax
    jmp *%rax
1:  ret
2:  jmp 3f
3:
finish known_calls

begin known_syscalls
    mov $__NR_getppid, %eax
    syscall
finish known_syscalls

.section .note.GNU-stack, "", @progbits
