/* Code that runs in the tracee. It never touches the stack, and leaves the flags as they were. */
#include "runtime/runtime.h"

#define SPILLED_RAX RUNTIME_SPILL(0)
#define SPILLED_RCX RUNTIME_SPILL(1)
#define SPILLED_RDX RUNTIME_SPILL(2)
#define SPILLED_R11 RUNTIME_SPILL(11)

.macro routine name
    .globl \name, \name\()_end
\name:
.endm

.macro flags_to_ax
    lahf
    seto %al
.endm

.macro flags_from_ax
    add $127, %al
    sahf
.endm

    .section .rodata

/* Finds the landing pad for the pc in r11, or leaves the cache. rcx and r11 are spilled. */
routine runtime_lookup
    mov %rax, SPILLED_RAX
    mov %rdx, SPILLED_RDX
    flags_to_ax
    mov %eax, RUNTIME_SAVED_FLAGS
    mov $RUNTIME_UNITS - RUNTIME_UNIT_BYTES, %ecx
.Lnext_unit:
    add $RUNTIME_UNIT_BYTES, %ecx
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
    mov %rcx, RUNTIME_TARGETS(,%rax,8)
    mov RUNTIME_SAVED_FLAGS, %eax
    flags_from_ax
    mov SPILLED_RAX, %rax
    mov SPILLED_RDX, %rdx
    jmp *%rcx
.Lmissing:
    mov %r11, RUNTIME_MISSED_PC
    mov RUNTIME_SAVED_FLAGS, %eax
    flags_from_ax
    mov SPILLED_RDX, %rdx
    syscall
runtime_lookup_end:

/* Stops for the supervisor. A trap would reset the program's handler if it had SIGTRAP blocked. */
routine runtime_leave
    mov %rax, SPILLED_RAX
    mov %rcx, SPILLED_RCX
    mov %r11, SPILLED_R11
    syscall
runtime_leave_end:

/* Before xsave: limits edx:eax to the state that the program knows of. rax, rcx, rdx are spilled. */
routine runtime_mask_save
    mov %eax, %ecx
    flags_to_ax
    and RUNTIME_XCR0, %ecx
    and RUNTIME_XCR0 + 4, %edx
    flags_from_ax
    mov %ecx, %eax
runtime_mask_save_end:

/* After xsave to r11: marks all that was asked for as in use, and zeroes the x87 pointers. */
routine runtime_normalise_save
    mov %eax, %ecx
    flags_to_ax
    or %ecx, 512(%r11)
    or %edx, 516(%r11)
    test $1, %cl
    jz 1f
    movw $0, 6(%r11)
    movq $0, 8(%r11)
    movq $0, 16(%r11)
1:  flags_from_ax
runtime_normalise_save_end:

    .section .note.GNU-stack, "", @progbits
