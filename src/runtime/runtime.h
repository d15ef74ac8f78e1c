/* runtime.h: what the supervisor shares with the code that it puts in a tracee.
 *
 * Each address space has its own data and buffer. The data's first page and the buffer are for
 * whichever of its tasks runs: the supervisor, which maps them too, sets them before that, and
 * takes all that matters back when the task stops. Also included by assembly. */
#pragma once

#include "tracee/layout.h"

/* Offsets in runtime_data, as places in the low range. */
#define RUNTIME_BUDGET(number) LOW(USUAL_DATA + 8 * (number))
#define RUNTIME_SPILL(number) LOW(USUAL_DATA + 64 + 8 * (number))
#define RUNTIME_PC RUNTIME_SPILL(16)
#define RUNTIME_FLAGS RUNTIME_SPILL(17)
#define RUNTIME_FS_BASE RUNTIME_SPILL(18)
#define RUNTIME_GS_BASE RUNTIME_SPILL(19)
#define RUNTIME_CURSOR LOW(USUAL_DATA + 224)
#define RUNTIME_XCR0 LOW(USUAL_DATA + 232)
#define RUNTIME_EXIT LOW(USUAL_DATA + 264)
#define RUNTIME_EXIT_UNIT LOW(USUAL_DATA + 268)
#define RUNTIME_INSTRUCTION LOW(USUAL_DATA + 272)
#define RUNTIME_CURSOR_AT_ENTRY LOW(USUAL_DATA + 280)
#define RUNTIME_RESULT LOW(USUAL_DATA + 288)
#define RUNTIME_RESUME LOW(USUAL_DATA + 296)
#define RUNTIME_ANSWER(number) LOW(USUAL_DATA + 304 + 8 * (number))
#define RUNTIME_ARRIVALS_LEFT RUNTIME_ANSWER(5)
#define RUNTIME_MARKS RUNTIME_ANSWER(6)
#define RUNTIME_MARK_BYTES 256

#define RUNTIME_FIELD(name) LOW(USUAL_DATA + offsetof(struct runtime_data, name))

#define RUNTIME_STACK_TOP LOW(USUAL_DATA + PAGE_BYTES)
#define RUNTIME_DESCRIPTORS RUNTIME_STACK_TOP
#define RUNTIME_DESCRIPTOR_COUNT 1023 /* One more entry stands for all higher numbers. */

/* A runtime_range around the pages that the supervisor has write-protected, or zeros. */
#define RUNTIME_SEALED LOW(USUAL_DATA + 2 * PAGE_BYTES)

/* The units that this process has mapped, ended by one whose base is 0. */
#define RUNTIME_UNITS LOW(USUAL_DATA + 2 * PAGE_BYTES + 16)
#define RUNTIME_UNIT_BYTES 24

/* An indirect branch jumps through the slot that the low bits of its target pick. That leads to
 * the landing pad of some target with those bits, or to the lookup, which fills the slot.
 * With a bit fewer, SQLite spent 4% there; each bit more costs every process 64 pages or more. */
#define RUNTIME_TARGETS LOW(USUAL_DATA + 0x10000)
#define RUNTIME_TARGET_BITS 15

/* Where a paired call leaves its own return address, by the low bits of the program's. A slot leads
 * to a pad that takes rsp back from rcx, or to code that does so ahead of the lookup. */
#define RUNTIME_RETURNS LOW(USUAL_DATA + 0x50000)
#define RUNTIME_RETURN_SLOTS 0x2000
#define RUNTIME_RETURN_LOOKUP_OFFSET (RUNTIME_LOOKUP_OFFSET - 3)

/* 132 KiB, for a debugger's watchpoints: see translate/watch.h. */
#define USUAL_WATCH (USUAL_DATA + 0x90000)

/* The 256 KiB below the buffer are for runtime/vdso.h. */
#define RUNTIME_BUFFER LOW(USUAL_DATA + 0x100000)
#define RUNTIME_BUFFER_BYTES 0x80000

/* Under chaos: the countdowns of translate/points.h. */
#define USUAL_POINTS (USUAL_DATA + 0x100000 + RUNTIME_BUFFER_BYTES)

