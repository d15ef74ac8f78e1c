/* entry.S gives the addresses. The image has no data of its own, and runs at any address. */
ENTRY(runtime_call)
SECTIONS {
    . = runtime_address;
    .text : { *(.entries) *(.text*) *(.rodata*) }
    .addresses : { *(.got) *(.data*) }
    ASSERT(SIZEOF(.addresses) == 0, "the runtime holds an absolute address")
    ASSERT(. <= runtime_limit, "the runtime overlaps its shared tables")
    /DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
