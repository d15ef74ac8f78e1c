/* tracefmt.h: reads and writes reprise traces. docs/trace-format.md specifies the bytes.
 * The library never prints or exits. A call that can fail returns a negative errno and fills the
 * error that it was given. A handle is used by one thread at a time.
 * An enum's values never change. A new one takes the next number, so order means nothing, and only
 * the count that ends some enums grows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TRACEFMT_VERSION = 1 };

/* ENOENT: no trace there. EPROTONOSUPPORT: a newer format. EBADMSG: damage. Others: the system's.
 */
struct tracefmt_error {
    int code;
    char message[1024];
};

/* ---- The header ---- */

enum tracefmt_tick_kind {
    TRACEFMT_TICKS_NONE = 0,
    TRACEFMT_TICKS_BRANCHES = 1, /* Retired Jcc, loop and jrcxz instructions, exactly. */
    TRACEFMT_TICKS_EVENT = 2,    /* Whatever the perf event `event` counts. */
};

/* Instructions whose results are in the trace. Those not named ran on the CPU itself. */
enum tracefmt_intercept {
    TRACEFMT_INTERCEPT_RDTSC = 1, /* rdtsc, rdtscp */
    TRACEFMT_INTERCEPT_CPUID = 2, /* cpuid */
    TRACEFMT_INTERCEPT_UNTRAPPED =
        4, /* rdrand, rdseed, rdpid, lsl, xgetbv; save areas normalised */
    TRACEFMT_INTERCEPT_VARIANCES = 8,   /* All that differs between CPUs of the header's level. */
    TRACEFMT_INTERCEPT_COMPONENTS = 16, /* xsavec and xrstor normalised too, and AMX state not. */
    TRACEFMT_INTERCEPT_TRAP_FLAG = 32,  /* An instruction that sets the trap flag is a trap. */
    TRACEFMT_INTERCEPT_COMPACT = 128,   /* None more. Hashes are linear, and frames have echoes. */
};

struct tracefmt_cpuid {
    uint32_t leaf, subleaf, eax, ebx, ecx, edx;
};

/* `count` ranges, `stride` bytes apart, that the program never maps. */
struct tracefmt_reserved {
    uint64_t start, length, stride, count;
};

struct tracefmt_header {
    uint32_t format_version; /* Set by the writer. */
    const char *recorder;    /* The name and version of the program that wrote it. */
    const char *const *command;
    size_t command_count;
    const char *directory; /* The working directory. */
    uint64_t start_ns;     /* Since the Unix epoch. */
    const char *counter;   /* "pmu", "soft", "step" or "none" */
    const char *event;     /* The perf event's name under "pmu", else empty. */
    enum tracefmt_tick_kind tick_kind;
    uint32_t intercepts;
    uint32_t cpu; /* The logical CPU that the program ran on. */
    uint64_t xcr0;
    const struct tracefmt_cpuid *cpuid; /* As the program saw it. Leaf 0xd is the XSAVE layout. */
    size_t cpuid_count;
    const struct tracefmt_reserved *reserved;
    size_t reserved_count;
};

/* ---- Events ---- */

struct tracefmt_registers {
    uint64_t general[16]; /* In encoding order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8... */
    uint64_t pc, flags, fs_base, gs_base;
};

/* Covers the general registers, both bases and DF. */
uint64_t tracefmt_register_hash(const struct tracefmt_registers *registers);

/* Covers the same, and moves by a constant step when the registers do, so it takes little room. */
static inline uint64_t tracefmt_linear_hash(const struct tracefmt_registers *registers) {
    const uint64_t factor = 0x9e3779b97f4a7c15, square = factor * factor;
    uint64_t even = registers->fs_base, odd = registers->gs_base;
    /* Products carry upwards only, so the high halves come in once more, as a low one. */
    uint32_t high = (uint32_t)(even >> 32);
    high = (high << 7 | high >> 25) + (uint32_t)(odd >> 32);
#ifdef __GNUC__
#pragma GCC unroll 8
#endif
    for (int i = 0; i < 16; i += 2) {
        even = even * square + registers->general[i];
        odd = odd * square + registers->general[i + 1];
        high = (high << 7 | high >> 25) + (uint32_t)(registers->general[i] >> 32);
        high = (high << 7 | high >> 25) + (uint32_t)(registers->general[i + 1] >> 32);
    }
    return ((even * factor + odd) * factor + high) * factor + (registers->flags & 0x400);
}

