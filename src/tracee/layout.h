/* layout.h: the addresses that reprise reserves in a tracee. Also included by assembly.
 *
 * A space starts with the usual layout. Its low range ends below ASan's shadow, and is in reach of
 * 32-bit absolute operands and of a non-PIE executable. The zone lies below the kernel's lowest PIE
 * address and inside the ranges that TSan and MSan allow. Each of its slots holds one module,
 * behind room for its translation.
 *
 * When the program wants a part that is in use, the space gets a block of 4 GiB instead. The
 * low range keeps the low half of its addresses there, which is all that seccomp filters look at.
 * Every unit is in the block too, so that it reaches the low range by rip-relative operands. */
#pragma once

#define PAGE_BYTES 0x1000
#define USER_SPACE_END 0x7ffffffff000
#define UNIT_ROOM 0x4000000
#define LAYOUT_BLOCK_BYTES 0x100000000
#define SCRATCH_ROOM 0x800000000
#define SCRATCH_STEP 0x40000 /* It is mapped in such pieces, as it is needed. */
#define WINDOW_BYTES_EACH 0x40000000
#define WINDOWS_ROOM (8ULL * WINDOW_BYTES_EACH)

/* The low range, where it usually is. */
#define USUAL_START 0x79000000
#define USUAL_UNIT USUAL_START
#define USUAL_STUBS (USUAL_UNIT + UNIT_ROOM)
#define USUAL_RUNTIME (USUAL_STUBS + PAGE_BYTES)
#define USUAL_DATA (USUAL_STUBS + 0x10000)
#define USUAL_SPARE (USUAL_STUBS + 0x200000)
#define USUAL_END (USUAL_SPARE + 0x1000000)

/* A place in the low range, wherever that is. The runtime has an address or an operand for it. The
 * supervisor has a low_address, which is no number until it is given a task or a unit. */
#if !defined(IN_RUNTIME)
#define LOW(usual) ((struct low_address){usual})
#elif defined(__ASSEMBLER__)
#define LOW(usual) (runtime_origin + (usual)-USUAL_RUNTIME)(% rip)
#else
#define LOW(usual) (runtime_distance() + (usual))
#endif

#define LOW_STUBS LOW(USUAL_STUBS)
#define LOW_RUNTIME LOW(USUAL_RUNTIME)
#define LOW_ENGINE_DATA LOW(USUAL_DATA)
#define LOW_SPARE LOW(USUAL_SPARE) /* For large arguments of injected calls, and for the trail. */

/* The code of stubs.S, and 64 zero bytes. */
#define STUB_NOP_OFFSET 3
#define STUB_LEAVE_OFFSET 8
#define STUB_LEFT_OFFSET 15
#define STUB_BATCH_OFFSET 16
#define STUB_UNTRACED_OFFSET 0x80
#define STUB_HALT_OFFSET 0xf0
#define STUB_SYSCALL LOW_STUBS
#define STUB_TRAP LOW(USUAL_STUBS + 2)
#define STUB_NOP LOW(USUAL_STUBS + STUB_NOP_OFFSET)
#define STUB_LEAVE LOW(USUAL_STUBS + STUB_LEAVE_OFFSET)
#define STUB_HALT LOW(USUAL_STUBS + STUB_HALT_OFFSET) /* The same, but may lose rdi and rsi. */
#define STUB_BATCH LOW(USUAL_STUBS + STUB_BATCH_OFFSET)
#define STUB_UNTRACED LOW(USUAL_STUBS + STUB_UNTRACED_OFFSET)
#define STUB_ZEROS LOW(USUAL_STUBS + 0x200)
#define STUB_SPARE LOW(USUAL_STUBS + 0x240) /* Room for code that is needed once. */

/* The way that those two go for beacon.h, and two words for the thread that has the turn. */
#define BEACON_SAVE_OFFSET 0x100
#define BEACON_SEND_OFFSET 0x10e
#define BEACON_SENT_OFFSET 0x123
#define BEACON_CALL_OFFSET 0x131
#define BEACON_LEFT_OFFSET 0x138
#define USUAL_BEACON_SAVED (USUAL_SPARE - 16)

