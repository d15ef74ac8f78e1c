/* buffer.h: the records in which the runtime logs events without a stop, and is given them in
 * replay, and the tables that tell it which calls it may make. None of this reaches the trace. */
#pragma once

#include <time.h>

#include "base/map.h"
#include "runtime/runtime.h"
#include "runtime/vdso.h"

enum piece_kind {
    PIECE_WRITE,     /* Bytes for `address`. */
    PIECE_ARGUMENT,  /* Recording: what argument number `address` pointed to. */
    PIECE_REGISTERS, /* Recording: those before an instruction. */
    PIECE_OUTPUT,    /* Recording: the bytes at `address` went to an output stream. */
    PIECE_HOOK,    /* Recording: the call needs its hook. `address` is the object that it mapped. */
    PIECE_FETCH,   /* Replay: room for the bytes at `address`, which go to an output stream. */
    PIECE_CALL,    /* Replay: a system call to make, as its number and six arguments. */
    PIECE_JUMP,    /* All registers, as they are after the event. */
    PIECE_VECTORS, /* An XSAVE area in standard form, after `address` bytes of padding. */
    PIECE_SIGINFO, /* Recording. */
    PIECE_FRAME,   /* Recording: a signal's frame, after the same. */
};
enum { SAVED_STATE_ALIGNMENT = 64 };
enum { SIGNAL_FRAME, SIGNAL_MASK }; /* The words of a signal's record. */

/* Followed by its bytes, padded to a whole word. */
struct buffer_piece {
    uint64_t address;
    uint32_t size, kind;
};

/* Followed by its pieces. */
struct buffer_record {
    uint32_t size;
    uint16_t instruction, piece_count; /* The count is kept only when recording. */
    uint64_t ticks;                    /* The task's in all, or BUFFER_ANY_TICKS. */
    uint64_t pc, register_hash;
    uint64_t number;   /* The call's when recording, and the event's in replay. */
    int64_t result;    /* For RUNTIME_WAKING too. */
    uint64_t words[6]; /* A call's arguments, or rax, rcx, rdx and rbx after an instruction. */
};
#define BUFFER_ANY_TICKS UINT64_MAX
enum { ANSWERED_REGISTERS = 4, MOST_PIECES = 32 };

static inline size_t piece_room(size_t size) {
    return sizeof(struct buffer_piece) + ((size + 7) & ~(size_t)7);
}

/* A record that can be repeated. It may end before its piece, or a word early. */
struct repeated_record {
    struct buffer_record head;
    struct buffer_piece piece;
    uint64_t words[2];
};

/* Stands for the repeated_record `distance` bytes before it, but for these fields. Only repeats lie
 * between the two. It starts as a buffer_record does. */
struct buffer_repeat {
    uint32_t size;
    uint16_t instruction, distance;
    uint64_t ticks, register_hash;
    uint64_t words[2];
};
enum { MOST_REPEATS = 256 }; /* Of one record. */
#define NO_REPEATS UINT32_MAX

/* What must be true for a call not to sleep, and not to need the supervisor. */
enum call_policy {
    POLICY_NEVER,
    POLICY_PLAIN,
    POLICY_READ,        /* It takes something from the descriptor in argument 0. */
    POLICY_WRITE,       /* It sends something there. */
    POLICY_WAIT,        /* It waits for that descriptor, and takes no notice of O_NONBLOCK. */
    POLICY_POLL,        /* It waits for the descriptors in its outputs. */
    POLICY_NONBLOCKING, /* Only that flag tells that it will not wait. */
    POLICY_SLEEP,
    POLICY_YIELD,
    POLICY_FILE,  /* It changes the regular file in `operand`. */
    POLICY_SHORT, /* A signal could cut it short if `operand` were over a page. */
    POLICY_OPEN,  /* The path is in `operand`, and the flags follow it. */
    POLICY_QUERY, /* `operand`, which would point to a new value, is NULL. */
    POLICY_RANGE, /* It changes the memory that its first two arguments describe. */
    POLICY_MAP,
    POLICY_BREAK,
    POLICY_CLOSE,
    POLICY_DUP,
    POLICY_KILL, /* The thread in `operand` is the caller. The signal follows it. */
    POLICY_MASK, /* It reads or sets the signal mask. */
    POLICY_SIGRETURN,
    POLICY_ABSENT, /* It is not made, and fails with ENOSYS. */
};

/* A syscall_output. */
struct call_output {
    uint32_t members;
    uint16_t size, unit;
    uint8_t shape, traits, argument, count;
};
enum { OUTPUT_HAS_NARROW_COUNT = 128 }; /* A further trait: the count has 32 bits. */

/* An argument's low half, under the mask, must be the key. */
struct call_condition {
    uint32_t mask, key;
};