/* The hash that events have in a trace whose header has these `intercepts`. */
static inline uint64_t tracefmt_event_hash(uint32_t intercepts,
                                           const struct tracefmt_registers *registers) {
    return intercepts & TRACEFMT_INTERCEPT_COMPACT ? tracefmt_linear_hash(registers)
                                                   : tracefmt_register_hash(registers);
}

/* Names a file by what it holds. All zeros stands for no stored file: the bytes are all zero. */
struct tracefmt_content {
    uint64_t low, high;
};

enum tracefmt_event_kind {
    TRACEFMT_EVENT_START = 0,         /* A process that no event has made. */
    TRACEFMT_EVENT_SYSCALL = 1,       /* A whole call. `code` is its number. */
    TRACEFMT_EVENT_SYSCALL_ENTRY = 2, /* Other tasks ran during the call, or it never returned. */
    TRACEFMT_EVENT_SYSCALL_EXIT = 3,  /* Its return. */
    TRACEFMT_EVENT_INSTRUCTION = 4,   /* `code` is a tracefmt_instruction. */
    TRACEFMT_EVENT_SIGNAL = 5,        /* `code` is its number, `result` a tracefmt_disposition. */
    TRACEFMT_EVENT_PREEMPTION = 6,    /* The task stopped here to let others run. */
    TRACEFMT_EVENT_EXIT = 7,          /* `result` is the wait status. */
    TRACEFMT_EVENT_RESTART = 8, /* An interrupted call, numbered `code`, is to be made again. */
    TRACEFMT_EVENT_KINDS
};

enum tracefmt_instruction {
    TRACEFMT_RDTSC = 0,
    TRACEFMT_RDTSCP = 1,
    TRACEFMT_CPUID = 2,
    TRACEFMT_RDRAND = 3,
    TRACEFMT_RDSEED = 4,
    TRACEFMT_RDPID = 5,
    TRACEFMT_LSL = 6,
    TRACEFMT_XGETBV = 7,
    TRACEFMT_APPROXIMATION = 8, /* Such as rcpps or fsin, whose result is up to the CPU. */
    TRACEFMT_ACCESS = 9,        /* Any that touched memory which is shared with the outside. */
    TRACEFMT_OPERAND = 10,      /* The same, to be run on the bytes that the event gives. */
    TRACEFMT_INSTRUCTIONS
};

enum tracefmt_disposition {
    TRACEFMT_SIGNAL_HANDLED = 0,
    TRACEFMT_SIGNAL_FATAL = 1,
    TRACEFMT_SIGNAL_STOPS = 2,
};

/* How replay gets the task from its previous event to this one. */
enum tracefmt_reach {
    TRACEFMT_REACH_NOWHERE = 0, /* It does not run. */
    TRACEFMT_REACH_STOP = 1,    /* To its next system call, intercepted instruction or fault. */
    TRACEFMT_REACH_ARRIVAL = 2, /* To arrival number `arrivals` at `pc` since the last tick. */
    TRACEFMT_REACH_STATE = 3,   /* Until it is at `pc` with `registers` and the WATCH words. */
    TRACEFMT_REACHES
};

