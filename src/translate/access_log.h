/* access_log.h: the notes in which a translation says what memory it touches, and what it calls.
 *
 * A note comes ahead of its instruction, and describes itself. Pushes, pops and accesses whose
 * bytes are not known exactly have none. A cmov that does not move has the address 0, since its
 * source code reads nothing. The cursor is in r10, as a trail's is. */
#pragma once

#include "translate/instrument.h"

enum note_kind {
    NOTE_READ,
    NOTE_WRITE, /* It may read as well. */
    NOTE_LOCKED,
    /* These have `count` or `stack`. */
    NOTE_READ_MANY,
    NOTE_WRITE_MANY,
    NOTE_RETURN,
    /* These have `stack` and `arguments`. */
    NOTE_CALL,
    NOTE_JUMP, /* One that may be a tail call. */
    NOTE_SYSCALL,
};

struct access_note {
    uint64_t value; /* The address, the target, or for a return or a system call rax. */
    union {
        struct {
            uint64_t pc : 48;
            uint64_t size : 8;
            uint64_t kind : 4;
            uint64_t credit : 4; /* Ticks that the budget has paid ahead. */
        };
        uint64_t description;
    };
    int64_t budget;
    union {
        uint64_t count; /* Of elements. */
        tracee_address stack;
    };
    uint64_t arguments[3];
};

/* How much of the structure is there. */
static inline size_t note_bytes(enum note_kind kind) {
    return kind <= NOTE_LOCKED   ? offsetof(struct access_note, count)
           : kind <= NOTE_RETURN ? offsetof(struct access_note, arguments)
                                 : sizeof(struct access_note);
}

extern const struct instrument access_log_instrument;

/* Both fill in the description, or return false if there is to be no note. */
bool note_describe_access(struct access_note *note, const struct instruction *instruction,
                          const struct memory_access *access);
bool note_describe_transfer(struct access_note *note, const struct instruction *instruction);
