/* save_area.h: XSAVE areas, in standard form and compacted, for the components up to PKRU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The components, as their bits in XCR0. */
enum {
    STATE_X87 = 1,
    STATE_SSE = 2,
    STATE_AVX = 4,
    STATE_AVX512 = 0xe0,
    STATE_FIXED_SIZE = 0x2ff, /* All of a program's components up to PKRU. */
    STATE_AMX = 0x60000,
    STATE_LEGACY = STATE_X87 | STATE_SSE,
};
enum { FIRST_EXTENDED_STATE = 2, FIXED_SIZE_STATES = 10 };
enum { SAVE_LEGACY_BYTES = 512, XSTATE_BV_OFFSET = 512, XCOMP_BV_OFFSET = 520 };
enum { MXCSR_OFFSET = 24, MXCSR_MASK_OFFSET = 28, SAVE_HEADER_END = 576 };
/* Where it holds the addresses of the last x87 instruction and its operand. */
enum { X87_POINTERS_OFFSET = 6, X87_POINTERS_SIZE = 18 };
enum { INITIAL_MXCSR = 0x1f80, COMMON_MXCSR_MASK = 0xffff };
enum { SAVE_AREA_ROOM = 4096 }; /* For any layout that save_layout_is_sound accepts. */

/* Where each extended component starts. */
struct save_layout {
    uint32_t offsets[FIXED_SIZE_STATES];
};

/* The same on every CPU, for a component below FIXED_SIZE_STATES. */
size_t save_state_bytes(unsigned state);

/* The size of an area with those components. */
size_t save_layout_bytes(const struct save_layout *layout, uint64_t states);

/* Whether the components are in order, apart, and within SAVE_AREA_ROOM. */
bool save_layout_is_sound(const struct save_layout *layout, uint64_t states);

/* Copies those components from one area to another, but not MXCSR, padding or the header. With no
 * `from`, they get the state of a program that has never touched them. */
void save_area_move(uint8_t *to, const struct save_layout *to_layout, const uint8_t *from,
                    const struct save_layout *from_layout, uint64_t states);

/* Gives one value to the bytes of the legacy region that vendors fill differently when they save
 * those components. runtime_settle_save does the same. */
void save_area_settle(uint8_t *area, uint64_t states);

struct save_layout save_compacted_layout(uint64_t states);

/* The size of a compacted area, up to the end of those components. All are of a fixed size. */
size_t save_compacted_bytes(uint32_t states);

/* Whether the byte at `offset` in a compacted area belongs to one of those components. */
bool save_compacted_covers(uint32_t states, uint64_t offset);

/* After xsavec of those components: stores the initial state of each that it has skipped, and
 * zeroes the padding of the others. runtime_fill_compacted has the same result. */
void save_area_fill_compacted(uint8_t *area, uint32_t states);
