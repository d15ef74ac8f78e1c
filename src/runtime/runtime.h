/* runtime.h: the data that translated code keeps in the tracee, and the routines that it uses.
 * Also included by assembly. The data is private to the process and shared by its threads, so it
 * means something only while one of them runs. */
#pragma once

#include "tracee/layout.h"

/* Ticks that may still be counted. Code leaves the cache rather than go below zero. */
#define RUNTIME_BUDGET LOW_ENGINE_DATA
#define RUNTIME_EXIT (LOW_ENGINE_DATA + 8) /* Why code left the cache; see unit.h. */
#define RUNTIME_XCR0 (LOW_ENGINE_DATA + 16)
#define RUNTIME_SAVED_FLAGS (LOW_ENGINE_DATA + 24)
#define RUNTIME_MISSED_PC (LOW_ENGINE_DATA + 32)
/* Where a register of the program waits while translated code borrows it. */
#define RUNTIME_SPILL(number) (LOW_ENGINE_DATA + 64 + 8 * (number))

/* The units that this process has mapped, ended by one whose base is 0. */
#define RUNTIME_UNITS (LOW_ENGINE_DATA + 0x100)
#define RUNTIME_UNIT_BYTES 24

/* An indirect branch jumps through the slot that the low bits of its target pick. That leads to
 * the landing pad of some target with those bits, or to runtime_lookup, which fills the slot. */
#define RUNTIME_TARGETS (LOW_ENGINE_DATA + 0x10000)
#define RUNTIME_TARGET_BITS 14

/* A unit's table of entries: where its header says it is, and how a pc is hashed. */
#define UNIT_TABLE_OFFSET 0
#define UNIT_TABLE_MASK 4
#define UNIT_HASH_FACTOR 0x2545f491
#define UNIT_HASH_SHIFT 6

#ifndef __ASSEMBLER__
#include <stddef.h>

struct runtime_data {
    int64_t budget;
    uint64_t exit, xcr0, saved_flags, missed_pc, unused[3];
    uint64_t spills[16];
};

struct runtime_unit {
    uint64_t start, end; /* The program's code that it translates. */
    uint64_t base;
};

/* Position-independent code. The lookup is copied to LOW_RUNTIME, the others into translations. */
#define RUNTIME_ROUTINE(name) extern const uint8_t name[], name##_end[]
#define RUNTIME_SIZE(name) ((size_t)(name##_end - (name)))
RUNTIME_ROUTINE(runtime_lookup);
RUNTIME_ROUTINE(runtime_leave);
RUNTIME_ROUTINE(runtime_mask_save);
RUNTIME_ROUTINE(runtime_normalise_save);
#endif