/* While recording: a runtime_files. */
#define RUNTIME_FILES_BYTES 0x140000
#define RUNTIME_FILES LOW(USUAL_END - RUNTIME_FILES_BYTES)

/* One for all tracees: see baton.h. */
#define RUNTIME_BATON_BYTES 0x680000
#define USUAL_BATON (USUAL_SPARE + 0x100000)
#define RUNTIME_BATON LOW(USUAL_BATON)
#define SEAT_BYTES 768

/* The image at LOW_RUNTIME starts with a runtime_entries, and is followed by a runtime_shared. */
#define RUNTIME_SHARED_OFFSET 0x8000
#define RUNTIME_LOOKUP_OFFSET 0x40
#define RUNTIME_SHARED LOW(USUAL_RUNTIME + RUNTIME_SHARED_OFFSET)
#define RUNTIME_CALL_POINTER LOW_RUNTIME
#define RUNTIME_LOOKUP LOW(USUAL_RUNTIME + RUNTIME_LOOKUP_OFFSET)

/* A unit's table of entries: where its header says it is, and how a pc is hashed. */
#define UNIT_TABLE_OFFSET 0
#define UNIT_TABLE_MASK 4
#define UNIT_HASH_FACTOR 0x2545f491
#define UNIT_HASH_SHIFT 6
#define UNIT_BASE_SHIFT 24
#define UNIT_ALIGNMENT (1 << UNIT_BASE_SHIFT)

/* Why code left the cache: the low bits of `exit`. The rest are an offset in unit `exit_unit`. */
#define EXIT_REASON_BITS 3
#define EXIT_LINK 0       /* A branch to code not yet translated. The offset is a unit_link's. */
#define EXIT_BUDGET 1     /* No budget for the next tick. From here, the offset is a spot's. */
#define EXIT_IN_PLACE 2   /* The instruction is not one to run from the cache. */
#define EXIT_STALE 3      /* The block's source has changed. */
#define EXIT_INSTRUMENT 4 /* An instrument's code pauses the task. */
#define EXIT_LOOKUP 5 /* An indirect branch to `pc` found no pad. From here, there is no unit. */
#define EXIT_CALL 6   /* The runtime left `instruction` to the supervisor. */
#define EXIT_SERVED 7 /* The buffer is used up, and the task is just past `pc`. */

/* No buffered call returns this: it is neither a count nor an errno. */
#define RUNTIME_NOT_RUN (-0x10000)
/* The runtime has done part of a call's work, and the call must be made before anything else. */
#define RUNTIME_BEGUN (RUNTIME_NOT_RUN - 1)
/* It has logged the call and then a signal, and may not have done all that this record says. */
#define RUNTIME_ENTERING_HANDLER (RUNTIME_NOT_RUN - 2)

/* The real flags have undefined bits that vary by vendor. */
#define R11_AFTER_SYSCALL 0x246

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <tracefmt.h>

struct runtime_range {
    uint64_t start, end;
};

/* Outside memory that is mapped a second time, `shift` bytes further on, with its rights. */
struct runtime_window {
    uint64_t start, end, shift;
    bool is_writable;
};

enum { RUNTIME_WINDOWS = 8, LARGEST_OPERAND = 64 };

/* The first is for code that leaves r10 free to carry it. Other code takes turns over the rest,
 * since one word would chain every branch to the last through memory: Python ran twice as long. */
enum { RUNTIME_BUDGETS = 8 };
enum { MOST_CHARGED_TICKS = 8 }; /* By one charge, for the branches ahead of it. */
#define ENDLESS_BUDGET (INT64_MAX / 2)

enum { SPIN_BY_PAUSE = 15 }; /* See translate/spin.h. */

/* Beside the tracefmt_instructions: what brings code into the runtime, or what a record is of. */
enum {
    RUNTIME_REPEAT = 0xf9, /* A buffer_repeat. */
    RUNTIME_SIGNAL,        /* The entry of a handler, after the call that sent its signal. */
    RUNTIME_HANDOVER,      /* In replay: `number` is the seat of the next record. */
    RUNTIME_SPIN,          /* Ahead of an instruction that `spins`. */
    RUNTIME_SLEEP,         /* The entry of a call, which others may follow before */
    RUNTIME_WAKING,        /* its return. */
    RUNTIME_SYSCALL,
};

