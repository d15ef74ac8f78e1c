/* shortcut.h: events that an engine deals with by itself, with no stop.
 * Only the translated engine does; for the others these calls change nothing. */
#pragma once

#include "engine/engine.h"
#include "runtime/buffer.h"
#include "tracee/descriptors.h"
#include "tracee/inject.h"

/* ---- Recording ---- */

struct shortcut_event {
    struct tracefmt_event event; /* Without its task and its own ticks. */
    uint64_t ticks;              /* The task's in all. */
    bool needs_hook;             /* A successful call whose effects are still to be worked out. */
    bool precedes_opening; /* The task may since have opened a file, in a call that it stops for. */
    uint64_t object;       /* That it mapped, or 0. */
    struct tracefmt_effect *output; /* Of a write to a stream, which the sink must name. Or NULL. */
};

/* Takes the events that `task` has been through, in order, before the engine's call returns. */
typedef int shortcut_sink(struct task *task, struct shortcut_event *event);

/* Call it after the first image has started. With `calls`, system calls too are buffered, unless
 * the kernel refuses the seccomp filter that this needs. */
int shortcut_start(struct engine *engine, struct task *task, shortcut_sink *sink, bool calls);

/* From now on, every system call stops. */
void shortcut_stop_calls(struct engine *engine);

/* From now on, this one does. */
void shortcut_stop_call(struct engine *engine, int number);

/* Makes every change to a file stop, or with -1 takes that back. */
void shortcut_guard_file(struct engine *engine, ino_t inode, int change);

/* From now on, reads of this file of /proc stop. */
void shortcut_stop_reads(struct engine *engine, ino_t inode);

/* From now on, a call that has opened this file stops. */
void shortcut_stop_openings(struct engine *engine, ino_t inode);

/* From now on the opening of a FIFO stops, so that a task that sleeps there is not taken to run. */
void shortcut_avoid_fifos(struct engine *engine);

/* Lets a file be mapped with no stop, or with no `object` takes that back. */
void shortcut_know_file(struct engine *engine, const struct known_file *file);

/* Call it before a task runs, unless its space has last run with the same table, unchanged. */
int shortcut_set_descriptors(struct engine *engine, struct task *task,
                             const struct descriptors *table, bool buffers_output);

/* ---- Replay ---- */

/* Offers an upcoming event of `task`, at `ticks` in all, whose mapping effect, if it has one, is
 * made by `call`. If it is accepted, engine_run takes the task through it, and the task must be the
 * next to run. */
bool shortcut_offer(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                    uint64_t ticks, const struct injected_call *call);

/* Takes what the program's memory held for an OUTPUT effect of event `number`. It is not checked.
 */
typedef int shortcut_output_sink(void *context, uint64_t number,
                                 const struct tracefmt_effect *effect, const void *bytes);

/* From now on events with output are accepted too. It reaches `sink` at the task's next stop. */
void shortcut_accept_output(struct engine *engine, shortcut_output_sink *sink, void *context);

/* From now on, accepted events keep replay's copy of outside memory up to date. The caller must
 * close a task's windows (hot_places.h) when its mappings change. */
void shortcut_keep_copies(struct engine *engine);

/* Makes engine_run pause once the task is through what has been accepted. */
void shortcut_pause_at_end(struct engine *engine);

/* Whether an accepted event is still ahead, and if so the first one's number and ticks. */
bool shortcut_pending(const struct engine *engine, uint64_t *number, uint64_t *ticks);

/* Takes back the accepted events that are still ahead. */
void shortcut_withdraw(struct engine *engine);