/* As a call's first or fifth argument in a batch: the descriptor that the batch has just got. It is
 * no address, and no number that a task can have open. */
#define STUB_DESCRIPTOR (-0x7ffffffd)

/* STUB_LEAVE stops for the supervisor by this system call, getpgrp, which never runs. A trap would
 * reset the program's handler if it had SIGTRAP blocked. */
#define LEAVE_CALL 111

#define ZONE_START 0x550000000000
#define ZONE_STRIDE 0x20000000
#define ZONE_MODULE_SLOTS 512
#define ZONE_SLOTS 544 /* The slots past the modules' are the engine's. */

#ifndef __ASSEMBLER__
#include <stdbool.h>
#include <stdint.h>

#include "base/address.h"

/* Zeros are the usual layout, without scratch memory. */
struct layout {
    tracee_address block;   /* Or 0. */
    tracee_address scratch; /* Where SCRATCH_ROOM starts, or 0. A replay has it only for windows. */
    uint8_t ceded[ZONE_MODULE_SLOTS / 8]; /* A bit for each slot whose room the program has. */
};

struct low_address {
    uint32_t usual;
};

#ifdef IN_RUNTIME
#pragma GCC visibility push(hidden)
static inline uintptr_t runtime_distance(void) {
    uintptr_t origin; /* The compiler must not take what is near the image for a part of it. */
    __asm__("lea runtime_origin(%%rip), %0" : "=r"(origin));
    return origin - USUAL_RUNTIME;
}
#endif

static inline tracee_address page_floor(tracee_address address) {
    return address & -(uint64_t)PAGE_BYTES;
}

static inline tracee_address page_ceiling(tracee_address address) {
    return page_floor(address + PAGE_BYTES - 1);
}

static inline uint64_t zone_slot_start(uint64_t slot) {
    return ZONE_START + slot * ZONE_STRIDE;
}

/* The block that a unit at `base` is in, or 0. No block overlaps the zone. */
static inline tracee_address layout_block_of(struct cache_address base) {
    bool is_in_zone = base.value >= ZONE_START && base.value < zone_slot_start(ZONE_SLOTS);
    return is_in_zone ? 0 : base.value & -(uint64_t)LAYOUT_BLOCK_BYTES;
}

/* The top of the scratch room has second views of outside memory. */
static inline tracee_address layout_windows(const struct layout *layout) {
    return layout->scratch + SCRATCH_ROOM - WINDOWS_ROOM;
}

static inline bool layout_has_ceded(const struct layout *layout, uint64_t slot) {
    return slot < ZONE_MODULE_SLOTS && layout->ceded[slot / 8] >> slot % 8 & 1;
}

/* Finds the lowest reserved range that overlaps [start, end). */
static inline bool layout_find_reserved(const struct layout *layout, tracee_address start,
                                        tracee_address end, struct range *found) {
    uint64_t slot = start < ZONE_START ? 0 : (start - ZONE_START) / ZONE_STRIDE;
    slot += start >= zone_slot_start(slot) + UNIT_ROOM;
    while (layout_has_ceded(layout, slot))
        slot++;
    if (layout->block)
        *found = (struct range){layout->block, layout->block + LAYOUT_BLOCK_BYTES};
    else if (start < USUAL_END || slot >= ZONE_SLOTS)
        *found = (struct range){USUAL_START, USUAL_END};
    else
        *found = (struct range){zone_slot_start(slot), zone_slot_start(slot) + UNIT_ROOM};
    if (layout->scratch && start < layout->scratch + SCRATCH_ROOM &&
        (start >= found->end || layout->scratch < found->start))
        *found = (struct range){layout->scratch, layout->scratch + SCRATCH_ROOM};
    return start < found->end && end > found->start;
}

static inline bool layout_is_reserved(const struct layout *layout, tracee_address start,
                                      tracee_address end) {
    struct range found;
    return layout_find_reserved(layout, start, end, &found);
}
#endif