enum runtime_mode {
    RUNTIME_RECORDING,
    RUNTIME_STOPPING,
    RUNTIME_REPLAYING,
    RUNTIME_REPLAYING_TO_END
};

struct runtime_data {
    /* Ticks that may still be counted. Code leaves the cache rather than take one below zero. */
    int64_t budgets[RUNTIME_BUDGETS];
    /* Where the program's registers wait while translated code or the runtime borrows them. */
    struct tracefmt_registers registers;
    uint64_t cursor; /* In the buffer: the end of what is recorded, or the next record to serve. */
    uint64_t xcr0;
    uint64_t buffer_end; /* In replay. */
    uint64_t tick_base;  /* The task's ticks, plus all the budgets. */
    uint32_t mode;
    uint32_t has_cursor; /* An instrument's, in place of the first budget. */

    /* The supervisor only reads these, but for a mark in `cursor_at_entry`. */
    uint32_t exit, exit_unit;
    uint8_t instruction, instruction_length;  /* A tracefmt_instruction, or RUNTIME_SYSCALL. */
    uint8_t operand_size, operand_is_written; /* For TRACEFMT_OPERAND. A spin has its `spins`. */
    uint64_t cursor_at_entry;
    int64_t result;     /* Of the program's call, once the runtime has made it. */
    uint64_t resume;    /* Where in the cache the runtime returns to. */
    uint64_t answer[5]; /* With what in rax, rcx, rdx, rbx and r11. */

    uint64_t arrivals_left;            /* For a probe. */
    uint8_t marks[RUNTIME_MARK_BYTES]; /* See translate/marks.h. The supervisor clears them. */
    uint8_t
        stopping_calls[64]; /* From the supervisor: a bit for each call that is not to be made. */
    /* Also from the supervisor, when recording. */
    struct layout layout;
    uint64_t break_end;
    uint32_t high_fd, high_entry; /* A descriptor beyond the table that this call uses, or 0. */
    bool mask_may_be_ours;
    struct runtime_range guarded; /* From the supervisor: around memory that no call may meet. */

    /* For baton.h, from the supervisor. With no patience no thread goes away, or comes back. */
    uint64_t patience_ns, left_ns;
    uint32_t seat;
    uint64_t spins_left,
        spin_gap; /* Arrivals until the runtime is called, and their next number. */
    bool gives_way, has_rivals;
    uint64_t spin_ticks; /* At the last arrival, if that called the runtime. Otherwise NO_SPIN. */

    /* When recording: where a record is that can be repeated, and where it or its repeats end. */
    uint32_t repeated, repeats_end;

    /* For translate/redirect.h. */
    struct runtime_window windows[RUNTIME_WINDOWS]; /* From the supervisor. */
    bool needs_windows; /* In replay: the copy of outside memory is to be kept up to date. */
    uint64_t operand;   /* Its address, which the runtime may replace. */
    uint8_t stand_in[3 * LARGEST_OPERAND]; /* Room for it at any alignment. */
};

_Static_assert(offsetof(struct runtime_data, cursor) == 224 &&
                   offsetof(struct runtime_data, exit) == 264 &&
                   offsetof(struct runtime_data, answer) == 304 &&
                   offsetof(struct runtime_data, marks) == 304 + 8 * 6,
               "assembly uses the offsets above");

struct runtime_unit {
    uint64_t start, end; /* The program's code that it translates. */
    uint64_t base;
};

/* Addresses in the image, where it usually is. From `saved` to its end, the data has the program's
 * state as it was at the instruction, and `result` tells whether a call has been made; at
 * `returned`, rax does. `slept` is the same for a seat's call. The last two take a seat. */
struct runtime_entries {
    uint64_t call, saved, returned, slept, sleep, await_baton;
};

/* The image, and position-independent code that is copied into translations. */
#define RUNTIME_BYTES(name) extern const uint8_t name[], name##_end[]
#define RUNTIME_SIZE(name) ((size_t)(name##_end - (name)))
RUNTIME_BYTES(runtime_image);
RUNTIME_BYTES(runtime_fill_compacted);
RUNTIME_BYTES(runtime_normalise_save);
RUNTIME_BYTES(runtime_settle_save);
#endif
