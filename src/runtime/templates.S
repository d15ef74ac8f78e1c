/* Code for the supervisor to copy into a tracee. */
#include "runtime/flags.inc"
#include "runtime/runtime.h"

.macro routine name
    .globl \name, \name\()_end
\name:
.endm

    .section .rodata

    .balign 8
routine runtime_image
    .incbin RUNTIME_IMAGE_FILE
runtime_image_end:

/* Before xsavec of the components in eax to r11, which skips those that are not in use: stores the
 * initial state of each, up to PKRU. The flags are the program's at every store. */
routine runtime_fill_compacted
    mov %eax, %edx
    flags_to_ax
    xor %ecx, %ecx
.macro count_words state, bytes
    bt $\state, %edx
    jnc 1f
    add $\bytes / 8, %ecx
1:
.endm
    count_words 2, 256
    count_words 3, 64
    count_words 4, 64
    count_words 5, 64
    count_words 6, 512
    count_words 7, 1024
    count_words 9, 8
    and $3, %edx
    flags_from_ax
    mov %edx, %eax
    mov $0, %edx
    xsave (%r11)
    jrcxz 3f
2:  mov %rdx, 576 - 8(%r11,%rcx,8)
    loop 2b
3:
runtime_fill_compacted_end:

/* After a save of the components in eax to r11: marks those that are also in edx as in use, and
 * zeroes the x87 pointers. */
routine runtime_normalise_save
    mov %eax, %ecx
    flags_to_ax
    and %ecx, %edx
    or %edx, 512(%r11)
    test $1, %cl
    jz 1f
    movw $0, 6(%r11)
    movq $0, 8(%r11)
    movq $0, 16(%r11)
1:  flags_from_ax
runtime_normalise_save_end:

/* After a save of the components in cl to r11: does what save_area_settle does. */
routine runtime_settle_save
    flags_to_ax
    test $6, %cl
    jz 1f
    movl $0xffff, 28(%r11)
1:  test $1, %cl
    jz 4f
    mov $8 * 16, %edx
2:  movw $0, 26(%r11,%rdx)
    movl $0, 28(%r11,%rdx)
    sub $16, %edx
    jnz 2b
    mov $48, %edx
3:  movq $0, 408(%r11,%rdx)
    sub $8, %edx
    jnz 3b
4:  flags_from_ax
runtime_settle_save_end:

    .section .note.GNU-stack, "", @progbits