/* What replay does once the task is there, in order. Each names its member of tracefmt_effect. */
enum tracefmt_effect_kind {
    TRACEFMT_EFFECT_WRITE = 0,          /* write: `data` goes to memory, whatever its protection. */
    TRACEFMT_EFFECT_REGISTERS = 1,      /* `data` is a tracefmt_registers, perhaps unaligned. */
    TRACEFMT_EFFECT_VECTOR_STATE = 2,   /* `data` is an XSAVE area in standard form. */
    TRACEFMT_EFFECT_MAP = 3,            /* map */
    TRACEFMT_EFFECT_UNMAP = 4,          /* range */
    TRACEFMT_EFFECT_PROTECT = 5,        /* range: `value` is mprotect's PROT_ bits. */
    TRACEFMT_EFFECT_ADVISE = 6,         /* range: `value` is madvise's advice. */
    TRACEFMT_EFFECT_REMAP = 7,          /* remap */
    TRACEFMT_EFFECT_OBJECT = 8,         /* object: declares a mappable file. `data` is its path. */
    TRACEFMT_EFFECT_OBJECT_WRITE = 9,   /* change: `data` goes to `offset` of a mutable object. */
    TRACEFMT_EFFECT_OBJECT_RESIZE = 10, /* change: `offset` is the new size. */
    TRACEFMT_EFFECT_OBJECT_DROP = 11,   /* change: no later effect names the object. */
    TRACEFMT_EFFECT_OUTPUT = 12, /* output: memory that went to the recording's stdout or stderr. */
    TRACEFMT_EFFECT_OUTPUT_DATA = 13, /* output: the kernel itself copied `data` to `stream`. */
    TRACEFMT_EFFECT_SPAWN = 14,       /* spawn: `data` is the new task's tracefmt_registers. */
    TRACEFMT_EFFECT_IMAGE = 15,       /* image: an empty address space. `data` is the executable's
                                    path, then each argument, each ended by a zero byte. */
    TRACEFMT_EFFECT_STACK_LIMIT = 16, /* range: `length` is how far a growing mapping may reach. */
    TRACEFMT_EFFECT_WATCH = 17, /* range: the `length` bytes at `address` hold `value` here. */
    TRACEFMT_EFFECT_VECTOR_CHECK = 18, /* range: `value` is the hash of xmm0 to xmm15 here. */
    TRACEFMT_EFFECT_REBIND = 19,       /* rebind: a mapping shows `object` from now on. */
    TRACEFMT_EFFECT_OBJECT_CLEAR = 20, /* change: `length` bytes from `offset` become zeros. */
    /* Replay can ignore the rest. */
    TRACEFMT_EFFECT_ARGUMENT = 21,  /* argument: `data` is the start of what it pointed to. */
    TRACEFMT_EFFECT_SIGINFO = 22,   /* `data` is the kernel's siginfo_t. */
    TRACEFMT_EFFECT_NOTE = 23,      /* `data` is a warning that the recorder gave. */
    TRACEFMT_EFFECT_TIMING = 24,    /* timing: what happened shortly before the event was logged. */
    TRACEFMT_EFFECT_CHAOS = 25,     /* chaos: in the first event of a random schedule. */
    TRACEFMT_EFFECT_ORIGIN = 26,    /* origin: in each START of an extract. */
    TRACEFMT_EFFECT_AUXV = 27,      /* `data` is the auxiliary vector, if no stack shows it. */
    TRACEFMT_EFFECT_RESUME = 28,    /* resume: the task's state is built. `data` is its name. */
    TRACEFMT_EFFECT_CPU_NEEDS = 29, /* cpu_needs: the features that the run has needed so far. */
    TRACEFMT_EFFECT_KINDS
};

enum { TRACEFMT_MAP_SHARED = 1, TRACEFMT_MAP_GROWS_DOWN = 2 };
enum { TRACEFMT_REMAP_KEEP_OLD = 1 };
enum { TRACEFMT_OBJECT_MUTABLE = 1 };
enum { TRACEFMT_SPAWN_SHARES_MEMORY = 1 };
enum { TRACEFMT_IMAGE_UNRECORDED = 1 }; /* The program ran outside the recording. */
enum { TRACEFMT_IMAGE_INHERITED = 2 };  /* In an extract: an ancestor made the exec. */
enum { TRACEFMT_EFFECT_WORDS = 6 };

struct tracefmt_effect {
    enum tracefmt_effect_kind kind;
    union {
        uint64_t words[TRACEFMT_EFFECT_WORDS];
        struct {
            uint64_t address, task; /* Task 0 is the event's own. */
        } write;
        struct {
            uint64_t address, length, value;
        } range;
        struct {
            uint64_t address, length, value;
            uint64_t withheld; /* Rights that the program has too. Each use of them is an event. */
        } protect;
        struct {
            uint64_t address, length, protection, flags, object, offset; /* Object 0 is zeros. */
        } map;
        struct {
            uint64_t address, length, new_address, new_length, flags;
        } remap;
        struct {
            uint64_t id, size, flags;
            struct tracefmt_content content;
        } object;
        struct {
            uint64_t address, length, object, task;
        } rebind;
        struct {
            uint64_t object, offset, length;
        } change;
        struct {
            uint64_t stream, address, length, hash; /* Stream 1 or 2. The hash is XXH3-64. */
        } output;
        struct {
            uint64_t task, process, flags;
        } spawn;
        struct {
            uint64_t task; /* Its id from now on, which is also its process's. */
            uint64_t flags;
        } image;
        struct {
            uint64_t index;
        } argument;
        struct {
            uint64_t entered, returned, turn; /* Nanoseconds before `wall_ns`, or 0. */
        } timing;
        struct {
            uint64_t seed;
        } chaos;
        struct {
            uint64_t event, wall_ns; /* Where it begins in the trace that it was taken from. */
        } origin;
        struct {
            uint64_t parent; /* Of the task's process, or 0. */
        } resume;
        struct {
            uint64_t features; /* The bits are listed in the format's specification. */
        } cpu_needs;
    };
    const void *data;
    size_t size;
    /* Data that follows those bytes, and is not in memory. Only WRITE, OBJECT_WRITE and OUTPUT_DATA
     * have any: see tracefmt_writer_stage and tracefmt_reader_open_abridged. */
    struct {
        uint64_t size, position;
        void *source; /* The reader's. */
    } rest;
};

