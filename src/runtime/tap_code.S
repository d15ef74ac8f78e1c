/* The code of taps.h. It is copied to TAP_CODE, and has a stack of its own below the log. */
#include "runtime/flags.inc"
#include "runtime/taps.h"

/* clang-format off */
#define OWN(offset) (origin + (offset))(%rip)
#define DATA(offset) (origin + USUAL_DATA - USUAL_TAPS + (offset))(%rip)
#define SPILL(number) DATA(64 + 8 * (number))
#define NOTED(number) (TAP_NOTE_GENERAL + 8 * (number))(%rbx)
#define RECORD_NUMBER 32

.macro label name
    .globl \name
\name:
.endm

    .section .rodata
label tap_code
origin:

label tap_reached
    mov $TAP_REACHED, %r11d
    jmp enter
label tap_returned
    mov $TAP_RETURNED, %r11d
    jmp enter
label tap_abandoned
    mov $TAP_ABANDONED, %r11d

/* Leaves the registers on the stack in their order, above the flags. */
enter:
    mov %rcx, OWN(TAP_RESUME)
    mov %rsp, OWN(TAP_PROGRAM_STACK)
    lea OWN(TAP_LOG), %rsp
    .irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp
    push %\name
    .endr
    pushq OWN(TAP_PROGRAM_STACK)
    .irp name, rbx, rdx, rcx, rax
    push %\name
    .endr
    flags_to_ax
    push %rax

    mov OWN(TAP_PROGRAM_STACK), %rdi
    lea OWN(TAP_SLOTS), %r15
    cmp $TAP_RETURNED, %r11d
    je 2f
    ja 1f
    call note_tap
    jmp leave
1:  sub $8, %rdi
2:  call find_slot
    test %eax, %eax
    jz leave
    mov (%r15,%rax), %ecx /* It goes from its chain to the free ones. */
    mov %ecx, (%rsi)
    mov (%r15), %ecx
    mov %ecx, (%r15,%rax)
    mov %eax, (%r15)
    mov 8(%r15,%rax), %ebp
    mov 12(%r15,%rax), %r12
    mov $TAP_MOST_NOTE_BYTES, %eax
    call note

leave:
    pop %rax
    flags_from_ax
    .irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pop %\name
    .endr
    mov OWN(TAP_PROGRAM_STACK), %rsp
    jmp *OWN(TAP_RESUME)

/* For the slot at rdi: eax is its offset or 0, rsi the word that has that, and edx its `high`. */
find_slot:
    lea OWN(TAP_HEADS), %rsi
    mov %edi, %eax
    and $0xfff8, %eax
    add %rax, %rsi
    mov %rsi, %r14 /* The head. */
    mov %rdi, %rdx
    shr $16, %rdx
1:  mov (%rsi), %eax
    test %eax, %eax
    jz 2f
    cmp %edx, 4(%r15,%rax)
    je 2f
    lea (%r15,%rax), %rsi
    jmp 1b
2:  ret

/* It leaves room for a return by the same instruction, so that both notes are in the log. */
note_tap:
    mov OWN(TAP_ARGUMENT), %ebp
    and $0xffffff, %ebp
    lea OWN(TAP_RECIPES), %rax
    mov 8(%rax,%rbp), %r12
    mov $2 * TAP_MOST_NOTE_BYTES, %eax
    pop %r13
    call note
    push %r13
    mov OWN(TAP_ARGUMENT + 4), %eax
    mov %eax, 12(%rbx)
    mov DATA(248), %rax
    sub %r10, %rax
    .irp number, 1, 2, 3, 4, 5, 6, 7
    sub DATA(8 * \number), %rax
    .endr
    movzbl OWN(TAP_ARGUMENT + 3), %ecx
    sub %rcx, %rax
    mov %rax, 16(%rbx)

    mov 16(%rbp), %ebp
    test %ebp, %ebp
    jz 3f
    mov OWN(TAP_PROGRAM_STACK), %rdi
    call find_slot
    test %eax, %eax
    jnz 2f
    mov (%r15), %eax
    test %eax, %eax
    jnz 4f
    mov 4(%r15), %eax
    add $20, %eax
    cmp $TAP_SLOT_BYTES - 20, %eax
    seta 40(%rbx)
    ja 3f
    mov %eax, 4(%r15)
    jmp 1f
4:  mov (%r15,%rax), %ecx
    mov %ecx, (%r15)
1:  mov (%r14), %ecx
    mov %ecx, (%r15,%rax)
    mov %edx, 4(%r15,%rax)
    mov %eax, (%r14)
2:  mov %ebp, 8(%r15,%rax)
    mov NOTED(7), %rcx
    mov %rcx, 12(%r15,%rax)
3:  ret

/* Appends a note of kind r11d and base r12 by the recipe at offset rbp, once the log has rax bytes
 * of room. Then rbx is the note, and rbp the recipe. */
note:
    add OWN(TAP_LOGGED), %rax
    cmp $TAP_RECIPES - TAP_LOG, %rax
    jbe emptied
label tap_full
    hlt
label tap_emptied
emptied:
    lea OWN(TAP_LOG), %rbx
    add OWN(TAP_LOGGED), %rbx
    mov %r11d, 4(%rbx)
    mov %ebp, 8(%rbx)
    lea OWN(TAP_RECIPES), %rax
    add %rax, %rbp
    mov (%rbp), %eax
    mov %eax, (%rbx)
    add %rax, OWN(TAP_LOGGED)
    mov %r12, 32(%rbx)
    xor %eax, %eax
    mov %rax, 40(%rbx)
    mov DATA(224), %rcx
    cmp DATA(240), %rcx
    jae 1f
    lea DATA(0x100000), %rax
    mov RECORD_NUMBER(%rax,%rcx), %rax
1:  mov %rax, 24(%rbx)
    .irp number, 0, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14, 15
    mov (16 + 8 * \number)(%rsp), %rax
    mov %rax, NOTED(\number)
    .endr
    .irp number, 1, 10, 11
    mov SPILL(\number), %rax
    mov %rax, NOTED(\number)
    .endr
    fxsave64 TAP_NOTE_VECTORS(%rbx)

    mov 4(%rbp), %r8d
    lea 24(%rbp), %r9
next_capture:
    dec %r8d
    js 2f
    mov (%r9), %eax
    mov (%rbx,%rax), %rsi
    mov 4(%r9), %edi
    add %rbx, %rdi
    xor %ecx, %ecx
    mov %rcx, 8(%rdi)
    add 16(%r9), %rsi
    lea -0x10000(%rsi), %rax /* A fault costs a stop, so spare those that are plain to see. */
    shr $47, %rax
    jnz loaded
1:
label tap_load
    mov (%rsi,%rcx), %al
    mov %al, 8(%rdi,%rcx)
    inc %ecx
    cmp 8(%r9), %ecx
    jae loaded
    cmp 12(%r9), %al
    jae 1b
label tap_loaded
loaded:
    mov %rcx, (%rdi)
    add $24, %r9
    jmp next_capture
2:  ret
label tap_code_end

    .section .note.GNU-stack, "", @progbits
