/* child.h: a gated process that holds one image and nothing else, stopped at its start.
 * It has run no instruction since its exec, so it has no rseq area, robust list or handler. */
#pragma once

#include "engine/engine.h"
#include "measure/snippet/image.h"
#include "tracee/tracer.h"

/* What all the children of one measurement share. */
struct snippet_bench {
    struct tracer tracer;
    unsigned cpu;
    uint64_t timeout_ns, deadline_ns;
    unsigned children; /* So far. Only the first one's output is shown. */
};

int snippet_bench_start(struct snippet_bench *bench, unsigned cpu, uint64_t timeout_ns);
void snippet_bench_finish(struct snippet_bench *bench);

/* Whether the last child has had its time. An interruptible run stops by itself then. */
bool snippet_bench_is_late(const struct snippet_bench *bench);

/* Maps reprise's low range too, if asked. On failure the message names the step, and no child is
 * left. Otherwise end it with tracer_remove. */
int snippet_child_start(struct snippet_bench *bench, const struct snippet_image *image,
                        bool with_low_range, struct task **child);

/* Runs the system call instruction at `registers->pc`, where it lies. Only the bench's deadline
 * cuts it short. The result is in the task's `kernel` registers. */
int snippet_child_call(struct task *child, const struct tracefmt_registers *registers);