struct tracefmt_event {
    uint64_t number; /* From 1. Set by the reader. */
    enum tracefmt_event_kind kind;
    enum tracefmt_reach reach;
    uint32_t task;  /* The thread id while recording. */
    uint64_t ticks; /* Since this task's previous event. */
    uint64_t pc;    /* For a system call, the address after its instruction. */
    uint64_t arrivals;
    uint64_t register_hash; /* On reaching it, before any effect. See tracefmt_event_hash. */
    const struct tracefmt_registers *registers; /* The same in full, or NULL. */
    uint64_t wall_ns;                           /* Since the header's start_ns, or 0 if unknown. */
    uint64_t code;
    uint64_t arguments[6];
    int64_t result; /* For a system call, goes to rax before any effect. */
    const struct tracefmt_effect *effects;
    size_t effect_count;
};

/* A SYSCALL that differs in no more than this from the one before it, as in a loop that reads a
 * clock. Neither has a wall time or registers, nor any effect but one WRITE of one or two words. */
struct tracefmt_repeat {
    uint64_t ticks, register_hash;
    uint64_t words[2]; /* The WRITE's data. */
};

bool tracefmt_event_can_repeat(const struct tracefmt_event *event);

/* ---- Writing ---- */

struct tracefmt_writer;

/* Makes `path` a trace, with mode 0700. It may be an empty folder already. `store` is the folder
 * of files that traces share; with NULL, or if it cannot be written or is not the user's alone,
 * files are only copied. */
int tracefmt_writer_create(const char *path, const char *store,
                           const struct tracefmt_header *header, struct tracefmt_writer **writer,
                           struct tracefmt_error *error);

/* Copies the event. Encoding, compression and writing happen on other threads, in bounded memory.
 */
int tracefmt_writer_append(struct tracefmt_writer *writer, const struct tracefmt_event *event,
                           struct tracefmt_error *error);

/* The same as appending each, but quicker. `last` is the event that was appended last, which may
 * have had further effects then. */
int tracefmt_writer_repeat(struct tracefmt_writer *writer, const struct tracefmt_event *last,
                           const struct tracefmt_repeat *repeats, size_t count,
                           struct tracefmt_error *error);

/* Keeps data for the next event on disk, so that no event need fit in memory. An effect's `rest`
 * then names it by position and size. Stage in rising order: position 0 discards the earlier. If
 * nothing is staged, `rest` is ignored. */
int tracefmt_writer_stage(struct tracefmt_writer *writer, uint64_t position, const void *bytes,
                          size_t size, struct tracefmt_error *error);

/* Puts the first `size` bytes of `fd` in the trace. The file offset is left alone. Of a file that
 * has been added before, only the changes are stored. */
int tracefmt_writer_add_file(struct tracefmt_writer *writer, int fd, uint64_t size,
                             struct tracefmt_content *content, struct tracefmt_error *error);

/* The same for a copy of a file. Those with one `key` count as versions of one file. */
int tracefmt_writer_add_version(struct tracefmt_writer *writer, uint64_t key, int fd, uint64_t size,
                                struct tracefmt_content *content, struct tracefmt_error *error);

/* Ends the current frame, so that the events so far survive a crash. Does not wait for the disk. */
int tracefmt_writer_flush(struct tracefmt_writer *writer, struct tracefmt_error *error);

