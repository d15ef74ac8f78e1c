/* buffer.h: the supervisor's side of the runtime: its image, its shared tables and its buffers.
 * One memory file holds the image, the files, a baton for each engine, and a slot for each address
 * space that has run.
 * A slot is empty at every stop, so spaces can share one when there is no room for more. */
#pragma once

#include "engine/shortcut.h"
#include "runtime/buffer.h"
#include "tracee/space.h"

/* The slot of one address space, as we map it. Its tasks can write all of it. */
struct buffer {
    struct runtime *runtime;
    off_t offset; /* In the file. */
    struct runtime_data *data;
    uint8_t *records;
    unsigned spaces;
    size_t sent; /* In replay: how far it has the offers. */
};

struct fetched_output {
    const struct space *space; /* A fork gets its buffer only when it runs. */
    uint32_t thread;           /* As in the trace. */
    uint64_t number;
    struct tracefmt_effect effect;
    size_t offset; /* Of its bytes in the buffer. */
};

/* In replay: the records for the tasks that run next, whose spaces are sent copies. */
struct offers {
    uint8_t *records;
    size_t served, latest, end;       /* Offsets in `records`. */
    struct repeated_record spelt_out; /* The next, if that is a repeat. */
    struct task *last;                /* Of the last record. */
    VEC(struct task *) successors;    /* Each that is handed the baton, once. */
    uint32_t thread;                  /* Of the event that is being offered. */
    struct map known_successors, known_spins;
    const struct space *written_space; /* Or NULL, whenever mappings may have changed. */
    struct range written;              /* A writable mapping there. */
    unsigned handovers;
    int64_t reach;
    bool pause_at_end, keeps_copies, accepts_spins, has_spins, has_asked_cpu;
    uint64_t loadable_states; /* That a record may set. With none it cannot jump. */
    struct save_layout layout;
    shortcut_output_sink *output_sink; /* Or NULL. */
    void *output_context;
    VEC(struct fetched_output) outputs; /* Those not yet handed over. */
};

/* What the runtimes of sibling engines share. It is the eldest's. */
struct runtime_commons {
    int file;
    off_t file_bytes;
    struct map marks;    /* Its slots are those of `files`. */
    unsigned last_known; /* The place that was last given out. */
};

struct runtime {
    struct runtime_commons *commons, own_commons;
    struct runtime_shared *shared;
    struct runtime_files *files;
    VEC(struct buffer *) buffers;
    const struct shortcut_recorder *recorder; /* NULL in replay. */
    size_t drained;                           /* How far it has been given the records. */

    struct baton *baton;
    off_t baton_offset;
    struct task *seated[SEATS];
    unsigned full_seats; /* None is free up to this one. */
    bool is_lent;
    uint64_t lent_ns, clearings;
    struct turn turn; /* Whose records are being read. */
    struct offers offers;
};

int runtime_create(struct engine *engine);

/* Every space must have been released. */
void runtime_destroy(struct runtime *runtime);

/* Adds to the runtime's file, which tracees may map writable. NULL if there is no room. */
uint8_t *runtime_share(struct runtime *runtime, off_t bytes, off_t *offset);

/* Maps such a part. If that fails, the task is as it was. */
int buffer_map_shared(struct task *task, tracee_address address, size_t bytes, off_t offset);

/* Maps the runtime into a new image. */
int buffer_start_image(struct runtime *runtime, struct task *task);

/* A fork still shows its parent's slot. Call this before it runs, to give it its own. */
int buffer_attach(struct runtime *runtime, struct task *task);

/* Sets the buffer's part of `data`, before the task runs. */
void buffer_prepare(struct task *task, struct runtime_data *data);

/* In replay: brings its copy of the offers up to date, and ends those. */
void buffer_send_offers(struct buffer *buffer);
void buffer_clear_offers(struct runtime *runtime);

/* After it has run and left the buffer's cursor there. */
int buffer_collect(struct task *task, uint64_t cursor);

/* Hands the records up to `end` to the sink. */
int buffer_drain(struct task *task, uint64_t end);

/* After RUNTIME_ENTERING_HANDLER and buffer_drain: does all of that, for the call logged there. */
int buffer_enter_handler(struct task *task, uint64_t call_offset);

/* Hands the output of the records that have been served to its sink. */
int buffer_hand_over_output(struct offers *offers);

/* The failure for a buffer that makes no sense. */
int buffer_damaged(const struct task *task);

/* In replay, serves the next record if the task has come to it outside the cache, as by
 * int 0x80. The stop then becomes a pause. */
int buffer_serve(struct task *task, struct stop *stop);

/* In replay, serves the records that need no code to run, such as a change of `stop->task`. Returns
 * 1 if there were any. */
int buffer_serve_turns(struct stop *stop);

/* As buffer_serve for a fault, if the record is an operand's that the runtime has not served. */
int buffer_serve_operand(struct engine *engine, struct task *task, struct stop *stop);

/* Gives the usual address of each function that there is, once the vdso has been moved. */
void vdso_find_functions(uint32_t addresses[VDSO_FUNCTIONS]);

/* Lets the runtime answer this cpuid from now on. */
void runtime_learn_cpuid(struct runtime *runtime, struct tracefmt_cpuid answer);
