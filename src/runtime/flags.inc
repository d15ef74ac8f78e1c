/* Keeps the arithmetic flags in ax, for code that has no stack. */
.macro flags_to_ax
    lahf
    seto %al
.endm

.macro flags_from_ax
    add $127, %al
    sahf
.endm