/* Writes what is left and frees the writer, even on failure. */
int tracefmt_writer_close(struct tracefmt_writer *writer, bool complete,
                          struct tracefmt_error *error);

/* Frees the writer and removes all that it made, for a recording that never started. */
void tracefmt_writer_discard(struct tracefmt_writer *writer);

/* ---- Reading ---- */

struct tracefmt_reader;

struct tracefmt_summary {
    bool complete;
    uint64_t events, ticks, threads, processes, wall_ns;
    int64_t status; /* The first process's wait status, or -1 if its end is not in the trace. */
};

int tracefmt_reader_open(const char *path, struct tracefmt_reader **reader,
                         struct tracefmt_error *error);

/* The same, but no event is too large to be read in a few megabytes. One that is larger has only
 * the first bytes of some effects in `data`, and counts the others in `rest.size`. */
int tracefmt_reader_open_abridged(const char *path, struct tracefmt_reader **reader,
                                  struct tracefmt_error *error);

/* Gives all the data of an effect of the event last read, piece by piece. Start with `*piece` as
 * zeros. Returns 1 with the next piece, which lives until the next call, or 0 after the last. */
struct tracefmt_piece {
    uint64_t offset; /* In the effect's data. */
    const void *bytes;
    size_t size;
};
int tracefmt_effect_next_piece(const struct tracefmt_effect *effect, struct tracefmt_piece *piece,
                               struct tracefmt_error *error);

void tracefmt_reader_close(struct tracefmt_reader *reader);

/* Lives as long as the reader. */
const struct tracefmt_header *tracefmt_reader_header(const struct tracefmt_reader *reader);

/* False if the recording was cut off, or was still going when the reader opened. */
bool tracefmt_reader_was_closed(const struct tracefmt_reader *reader);

/* Whether its recording was still going then. */
bool tracefmt_reader_is_live(const struct tracefmt_reader *reader);

bool tracefmt_reader_is_ring(const struct tracefmt_reader *reader);

/* A reader sees a trace as it was when that reader opened. If the trace is being recorded, this
 * makes all that the process reads of it from now on see it as it is now. It ends any earlier hold,
 * and with NULL does no more. Call it while no other thread is opening a trace. */
void tracefmt_hold(const char *path);

/* Quick for a trace that was closed; otherwise reads the events that its index does not cover.
 * Keeps the reader's place. */
int tracefmt_reader_summary(struct tracefmt_reader *reader, struct tracefmt_summary *summary,
                            struct tracefmt_error *error);

/* The features of all CPU_NEEDS effects, or 0 if there are none. It costs what the summary does. */
int tracefmt_reader_cpu_needs(struct tracefmt_reader *reader, uint64_t *features,
                              struct tracefmt_error *error);

/* Returns 1 with an event that lives until the next call, or 0 after the last whole one. */
int tracefmt_reader_next(struct tracefmt_reader *reader, const struct tracefmt_event **event,
                         struct tracefmt_error *error);

/* Reads up to `most` events that repeat the one just read, each of at most `most_ticks`, and
 * returns how many. It may leave any of them to tracefmt_reader_next. Ends the life of that event.
 */
size_t tracefmt_reader_repeats(struct tracefmt_reader *reader, struct tracefmt_repeat *repeats,
                               size_t most, uint64_t most_ticks);

/* Has another thread decode the events that follow, until a seek moves the reader. That thread gets
 * the caller's present affinity. Only the speed changes, but a forked child must not use or close
 * the reader. Ends the life of the event last read. */
void tracefmt_reader_read_ahead(struct tracefmt_reader *reader);

/* Makes event `number` the next one read, or the end if it is one more than the last. Ends the life
 * of the event last read. It decompresses at most one frame, and none if it stays in this one.
 * Any other number gives ERANGE and leaves the reader at the end. After a failure to read, the
 * events that are intact can still be sought. */
int tracefmt_reader_seek(struct tracefmt_reader *reader, uint64_t number,
                         struct tracefmt_error *error);

/* Has `watcher` called with each event that the reader reads, also while it verifies the trace or
 * works out its summary: to show progress, for example. NULL ends that. */
typedef void tracefmt_watcher(void *context, const struct tracefmt_event *event);
void tracefmt_reader_watch(struct tracefmt_reader *reader, tracefmt_watcher *watcher,
                           void *context);

