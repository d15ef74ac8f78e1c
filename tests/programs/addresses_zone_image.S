// Its segments lie where the translation of such a program would go.
// flags: -Wl,-Ttext-segment=0x554000000000
// counters: soft none pmu step>soft soft>step
#include <sys/syscall.h>

    .globl _start
_start:
    call count
    cmpl $3, calls(%rip)
    jb _start
    setne %dil
    mov $SYS_exit, %eax
    syscall

count:
    incl calls(%rip)
    ret

    .data
calls:
    .long 0

    .section .note.GNU-stack, "", @progbits
