/* unit.h: a body of translated code, with the maps between it and the program's code.
 *
 * A unit is a memory file that tracees map at `base`. It has a header, the hot code, the cold
 * code (exit stubs and literals) and the table of entries that tracees search. Nothing in it is
 * particular to one process. Change it only while no task runs it; no stopped task refers to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "base/address.h"
#include "base/map.h"
#include "base/vec.h"
#include "tracee/registers.h"

/* Where the program's rcx, r10 and r11 are, as sets of registers. See parking.h. */
struct parking {
    uint16_t saved, parked;
};

struct unit_link {
    tracee_address target;
    uint32_t site; /* The offset of the branch's displacement. */
    struct parking parking;
} __attribute__((packed));

/* Where the translation of a pc starts. An indirect branch enters at `pad`, if it is not 0. */
struct unit_entry {
    tracee_address pc;
    uint32_t pad, body;
};

/* From `offset`, `length` bytes stand for the same bytes at `pc`. What follows, up to the next
 * spot, is the work of the one instruction after them. */
struct unit_spot {
    tracee_address pc : 56;
    uint8_t credit; /* The ticks ahead that have been taken from a budget already. */
    uint32_t offset;
    uint16_t spilled; /* The registers that this work has spilled by the time it can fault. */
    uint8_t length;
    bool starts_block : 1;
    bool is_withdrawn : 1;       /* That block leaves the cache at once, and is not to be found. */
    bool starts_instruction : 1; /* For an instrument to set. */
    bool flags_spoilt : 1;       /* By the charge, until the first instruction has set them anew. */
    bool is_hot : 1;             /* It has been arranged as such. */
    bool rcx_parked : 1, r10_parked : 1, r11_parked : 1;
};

static inline unsigned spot_parked(const struct unit_spot *spot) {
    return spot->rcx_parked << RCX | spot->r10_parked << R10 | spot->r11_parked << R11;
}

struct unit_header {
    uint32_t table_offset, table_mask; /* The runtime reads these. The mask is of byte offsets. */
    uint32_t entry_count, charge_count, hot_end, cold_end;
    uint32_t pairs; /* It has paired calls or returns, and needs RUNTIME_RETURNS. */
};

/* Offsets of shared thunks. There is one to leave by for each state of parking. */
enum { UNIT_LOOKUP = 48, UNIT_LEAVE = 64, UNIT_LEAVE_BYTES = 64, UNIT_FIRST_CODE = 576 };

/* State that a client keeps about a unit's code. It starts as zeros, and goes with that code. */
struct attachment_kind {
    size_t size;
    void (*release)(void *state); /* Frees what it points to. Or NULL. */
};

struct unit_attachment {
    const struct attachment_kind *kind;
    void *state;
};

struct unit {
    int fd;
    struct cache_address base;
    uint32_t size;
    union {
        uint8_t *memory;
        struct unit_header *header;
    };
    VEC(struct unit_spot) spots; /* In order of offset. */
    /* Chains of the blocks that start near each other, newest first, as 1 + the index of a spot.
     * That has the locality of the code, so a million blocks are indexed in milliseconds. */
    uint32_t *newest_near;
    VEC(uint32_t) older_near; /* For each spot that has been indexed. */
    VEC(uint8_t) annex; /* For heat.h or one instrument to account for its code. It is saved too. */
    VEC(struct unit_attachment) attachments;
    unsigned generation; /* Changes when all its code is dropped. */
    bool changed;        /* Since it was made or loaded. */
    /* Or NULL. It adds to those of every source, and such a unit is never saved. */
    const struct instrument *instrument;
    struct map hot_places;     /* The pcs for redirect.h. With any, it is never saved either. */
    uint64_t faults_at_places; /* Since it was last cleared for them. */
    /* For heat.h. Tracees must map the counters at unit_counters_start while it counts. */
    bool keeps_heat, counts;
    uint8_t *counters;
    uint32_t counters_used;
};

int unit_create(struct cache_address base, uint32_t size, struct unit **unit);
void unit_destroy(struct unit *unit);
void unit_clear(struct unit *unit);
void *unit_attachment(struct unit *unit, const struct attachment_kind *kind);

/* Frees its descriptor. Nobody else can map it then. */
static inline void unit_close_file(struct unit *unit) {
    close(unit->fd);
    unit->fd = -1;
}

static inline struct cache_address unit_address(const struct unit *unit, uint32_t offset) {
    return (struct cache_address){unit->base.value + offset};
}

static inline uint64_t unit_offset(const struct unit *unit, struct cache_address address) {
    return address.value - unit->base.value;
}

static inline uint32_t unit_cold_start(const struct unit *unit) {
    return unit->size / 2;
}

static inline uint32_t unit_counter_bytes(const struct unit *unit) {
    return unit->size / 32;
}

static inline uint32_t unit_counters_start(const struct unit *unit) {
    return unit_cold_start(unit) - unit_counter_bytes(unit);
}

bool unit_has_room(const struct unit *unit, size_t code_bytes, size_t entries);

/* Returns the first spot of the newest block that starts at `pc`, or NULL. */
const struct unit_spot *unit_find_block(struct unit *unit, tracee_address pc);

/* Returns NULL if there is none. */
const struct unit_entry *unit_find_entry(const struct unit *unit, tracee_address pc);
void unit_set_entry(struct unit *unit, struct unit_entry entry);

/* Points the 32-bit displacement at `site` to `offset`. */
void unit_patch(struct unit *unit, uint32_t site, uint32_t offset);

/* What the program's state is when the CPU is at some offset. */
struct unit_place {
    tracee_address pc;
    unsigned spilled; /* The registers to take from their spill words, if it is clean or faulted. */
    unsigned credit, next_credit; /* The second is the next spot's: at a charge, what that takes. */
    bool is_hot;
    bool clean; /* It is between instructions, and the flags are the program's own. */
};
struct unit_place unit_locate(const struct unit *unit, uint32_t offset);
