/* taps.h: the memory of a replay that has taps. Also included by assembly.
 *
 * At a tap, translated code calls tap_code.S, which appends a note to a log: the registers, and
 * the memory that the tap's recipe captures. A recipe can also watch the slot that holds the return
 * address. The next return through that slot is noted too, or else the next call that reuses it. */
#pragma once

#include "runtime/runtime.h"

/* It takes the place of a trail. The first three parts are one file, which all tasks share with the
 * supervisor, since one runs at a time. */
#define USUAL_TAPS (USUAL_END - 0x800000)
#define TAP_CODE 0
#define TAP_WORDS 0x1000
#define TAP_LOG 0x2000
#define TAP_RECIPES 0x80000
#define TAP_SHARED_BYTES 0x200000
/* The watched slots are private, so that a fork has its own. Each word of TAP_HEADS is for the
 * slots with those low 16 bits, and has 0 or the offset in TAP_SLOTS of their first tap_slot. */
#define TAP_HEADS TAP_SHARED_BYTES
#define TAP_SLOTS (TAP_HEADS + 0x10000)
#define TAP_SLOT_BYTES 0x4a0000
#define TAP_END (TAP_SLOTS + TAP_SLOT_BYTES)

#define TAP_ARGUMENT TAP_WORDS      /* An id << 32 | the credit << 24 | a recipe's offset. */
#define TAP_LOGGED (TAP_WORDS + 8)  /* How many bytes. */
#define TAP_RESUME (TAP_WORDS + 16) /* In the cache. */
#define TAP_PROGRAM_STACK (TAP_WORDS + 24)
#define TAP_MOST_NOTE_BYTES 0x8000

#define TAP_REACHED 0
#define TAP_RETURNED 1
#define TAP_ABANDONED 2 /* A call is about to overwrite the slot. */

#define TAP_NOTE_GENERAL 48
#define TAP_NOTE_VECTORS 176

#ifndef __ASSEMBLER__
#include <sys/user.h>

struct tap_note {
    uint32_t size, kind; /* The size is a multiple of 16. */
    uint32_t recipe, id;
    uint64_t ticks;        /* For TAP_REACHED: the task's. */
    uint64_t event;        /* The next, or 0 if the engine has accepted no more. */
    uint64_t base;         /* The recipe's bias, or else the slot's argument. */
    uint64_t is_unwatched; /* Its slot has found no room. */
    uint64_t general[16];
    struct user_fpregs_struct vectors;
};

/* What a capture leaves. The first word of `bytes` starts as 0. */
struct tap_copy {
    uint64_t size; /* As many as could be read. A string's include its zero. */
    uint8_t bytes[];
};

/* Copies from the word at offset `source` in the note, plus `addend`, to offset `target`. */
struct tap_capture {
    uint32_t source, target, size, is_string;
    int64_t addend;
};

struct tap_recipe {
    uint32_t note_bytes, capture_count;
    uint64_t bias;
    uint64_t on_return; /* The offset of the recipe for that, or 0 to watch no slot. */
    struct tap_capture captures[];
};

/* The first in TAP_SLOTS keeps house: its `next` starts the free ones, and `high` is the offset of
 * the last that has been used. */
struct tap_slot {
    uint32_t next, high; /* The address but for its low 16 bits. */
    uint32_t recipe;
    uint64_t argument; /* rdi at the tap. */
} __attribute__((packed));

_Static_assert(offsetof(struct tap_note, general) == TAP_NOTE_GENERAL &&
                   offsetof(struct tap_note, vectors) == TAP_NOTE_VECTORS &&
                   sizeof(struct tap_capture) == 24 && sizeof(struct tap_recipe) == 24 &&
                   sizeof(struct tap_slot) == 20,
               "tap_code.S relies on these");
_Static_assert(offsetof(struct runtime_data, buffer_end) == 240 &&
                   offsetof(struct runtime_data, tick_base) == 248,
               "and on these");
_Static_assert(USUAL_BATON + RUNTIME_BATON_BYTES <= USUAL_TAPS &&
                   USUAL_TAPS + TAP_END <= USUAL_END - RUNTIME_FILES_BYTES,
               "it lies between those");

/* The entries are by the kind of note. Each takes its way back in rcx, and overwrites r11. The one
 * for TAP_REACHED wants rcx, r10 and r11 parked. */
RUNTIME_BYTES(tap_code);
extern const uint8_t tap_reached[], tap_returned[], tap_abandoned[];
/* Where it faults for the supervisor to empty the log, and where a capture can. Each goes on at the
 * label after it. */
extern const uint8_t tap_full[], tap_emptied[], tap_load[], tap_loaded[];
#endif