/* Returns a read-only descriptor for a file of the trace, after checking its content. */
int tracefmt_reader_open_file(struct tracefmt_reader *reader, struct tracefmt_content content,
                              struct tracefmt_error *error);

/* A text file in the trace's folder, for what the recorder could not say on its standard error. */
#define TRACEFMT_MESSAGES "messages"

/* Checks every byte of the trace but its index, and that it holds each file that an event names.
 * Keeps the reader's place. */
int tracefmt_reader_verify(struct tracefmt_reader *reader, struct tracefmt_summary *summary,
                           struct tracefmt_error *error);

/* Checks only the packed files, and returns how many there are. Call it before using any. */
int tracefmt_reader_verify_packed(struct tracefmt_reader *reader, struct tracefmt_error *error);

/* ---- The index: an optional file that says what the events come to ---- */

struct tracefmt_index {
    uint64_t events; /* How many it covers, from the first. */
    void *outline;   /* The library only keeps these bytes. */
    size_t size;
};

/* Flushes, and then replaces the index with one of all the events so far. */
int tracefmt_writer_save_index(struct tracefmt_writer *writer, const struct tracefmt_index *index,
                               struct tracefmt_error *error);

/* Opens an abridged reader that keeps others from changing the trace, and can save an index.
 * Fails with EBUSY while the trace is being recorded, packed or indexed. */
int tracefmt_reader_open_locked(const char *path, struct tracefmt_reader **reader,
                                struct tracefmt_error *error);

/* Replaces the index with one of all the events, and leaves the reader at the end. */
int tracefmt_reader_save_index(struct tracefmt_reader *reader, const struct tracefmt_index *index,
                               struct tracefmt_error *error);

/* Seeks to the first event that it does not cover. The caller frees `outline`. Fails with ENOENT if
 * there is none, and with ERANGE if it covers events that the reader does not have. */
int tracefmt_reader_load_index(struct tracefmt_reader *reader, struct tracefmt_index *index,
                               struct tracefmt_error *error);

/* ---- Packing: files for debuggers, in two folders of the trace ---- */

#define TRACEFMT_SOURCES "sources"
#define TRACEFMT_DEBUG "debug"

struct tracefmt_packer;

/* Fails with EBUSY while the trace is being recorded, packed or indexed. */
int tracefmt_packer_open(const char *path, struct tracefmt_packer **packer,
                         struct tracefmt_error *error);

/* `name` is a path below one of the two folders, such as "sources/home/a.c". */
bool tracefmt_packer_has(const struct tracefmt_packer *packer, const char *name);

/* Copies `fd`, or makes an empty file if that is -1, and returns 1. Returns 0 if the trace has a
 * sound file of that name. A damaged one is mended if `fd` holds what it did, and else is EBADMSG.
 * A name with an empty, "." or ".." part is EINVAL. */
int tracefmt_packer_add(struct tracefmt_packer *packer, const char *name, int fd,
                        struct tracefmt_error *error);

/* Lists the added files in the trace and frees the packer, even on failure. */
int tracefmt_packer_close(struct tracefmt_packer *packer, struct tracefmt_error *error);

/* ---- Removing ---- */

/* A file in which debuggers keep their own notes. It goes with the trace. */
#define TRACEFMT_CHECKPOINTS "checkpoints"

/* Removes only what was packed, even if it is damaged. */
int tracefmt_remove_packed(const char *path, struct tracefmt_error *error);

/* Removes a trace, even a damaged or newer one. Fails with ENOENT if `path` is no trace, and with
 * EBUSY while it is being written. Other files in the folder stay, and give ENOTEMPTY. */
int tracefmt_remove(const char *path, struct tracefmt_error *error);

/* Frees the files of `store` that belonged to traces which have been deleted by other means. That
 * takes one look for each trace. A writer does it when it ends. */
void tracefmt_store_sweep(const char *store);

/* Removes the files of `store` that no trace links. Safe while recordings use the store. */
int tracefmt_store_prune(const char *store, struct tracefmt_error *error);

/* ---- Snapshots: optional files, each with the state of some threads and all that they map ---- */

struct tracefmt_snapshot_thread {
    uint32_t id, process;
    uint64_t ticks;  /* The sum of all its events' ticks, through any exec. */
    uint64_t serial; /* Kept only in a ring. No other thread of the recording has it. */
};

