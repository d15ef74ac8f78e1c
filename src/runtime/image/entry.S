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
    .quad runtime_call, .Lsaved, .Lreturned, .Lslept, runtime_sleep, runtime_await_baton

    .org RUNTIME_RETURN_LOOKUP_OFFSET
    mov %rcx, %rsp

/* Finds the landing pad for the pc in r11, or leaves the cache. rcx, r10 and r11 are parked. */
    .org RUNTIME_LOOKUP_OFFSET
.Llookup:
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

/* Where the runtime resumes a thread that has been away, since its translation may be gone. */
    .globl runtime_go_on
runtime_go_on:
    mov RUNTIME_BUDGET(0), %r10
    mov RUNTIME_PC, %r11
    jmp .Llookup

/* Each stores two outputs of a call that the runtime has answered itself, and then its result.
 * The supervisor steps through code that comes before .Lsaved, so it finds all three or none. */
.macro finish_with name, value, other_value
    .globl runtime_finish_with_\name
runtime_finish_with_\name:
    mov \value, (%rdi)
    mov \other_value, (%rdx)
    mov %r8, RUNTIME_RESULT
    ret
.endm
    finish_with words, %rsi, %rcx
    finish_with halves, %esi, %ecx

/* The second half of runtime_jump. It lies ahead of `saved`, so that it is never undone. */
.Ltake_registers:
    .irp number, 0, 1, 10, 11
    mov 8 * \number(%r11), %rax
    mov %rax, RUNTIME_SPILL(\number)
    .endr
    .set number, 0
    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if number != 1 && number != 11
    mov 8 * number(%r11), %\name
    .endif
    .set number, number + 1
    .endr
    mov 8 * 16(%r11), %r11
    jrcxz 1f
    mov %r11, RUNTIME_PC
    movl $0, RUNTIME_INSTRUCTION
    leave_cache EXIT_SERVED
1:  mov RUNTIME_BUDGET(0), %r10
    jmp .Llookup

/* Where the runtime resumes to stop after the last record of a replay. */
    .globl runtime_served
runtime_served:
    mov %rax, SPILLED_RAX
    mov %rcx, SPILLED_RCX
    mov %r11, SPILLED_R11
    leave_cache EXIT_SERVED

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
    pop %rcx
    mov %rcx, RUNTIME_FLAGS
    movq $RUNTIME_NOT_RUN, RUNTIME_RESULT /* First: a kill must not pair the next with an old one. */
    mov RUNTIME_CURSOR, %rax
    mov %rax, RUNTIME_CURSOR_AT_ENTRY
.Lsaved:
    test $DIRECTION_AND_ALIGNMENT_FLAGS, %ecx
    jz 1f
    pushq $0
    popfq
1:  call runtime_serve
.Lserved:
    test %al, %al
    jnz 1f
    leave_cache EXIT_CALL
1:  mov RUNTIME_FLAGS, %rax
    test $DIRECTION_AND_ALIGNMENT_FLAGS, %eax
    jz 1f
    push %rax
    popfq /* Too slow for the other flags. */
1:  bt $OVERFLOW_BIT, %eax
    mov %al, %ah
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

    .globl runtime_jump
runtime_jump:
    mov %rdi, %r11
    movzbl %sil, %ecx
    pushq 8 * 17(%r11)
    popfq
    jmp .Ltake_registers

.macro make_call
    mov 8(%rdi), %rsi
    mov 16(%rdi), %rdx
    mov 24(%rdi), %r10
    mov 32(%rdi), %r8
    mov 40(%rdi), %r9
    mov (%rdi), %rdi
    syscall
.endm

/* Makes the program's call. The supervisor knows from the pc, or from the result, that it has. */
    .globl runtime_make_call
runtime_make_call:
    mov SPILLED_RAX, %rax
    make_call
.Lreturned:
    mov %rax, RUNTIME_RESULT
    ret

/* The same for the syscall_call of a seat. */
    .globl runtime_make_seated_call
runtime_make_seated_call:
    push %rbx
    mov %rdi, %rbx
    mov (%rdi), %rax
    add $8, %rdi
    make_call
.Lslept:
    mov %rax, 56(%rbx)
    pop %rbx
    ret

    .globl runtime_use_seat
runtime_use_seat:
    lea SEAT_BYTES(%rdi), %rsp
    call *%rsi

    .globl runtime_leave_seat
runtime_leave_seat:
    lea RUNTIME_STACK_TOP, %rsp
    call runtime_arrive
    .irp number, 12, 13, 14, 15
    mov RUNTIME_SPILL(\number), %r\number
    .endr
    jmp .Lserved

    .globl runtime_stop
runtime_stop:
    lea STUB_HALT, %rcx
    jmp *%rcx

    .section .note.GNU-stack, "", @progbits
