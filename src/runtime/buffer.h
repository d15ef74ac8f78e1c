/* buffer.h: the records in which the runtime logs events without a stop, and is given them in
 * replay, and the tables that tell it which calls it may make. None of this reaches the trace. */
#pragma once

#include <time.h>

#include "runtime/runtime.h"

enum piece_kind {
    PIECE_WRITE,     /* Bytes for `address`. */
    PIECE_ARGUMENT,  /* Recording: what argument number `address` pointed to. */
    PIECE_REGISTERS, /* Recording: those before an instruction. */
    PIECE_OUTPUT,    /* Recording: the bytes at `address` went to an output stream. */
    PIECE_HOOK,  /* Recording: the call needs its hook. `address` is the object that it mapped. */
    PIECE_FETCH, /* Replay: room for the bytes at `address`, which go to an output stream. */
    PIECE_CALL,  /* Replay: a system call to make, as its number and six arguments. */
};

/* Followed by its bytes, padded to a whole word. */
struct buffer_piece {
    uint64_t address;
    uint32_t size, kind;
};

/* Followed by its pieces. */
struct buffer_record {
    uint32_t size, instruction;
    uint64_t ticks; /* The task's in all, or BUFFER_ANY_TICKS. */
    uint64_t pc, register_hash;
    uint64_t number; /* The call's when recording, and the event's in replay. */
    int64_t result;
    uint64_t words[6]; /* A call's arguments, or rax, rcx, rdx and rbx after an instruction. */
};
#define BUFFER_ANY_TICKS UINT64_MAX
enum { ANSWERED_REGISTERS = 4 };

static inline size_t piece_room(size_t size) {
    return sizeof(struct buffer_piece) + ((size + 7) & ~(size_t)7);
}

/* What must be true for a call not to sleep, and not to need the supervisor. */
enum call_policy {
    POLICY_PLAIN,
    POLICY_READ,  /* It reads `length_argument` bytes from the descriptor in argument 0. */
    POLICY_WRITE, /* It writes them. */
    POLICY_FILE,  /* It changes the regular file in `length_argument`. */
    POLICY_SHORT, /* A signal could cut it short if `length_argument` were over a page. */
    POLICY_OPEN,  /* The path is in `length_argument`, and the flags follow it. */
    POLICY_QUERY, /* `length_argument`, which would point to a new value, is NULL. */
    POLICY_RANGE, /* It changes the memory that its first two arguments describe. */
    POLICY_MAP,
    POLICY_CLOSE,
    POLICY_NEVER, /* An exception to a later rule for the same call. */
};

/* `size` bytes at the argument's pointer, and `unit` more for each that the result counts. */
struct call_output {
    uint16_t size, unit;
    uint8_t argument, limit_argument;
    bool if_positive : 1, on_error : 1;
};

enum { RULE_OUTPUTS = 2, NO_ARGUMENT = 0xff };

struct call_rule {
    uint32_t key; /* It applies if the low half of `key_argument` is this, or has no key. */
    uint16_t number;
    uint8_t key_argument;
    uint8_t policy, length_argument;
    uint8_t strings;       /* One bit for each argument that is a string to keep for display. */
    uint8_t data_argument; /* Whose first bytes to keep for display. */
    bool needs_hook;
    uint8_t output_count;
    struct call_output outputs[RULE_OUTPUTS];
};

/* A descriptor's entry: its class, and above that the slot of its inode in `guarded`. */
enum descriptor_class { CLASS_UNKNOWN, CLASS_FILE, CLASS_DEVICE, CLASS_POLLED, CLASS_MASK = 3 };
enum { CLASS_NO_WRITES = 4, CLASS_STREAM = 8, CLASS_BITS = 4 };
enum { GUARD_SLOTS = 1 << (16 - CLASS_BITS), GUARD_OF_STREAM = 1 << 14 };

/* A file that is in the trace as a fixed object. */
struct known_file {
    uint64_t device, inode, size;
    struct timespec changed;
    uint64_t object;  /* 0 in a free slot. */
    uint64_t address; /* Where to map it, if it is a module; else 0. */
};

enum { KNOWN_FILES = 256, RULE_NUMBERS = 512, MOST_RULES = 128, MOST_CPUID_ANSWERS = 128 };

#define ANY_SUBLEAF UINT32_MAX

/* One copy for all tracees, which only the supervisor writes. */
struct runtime_shared {
    bool buffers_calls, watches_openings, avoids_fifos;
    uint32_t cpu;
    uint8_t first_rule[RULE_NUMBERS]; /* 0 for none. A call's rules follow each other. */
    struct call_rule rules[MOST_RULES];
    uint32_t cpuid_count;
    struct tracefmt_cpuid cpuid[MOST_CPUID_ANSWERS];
    struct known_file files[KNOWN_FILES]; /* By inode. */
    uint16_t guarded[GUARD_SLOTS];    /* By inode: how many files' writes matter, and streams'. */
    uint8_t edited[GUARD_SLOTS / 8];  /* By inode, a bit: a file of /proc whose reads must stop. */
    uint8_t watched[GUARD_SLOTS / 8]; /* The same for a file whose opening must. */
};
