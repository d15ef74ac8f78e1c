/* frame.h: the registers of one stack frame, as far as they can be recovered. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The x86-64 ABI's DWARF numbers, which libunwind uses too. */
enum { FRAME_RBP = 6, FRAME_RSP = 7, FRAME_PC = 16, FRAME_REGISTERS };

struct frame {
    uint64_t registers[FRAME_REGISTERS];
    bool is_in_call; /* The pc is a return address, not the instruction that was interrupted. */
};

/* An address inside the frame's current instruction. A return address can be the first byte of
 * another line, or of another function. */
static inline uint64_t frame_place(const struct frame *frame) {
    return frame->registers[FRAME_PC] - frame->is_in_call;
}
