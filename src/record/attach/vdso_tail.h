/* vdso_tail.h: the code that goes in the unused end of a vdso. Also included by assembly. */
#pragma once

#define VDSO_TAIL_BYTES 256
#define VDSO_TAIL_STRIDE 8   /* Of the system calls at its start, in the order of vdso.c's names. */
#define VDSO_TAIL_FINISH 128 /* Finishes a call, for sleepers.h. */

#ifndef __ASSEMBLER__
#include <stdint.h>

extern const uint8_t vdso_tail[VDSO_TAIL_BYTES];
#endif
