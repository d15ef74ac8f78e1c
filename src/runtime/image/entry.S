/* The ways from translated code into the runtime, and back. None touches the program's stack. */
#include "runtime/flags.inc"
#include "runtime/runtime.h"

#define DIRECTION_AND_ALIGNMENT_FLAGS 0x40400
#define OVERFLOW_BIT 11
#define SPILLED_RAX RUNTIME_SPILL(0)
#define SPILLED_RCX RUNTIME_SPILL(1)
#define SPILLED_RDX RUNTIME_SPILL(2)
#define SPILLED_R11 RUNTIME_SPILL(11)

    .globl runtime_address, runtime_limit
    .set runtime_address, USUAL_RUNTIME
    .set runtime_limit, USUAL_RUNTIME + RUNTIME_SHARED_OFFSET

.macro leave_cache reason
    movl $\reason, RUNTIME_EXIT
    lea STUB_LEAVE, %rcx
    jmp *%rcx
.endm

    .section .entries, "ax"
    .globl runtime_origin
runtime_origin:
    .quad runtime_call, .Lsaved, .Lreturned

/* Finds the landing pad for the pc in r11, or leaves the cache. rcx, r10 and r11 are parked. */
    .org RUNTIME_LOOKUP_OFFSET
    mov %rax, SPILLED_RAX
    mov %rdx, SPILLED_RDX
    flags_to_ax
    mov %eax, RUNTIME_FLAGS
    lea RUNTIME_UNITS, %rcx
    sub $RUNTIME_UNIT_BYTES, %rcx
.Lnext_unit:
    add $RUNTIME_UNIT_BYTES, %rcx
    mov 16(%rcx), %rdx
    test %rdx, %rdx
    jz .Lmissing
    cmp (%rcx), %r11
    jb .Lnext_unit
    cmp 8(%rcx), %r11
    jae .Lnext_unit
    imul $UNIT_HASH_FACTOR, %r11d, %eax
    shr $UNIT_HASH_SHIFT, %eax
.Lprobe:
    and UNIT_TABLE_MASK(%rdx), %eax
    mov UNIT_TABLE_OFFSET(%rdx), %ecx
    add %eax, %ecx
    add $16, %eax
    cmpl $0, 12(%rdx,%rcx)
    je .Lmissing
    cmp (%rdx,%rcx), %r11
    jne .Lprobe
    mov 8(%rdx,%rcx), %ecx
    jrcxz .Lmissing
    add %rdx, %rcx
    mov %r11d, %eax
    and $(1 << RUNTIME_TARGET_BITS) - 1, %eax
    lea RUNTIME_TARGETS, %rdx
    mov %rcx, (%rdx,%rax,8)
    mov RUNTIME_FLAGS, %eax
    flags_from_ax
    mov SPILLED_RAX, %rax
    mov SPILLED_RDX, %rdx
    jmp *%rcx
.Lmissing:
    mov %r11, RUNTIME_PC
    mov RUNTIME_FLAGS, %eax
    flags_from_ax
    mov SPILLED_RDX, %rdx
    mov %r10, RUNTIME_BUDGET(0)
    mov RUNTIME_SPILL(10), %r10
    leave_cache EXIT_LOOKUP

/* Stands for a system call or an intercepted instruction at the pc in r11, and returns to rcx.
 * Both are spilled. */
    .globl runtime_call
runtime_call:
    mov %r11, RUNTIME_PC
    mov %rcx, RUNTIME_RESUME
    .set number, 0
    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if number != 1 && number != 11
    mov %\name, RUNTIME_SPILL(number)
    .endif
    .set number, number + 1
    .endr
    lea RUNTIME_STACK_TOP, %rsp
    pushfq
    popq RUNTIME_FLAGS
    movq $RUNTIME_NOT_RUN, RUNTIME_RESULT /* First: a kill must not pair the next with an old one. */
    mov RUNTIME_CURSOR, %rax
    mov %rax, RUNTIME_CURSOR_AT_ENTRY
.Lsaved:
    testl $DIRECTION_AND_ALIGNMENT_FLAGS, RUNTIME_FLAGS
    jz 1f
    pushq $0
    popfq
1:  call runtime_serve
    test %al, %al
    jnz 1f
    leave_cache EXIT_CALL
1:  testl $DIRECTION_AND_ALIGNMENT_FLAGS, RUNTIME_FLAGS
    jz 1f
    pushq RUNTIME_FLAGS
    popfq /* Too slow for the other flags. */
1:  movzbl RUNTIME_FLAGS, %eax
    mov %al, %ah
    btl $OVERFLOW_BIT, RUNTIME_FLAGS
    setc %al
    flags_from_ax
    mov RUNTIME_ANSWER(0), %rax
    mov RUNTIME_ANSWER(1), %rcx
    mov RUNTIME_ANSWER(2), %rdx
    mov RUNTIME_ANSWER(3), %rbx
    mov RUNTIME_ANSWER(4), %r11
    .set number, 4
    .irp name, rsp, rbp, rsi, rdi, r8, r9, r10
    mov RUNTIME_SPILL(number), %\name
    .set number, number + 1
    .endr
    jmp *RUNTIME_RESUME

/* Where the runtime resumes to stop after the last record of a replay. */
    .globl runtime_served
runtime_served:
    mov %rax, SPILLED_RAX
    mov %rcx, SPILLED_RCX
    mov %r11, SPILLED_R11
    leave_cache EXIT_SERVED

/* Makes the program's call. The supervisor knows from the pc, or from the result, that it has. */
    .globl runtime_make_call
runtime_make_call:
    mov SPILLED_RAX, %rax
    mov 8(%rdi), %rsi
    mov 16(%rdi), %rdx
    mov 24(%rdi), %r10
    mov 32(%rdi), %r8
    mov 40(%rdi), %r9
    mov (%rdi), %rdi
    syscall
.Lreturned:
    mov %rax, RUNTIME_RESULT
    ret

    .section .note.GNU-stack, "", @progbits
