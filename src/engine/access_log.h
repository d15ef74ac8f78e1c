/* access_log.h: tells a reader of the memory that a replay touches, and of its calls, in order.
 * By the time an engine's call returns, the reader has had all notes. It may get one twice, or
 * once more long before its instruction runs, if the task has stopped just there. */
#pragma once

#include "engine/engine.h"
#include "translate/access_log.h"

struct access_notes {
    struct task *task;
    const uint8_t *start, *end; /* The program can write here too, so trust no kind or size. */
    uint64_t tick_base; /* Less a note's budget and credit, the task's ticks at its instruction. */
};

struct access_reader {
    void *context;
    int (*follow)(void *context, const struct access_notes *notes);
};

/* Call it before the tracer starts. `reader` must outlive the engine. */
void engine_log_accesses(struct engine *engine, const struct access_reader *reader);
