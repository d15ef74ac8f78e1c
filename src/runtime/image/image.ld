/* entry.S gives the addresses. The image has no data of its own. */
ENTRY(runtime_call)
SECTIONS {
    . = runtime_address;
    .text : { *(.entries) *(.text*) *(.rodata*) }
    ASSERT(. <= runtime_limit, "the runtime overlaps its shared tables")
    /DISCARD/ : { *(.eh_frame*) *(.note*) *(.comment) }
}