enum { RULE_CONDITIONS = 2 };

struct call_rule {
    struct call_condition conditions[RULE_CONDITIONS];
    uint8_t condition_arguments[RULE_CONDITIONS];
    uint8_t kinds[6]; /* Of its arguments. */
    uint16_t number, first_output;
    uint8_t output_count;
    uint8_t policy, operand;
    uint8_t displayed;            /* A bit for each argument whose bytes are kept for display. */
    uint8_t flags, timeout, mask; /* The arguments of those kinds, or 0. */
    bool needs_hook : 1;
    bool is_indirect : 1; /* It follows pointers that are in memory. */
    bool is_batch : 1;    /* Of messages. */
    bool is_public : 1;   /* See SYSCALL_PUBLIC. */
};

/* A descriptor's entry: its class, and above that its file's key. */
enum descriptor_class { CLASS_UNKNOWN, CLASS_FILE, CLASS_DEVICE, CLASS_POLLED, CLASS_MASK = 3 };
enum { CLASS_NO_WRITES = 4, CLASS_STREAM = 8, CLASS_NULL = 32, CLASS_BITS = 6 };
enum { CLASS_WAS_NONBLOCKING = 16 }; /* Only a hint: whoever shares the file can change that. */

/* Two files that get the same key share their marks, which costs only stops. */
static inline uint32_t file_key(uint64_t device, uint64_t inode) {
    return (inode ^ device * 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93 >> (32 + CLASS_BITS);
}

/* A file's marks are a word of counts. These are their units, and each ends where the next begins.
 */
#define MARK_GUARDED 1LL         /* Changes to it must stop. */
#define MARK_STREAM (1LL << 24)  /* The same, but for those through a stream's own descriptor. */
#define MARK_WATCHED (1LL << 28) /* Opening it must stop. */
#define MARK_KNOWN (1LL << 48)   /* Its place among the known files. */

/* A file that is in the trace as a fixed object. */
struct known_file {
    uint64_t device, inode, size;
    struct timespec changed;
    uint64_t object;  /* 0 in a free slot. */
    uint64_t address; /* Where to map it, if it is a module; else 0. */
};

enum { KNOWN_FILES = 4096, MARK_SLOTS = 1 << 16, EDITED_BITS = 4096 };

/* One copy for all tracees, which only the supervisor writes. */
struct runtime_files {
    struct known_file known[KNOWN_FILES]; /* The first stays empty. */
    struct map_slot marks[MARK_SLOTS];    /* By key. */
};
_Static_assert(sizeof(struct runtime_files) / PAGE_BYTES < RUNTIME_FILES_BYTES / PAGE_BYTES,
               "it must fit");

enum { RULE_NUMBERS = 512, MOST_RULES = 512, MOST_OUTPUTS = 320, MOST_CPUID_ANSWERS = 128 };

#define ANY_SUBLEAF UINT32_MAX

/* The same. */
struct runtime_shared {
    bool buffers_calls, watches_openings, avoids_fifos, has_low_marks, has_file_locks;
    uint32_t intercepts;           /* The trace's, which say what hash it has. */
    uint32_t vdso[VDSO_FUNCTIONS]; /* Their usual addresses, or 0. */
    /* The XSAVE area in the signal frame of a thread with no tiles. Without bytes, signals stop. */
    uint32_t saved_state_bytes, saved_keys_offset;
    uint64_t saved_components;
    bool may_have_tiles;
    uint16_t first_rule[RULE_NUMBERS]; /* 0 for none. The first of a call's that applies counts. */
    struct call_rule rules[MOST_RULES];
    struct call_output outputs[MOST_OUTPUTS];
    uint32_t cpuid_count;
    struct tracefmt_cpuid cpuid[MOST_CPUID_ANSWERS];
    uint32_t mark_slots; /* How many are in use. They grow, so that few pages are touched. */
    _Atomic uint32_t mark_changes;   /* Odd during one, which a run of the program may overlap. */
    uint64_t common_marks;           /* That every file has, once one has found no slot. */
    uint8_t edited[EDITED_BITS / 8]; /* By key, a bit: a file of /proc whose reads must stop. */
};

static inline const struct call_rule *call_rule_find(const struct runtime_shared *shared,
                                                     unsigned number, const uint64_t *arguments) {
    for (const struct call_rule *rule = &shared->rules[shared->first_rule[number]];
         shared->first_rule[number] && rule->number == number; rule++) {
        bool applies = true;
        for (int i = 0; i < RULE_CONDITIONS; i++)
            applies &= (arguments[rule->condition_arguments[i]] & rule->conditions[i].mask) ==
                       rule->conditions[i].key;
        if (applies)
            return rule;
    }
    return NULL;
}
