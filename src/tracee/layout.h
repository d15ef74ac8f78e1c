/* layout.h: the addresses that reprise reserves in every tracee. Also included by assembly.
 *
 * The low range ends below ASan's shadow, and is in reach of 32-bit absolute operands and of a
 * non-PIE executable. The zone lies below the kernel's lowest PIE address and inside the ranges
 * that TSan and MSan allow. Each of its slots holds one module, behind room for its translation. */
#pragma once

#define PAGE_BYTES 0x1000
#define USER_SPACE_END 0x7ffffffff000
#define UNIT_ROOM 0x4000000

#define LOW_START 0x79000000
#define LOW_UNIT LOW_START
#define LOW_STUBS (LOW_UNIT + UNIT_ROOM)
#define LOW_RUNTIME (LOW_STUBS + PAGE_BYTES)
#define LOW_ENGINE_DATA (LOW_STUBS + 0x10000)
#define LOW_CALL_SCRATCH (LOW_STUBS + 0x200000)
#define LOW_END (LOW_CALL_SCRATCH + 0x1000000)

/* The code of stubs.S, and 64 zero bytes. */
#define STUB_SYSCALL LOW_STUBS
#define STUB_TRAP (LOW_STUBS + 2)
#define STUB_NOP (LOW_STUBS + 3)
#define STUB_LEAVE (LOW_STUBS + 8)
#define STUB_LEFT (LOW_STUBS + 15)
#define STUB_BATCH (LOW_STUBS + 16)
#define STUB_ZEROS (LOW_STUBS + 0x200)
#define STUB_SPARE (STUB_ZEROS + 64) /* Room for code that is needed once. */

/* STUB_LEAVE stops for the supervisor by this system call, getpgrp, which never runs. A trap would
 * reset the program's handler if it had SIGTRAP blocked. */
#define LEAVE_CALL 111

#define ZONE_START 0x550000000000
#define ZONE_STRIDE 0x20000000
#define ZONE_MODULE_SLOTS 512
#define ZONE_SLOTS 544 /* The slots past the modules' are the engine's. */

/* Where scratch memory goes on, if a process's blocked calls need more than the low range has. */
#define HIGH_SCRATCH (ZONE_START + ZONE_SLOTS * 1ULL * ZONE_STRIDE)
#define HIGH_SCRATCH_END (HIGH_SCRATCH + 0x800000000)

#ifndef __ASSEMBLER__
#include <stdbool.h>
#include <stdint.h>

#include "base/address.h"

static inline tracee_address page_floor(tracee_address address) {
    return address & -(uint64_t)PAGE_BYTES;
}

static inline tracee_address page_ceiling(tracee_address address) {
    return page_floor(address + PAGE_BYTES - 1);
}

static inline uint64_t zone_slot_start(uint64_t slot) {
    return ZONE_START + slot * ZONE_STRIDE;
}

/* Finds the lowest reserved range that overlaps [start, end). */
static inline bool layout_find_reserved(tracee_address start, tracee_address end,
                                        tracee_address *found_start, tracee_address *found_end) {
    if (start < LOW_END && end > LOW_START) {
        *found_start = LOW_START;
        *found_end = LOW_END;
        return true;
    }
    uint64_t slot = start < ZONE_START ? 0 : (start - ZONE_START) / ZONE_STRIDE;
    slot += start >= zone_slot_start(slot) + UNIT_ROOM;
    *found_start = slot < ZONE_SLOTS ? zone_slot_start(slot) : HIGH_SCRATCH;
    *found_end = slot < ZONE_SLOTS ? *found_start + UNIT_ROOM : HIGH_SCRATCH_END;
    return start < *found_end && end > *found_start;
}

static inline bool layout_is_reserved(tracee_address start, tracee_address end) {
    tracee_address found_start, found_end;
    return layout_find_reserved(start, end, &found_start, &found_end);
}
#endif