/* The first two fields name a snapshot within its trace. */
struct tracefmt_snapshot_label {
    uint64_t event;  /* The state is that after this event's effects. */
    uint32_t thread; /* One of its threads. */
    const struct tracefmt_snapshot_thread *threads;
    size_t thread_count;
    const uint64_t *objects; /* The ids of the trace's mutable objects that it holds. */
    size_t object_count;
};

struct tracefmt_snapshot_list {
    struct tracefmt_snapshot_label *labels; /* In the order of their events. */
    size_t count;
};

/* Reads no memory, and leaves out a snapshot whose label is damaged. If the recording was cut off,
 * one may lie past its last event. Free the list even on failure. */
int tracefmt_snapshot_list(const char *path, struct tracefmt_snapshot_list *list,
                           struct tracefmt_error *error);
void tracefmt_snapshot_list_free(struct tracefmt_snapshot_list *list);

/* Gives the size of all their files. */
int tracefmt_snapshot_measure(const char *path, uint64_t *bytes, struct tracefmt_error *error);

struct tracefmt_snapshot;

/* Checks all its bytes first, so damage (EBADMSG) is found before any event is given out. */
int tracefmt_snapshot_open(const char *path, const struct tracefmt_snapshot_label *label,
                           struct tracefmt_snapshot **snapshot, struct tracefmt_error *error);

/* As tracefmt_reader_next. The events build the state from nothing, as a trace of their own would.
 * All have reach NOWHERE, the snapshot's event number, and no `rest`. In this order:
 *
 * - START, with an OBJECT for each object that is mapped or in the label. Mutable ones start as
 *   zeros. Shared anonymous memory is one too, with an id from TRACEFMT_SNAPSHOT_OBJECTS up. Its
 *   first effect is an IMAGE with no data. The events that follow are PREEMPTIONs.
 * - A SPAWN of a process for each further address space.
 * - For each space: IMAGE with no data, STACK_LIMIT, MAP, PROTECT and ADVISE; and a SPAWN for each
 *   further thread or process that shares it.
 * - REGISTERS and VECTOR_STATE for each thread, or an EXIT event for a leader that has ended.
 * - OBJECT_WRITE and WRITE, at most TRACEFMT_CHUNK_BYTES in an event. */
int tracefmt_snapshot_next(struct tracefmt_snapshot *snapshot, const struct tracefmt_event **event,
                           struct tracefmt_error *error);
void tracefmt_snapshot_close(struct tracefmt_snapshot *snapshot);

#define TRACEFMT_SNAPSHOT_OBJECTS ((uint64_t)1 << 62)

/* Checks every byte of every snapshot, and returns how many there are. */
int tracefmt_snapshot_verify(const char *path, struct tracefmt_error *error);

enum {
    TRACEFMT_PAGE_BYTES = 4096,
    TRACEFMT_CHUNK_PAGES = 128,
    TRACEFMT_CHUNK_BYTES = TRACEFMT_CHUNK_PAGES * TRACEFMT_PAGE_BYTES,
};

/* Some pages of an object, or with object 0 of a task's memory. Bit n of the mask stands for the
 * nth page from `start`. */
struct tracefmt_pages {
    uint32_t task;
    uint64_t object, start;
    uint64_t mask[TRACEFMT_CHUNK_PAGES / 64];
    uint32_t size; /* Of those pages together. Only an object's last may be short. */
};

struct tracefmt_snapshot_writer;

/* Removes the snapshots that the trace has. The caller holds the trace's lock, by a writer or a
 * locked reader. */
int tracefmt_snapshot_writer_open(const char *path, struct tracefmt_snapshot_writer **writer,
                                  struct tracefmt_error *error);

/* Opens a further writer while that one is open, perhaps in another process. Each has a number of
 * its own, from 1. It removes nothing, and shares no pages with the others. */
int tracefmt_snapshot_writer_join(const char *path, uint32_t number,
                                  struct tracefmt_snapshot_writer **writer,
                                  struct tracefmt_error *error);
void tracefmt_snapshot_writer_close(struct tracefmt_snapshot_writer *writer);

/* Begin a snapshot, add its events and then its pages, and commit it: only then do readers see it.
 * After any failure, abandon it. Pages that the trace has already take no more room. Those that
 * are added in a hurry are compressed less. */
int tracefmt_snapshot_begin(struct tracefmt_snapshot_writer *writer,
                            const struct tracefmt_snapshot_label *label,
                            struct tracefmt_error *error);
