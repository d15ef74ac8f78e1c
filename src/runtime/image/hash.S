/* tracefmt_linear_hash of the registers at an event, as the kernel would show them. Compilers take
 * twice as many instructions, since they load each register before they split it. */
#include "runtime/runtime.h"

#define DIRECTION_FLAG 0x400
#define FACTOR 0x9e3779b97f4a7c15

.macro mix sum, place:vararg
    imul %rsi, \sum
    add \place, \sum
    rol $7, %edx
    add 4 + \place, %edx
.endm

    .text
    .globl runtime_linear_hash
runtime_linear_hash:
    movabs $FACTOR * FACTOR, %rsi
    mov RUNTIME_FS_BASE, %rax
    mov RUNTIME_GS_BASE, %rcx
    mov 4 + RUNTIME_FS_BASE, %edx
    rol $7, %edx
    add 4 + RUNTIME_GS_BASE, %edx
    .irp even, 0, 2, 4, 6, 8, 10, 12, 14
    mix %rax, RUNTIME_SPILL(\even)
    .if \even == 0
    mix %rcx, RUNTIME_ANSWER(1)
    .elseif \even == 10
    mix %rcx, RUNTIME_ANSWER(4)
    .else
    mix %rcx, RUNTIME_SPILL((\even + 1))
    .endif
    .endr
    imul %rsi, %rax
    movabs $FACTOR, %rsi
    imul %rsi, %rcx
    add %rcx, %rax
    add %rdx, %rax
    imul %rsi, %rax
    mov RUNTIME_FLAGS, %ecx
    and $DIRECTION_FLAG, %ecx
    add %rcx, %rax
    ret

    .section .note.GNU-stack, "", @progbits
