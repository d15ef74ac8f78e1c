/* buffer.h: the supervisor's side of the runtime: its image, its shared tables and its buffers.
 * One memory file holds the image, and after it a slot for each address space that has run.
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
};

struct fetched_output {
    uint64_t number;
    struct tracefmt_effect effect;
    size_t offset; /* Of its bytes in the buffer. */
};

/* In replay: the records for the task that runs next, which it is sent a copy of. */
struct offers {
    uint8_t *records;
    size_t served, sent, end; /* Offsets in `records`. */
    const struct buffer *sent_to;
    bool pause_at_end, keeps_copies;
    shortcut_output_sink *output_sink; /* Or NULL. */
    void *output_context;
    VEC(struct fetched_output) outputs; /* Those not yet handed over. */
};

struct runtime {
    int file;
    off_t file_bytes;
    struct runtime_shared *shared;
    VEC(struct buffer *) buffers;
    shortcut_sink *sink;
    struct offers offers;
};

int runtime_create(struct engine *engine);

/* Every space must have been released. */
void runtime_destroy(struct runtime *runtime);

/* Maps the runtime into a new image. */
int buffer_start_image(struct runtime *runtime, struct task *task);

/* A fork still shows its parent's slot. Call this before it runs, to give it its own. */
int buffer_attach(struct runtime *runtime, struct task *task);

/* Sets the buffer's part of `data`, before the task runs. */
void buffer_prepare(struct task *task, struct runtime_data *data);

/* After it has run and left the buffer's cursor there. */
int buffer_collect(struct task *task, uint64_t cursor);

/* Hands the records up to `end` to the sink. */
int buffer_drain(struct task *task, uint64_t end);

/* Hands the output of the records that have been served to its sink. */
int buffer_hand_over_output(const struct buffer *buffer);

/* The failure for a buffer that makes no sense. */
int buffer_damaged(const struct task *task);

/* In replay, serves the next record if the task has come to it outside the cache, as by
 * int 0x80. The stop then becomes a pause. */
int buffer_serve(struct task *task, struct stop *stop);

/* The same for a fault, if the record is an operand's that the runtime has not served. */
int buffer_serve_operand(struct engine *engine, struct task *task, struct stop *stop);

/* Lets the runtime answer this cpuid from now on. */
void runtime_learn_cpuid(struct runtime *runtime, struct tracefmt_cpuid answer);