int tracefmt_snapshot_add_event(struct tracefmt_snapshot_writer *writer,
                                const struct tracefmt_event *event, struct tracefmt_error *error);
int tracefmt_snapshot_add_pages(struct tracefmt_snapshot_writer *writer,
                                const struct tracefmt_pages *pages, const void *bytes, bool hurries,
                                struct tracefmt_error *error);
int tracefmt_snapshot_commit(struct tracefmt_snapshot_writer *writer, struct tracefmt_error *error);
void tracefmt_snapshot_abandon(struct tracefmt_snapshot_writer *writer);

/* Removes one that this writer has committed, and the pages that no other has. */
void tracefmt_snapshot_remove(struct tracefmt_snapshot_writer *writer, uint64_t event,
                              uint32_t thread);

bool tracefmt_snapshot_exists(struct tracefmt_snapshot_writer *writer, uint64_t event,
                              uint32_t thread);

/* The room that the latest to be begun has added. */
uint64_t tracefmt_snapshot_added_bytes(const struct tracefmt_snapshot_writer *writer);

/* The room that they take on disk, with the one under way. */
uint64_t tracefmt_snapshot_writer_bytes(const struct tracefmt_snapshot_writer *writer);

/* ---- Rings: traces whose beginning can be dropped while they are written ----
 *
 * A ring is a series of laps, and a reader sees it from the start of the oldest. Each lap but the
 * first has a head, which builds the state of every process from snapshots. Those need not be of
 * one moment: the lap's bridge has what each process did from its snapshot until the lap was cut.
 */

/* As tracefmt_writer_create. It uses no store and no patches, and the writer cannot save an index.
 */
int tracefmt_ring_create(const char *path, const struct tracefmt_header *header,
                         struct tracefmt_writer **writer, struct tracefmt_error *error);

/* As tracefmt_snapshot_writer_open. Its labels have the events and ticks of the whole recording.
 * The calls below may use it while another thread writes a snapshot. */
int tracefmt_ring_open_snapshots(const char *path, struct tracefmt_snapshot_writer **snapshots,
                                 struct tracefmt_error *error);

/* Begin a lap, cut it, add its pages, and commit it. After any failure, abandon it. The two writers
 * can only append and repeat: the head until the commit, and the bridge until the cut. The head has
 * its first START by the cut, and that process lives then. Its times will count from `wall_ns`. */
int tracefmt_ring_begin_lap(struct tracefmt_writer *writer, uint64_t wall_ns,
                            struct tracefmt_writer **head, struct tracefmt_writer **bridge,
                            struct tracefmt_error *error);
int tracefmt_ring_cut(struct tracefmt_writer *writer, struct tracefmt_error *error);
int tracefmt_ring_commit_lap(struct tracefmt_writer *writer, struct tracefmt_error *error);
void tracefmt_ring_abandon_lap(struct tracefmt_writer *writer,
                               struct tracefmt_snapshot_writer *snapshots);

/* Lets the bridge's next event use the data that has been staged for the writer's next. */
int tracefmt_ring_share_staged(struct tracefmt_writer *writer, struct tracefmt_writer *bridge,
                               struct tracefmt_error *error);

/* Gives the head the events that write a committed snapshot's pages, with `anonymous_shift` added
 * to the ids of its shared anonymous memory. The pages take no more room, and go with the lap. */
int tracefmt_ring_add_pages(struct tracefmt_writer *writer,
                            struct tracefmt_snapshot_writer *snapshots, uint64_t event,
                            uint32_t thread, uint64_t anonymous_shift,
                            struct tracefmt_error *error);

/* Drops the oldest of two or more, with the snapshots and stored files that no other needs. What a
 * reader has open stays on disk until a later sweep, but no longer counts. */
int tracefmt_ring_drop_lap(struct tracefmt_writer *writer,
                           struct tracefmt_snapshot_writer *snapshots,
                           struct tracefmt_error *error);
void tracefmt_ring_sweep(struct tracefmt_writer *writer,
                         struct tracefmt_snapshot_writer *snapshots);

/* The room that it takes on disk, besides its snapshots. */
struct tracefmt_ring_usage {
    uint64_t event_bytes, file_bytes;
};
struct tracefmt_ring_usage tracefmt_ring_usage(const struct tracefmt_writer *writer);
