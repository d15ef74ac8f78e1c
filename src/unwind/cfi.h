/* cfi.h: finds a frame's caller from call frame information, with libunwind. */
#pragma once

#include "unwind/frame.h"
#include "unwind/module.h"

enum cfi_result {
    CFI_CALLER,    /* The frame is now its caller's. */
    CFI_OUTERMOST, /* The information says that there is no caller. */
    CFI_ABSENT,    /* There is none for this code. */
    CFI_FAILED,    /* It leads to memory that cannot be read, or makes no sense. */
};

enum cfi_result cfi_step(struct modules *modules, struct frame *frame);

/* The code that one entry describes: a function, or a part that the compiler has moved away. */
bool cfi_find_function(struct modules *modules, tracee_address pc, struct range *code);
