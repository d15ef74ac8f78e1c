/* The debuggers' halves of reprise's commands, as strings. */
    .section .rodata
    .macro text name, folder, file
    .globl \name
\name:
    .incbin "\folder/\file"
    .byte 0
    .endm

    text gdb_commands_source, SCRIPTS, commands.py
    text gdb_adapter_source, SCRIPTS, adapter.py
    text lldb_commands_source, SCRIPTS, lldb_commands.py

    .section .note.GNU-stack, "", @progbits
