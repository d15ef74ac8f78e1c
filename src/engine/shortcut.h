/* shortcut.h: events that an engine deals with by itself, with no stop.
 * Only the translated engine does; for the others these calls change nothing. */
#pragma once

#include "engine/engine.h"
#include "runtime/baton.h"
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
    const struct turn *turn;        /* That a return begins, and an entry or a preemption ends. */
    struct tracefmt_effect *output; /* Of a write to a stream, which the sink must name. Or NULL. */
    /* The events that follow it, if it is a call that the vdso has. */
    const struct tracefmt_repeat *repeats;
    size_t repeat_count;
    uint64_t repeat_ticks; /* Theirs together. */
};

/* With `patience_ns` a thread may go away, as runtime/baton.h describes. Any that is away may then
 * take a turn, unless its space has not run for longer than that, or has been held back. */
struct turn_terms {
    uint64_t patience_ns;
    struct range room; /* Scratch memory for the outputs of a call that sleeps. */
    bool gives_way;    /* When it spins. */
    bool has_rivals;   /* A thread is ready that only the supervisor can resume. */
};

struct shortcut_recorder {
    /* Takes the events that tasks have been through, in order, before the engine's call returns. */
    int (*take_event)(struct task *task, struct shortcut_event *event);
    void (*set_terms)(struct task *task, struct turn_terms *terms); /* Each time it is resumed. */
    void (*begin_turn)(struct task *task, uint64_t ns); /* Ahead of a returning thread's events. */
};

/* Call it if files are to be marked before the first image has started. */
int shortcut_prepare(struct engine *engine);

/* Call it after the first image has started. With `calls`, system calls too are buffered, unless
 * the kernel refuses the seccomp filter that this needs. */
int shortcut_start(struct engine *engine, struct task *task,
                   const struct shortcut_recorder *recorder, bool calls);

/* For a new image whose vdso, with its data, is these `parts` and starts at `code`. Fills in up to
 * `count` calls that move it out of the program's sight, and returns how many are still to be made.
 * With none, the caller unmaps what is left. */
int shortcut_keep_vdso(struct engine *engine, struct task *task, tracee_address code,
                       const struct range *parts, size_t count, struct injected_call *calls);

/* From now on, every system call stops. */
void shortcut_stop_calls(struct engine *engine);

/* From now on, this one does. */
void shortcut_stop_call(struct engine *engine, int number);

/* Gives a file one of the marks of runtime/buffer.h, or with its negative takes that back. */
void shortcut_mark_file(struct engine *engine, dev_t device, ino_t inode, int64_t change);

/* From now on, reads of this file of /proc stop. */
void shortcut_stop_reads(struct engine *engine, dev_t device, ino_t inode);

/* From now on the opening of a FIFO stops, so that a task that sleeps there is not taken to run. */
void shortcut_avoid_fifos(struct engine *engine);

/* Lets a file be mapped with no stop, or with no `object` takes that back. */
void shortcut_know_file(struct engine *engine, const struct known_file *file);

/* Call it before a task runs, unless its space has last run with the same table, unchanged. */
int shortcut_set_descriptors(struct engine *engine, struct task *task,
                             const struct descriptors *table, bool buffers_output);

/* From now on a read that could sleep stops: a socket may poll as ready below its SO_RCVLOWAT. */
void shortcut_note_low_mark(struct engine *engine);

/* While sibling engines may be running, calls stop if another process could see what they do. */
void shortcut_note_company(struct engine *engine, bool has_company);

/* For each call that stops. Once a file has been locked, others can see any close. */
void shortcut_note_call(struct engine *engine, uint64_t number, const uint64_t *arguments);

/* How much room the task has lacked to go away. */
uint64_t shortcut_wanted_room(const struct engine *engine, const struct task *task);

/* How many turns there have been in the run that is under way. */
uint32_t shortcut_turns(const struct engine *engine);

/* The tasks that are away and wait for a turn, round and round. With NULL for `after`, it starts
 * after the one that last had a turn. */
struct task *shortcut_next_on_bench(const struct engine *engine, const struct task *after);
bool shortcut_is_on_bench(const struct engine *engine, const struct task *task);

struct claimed_call {
    struct syscall_call issued; /* With its result. */
    bool uses_room;
    uint64_t returned_ns;
};

/* Stops a task that is away, and ends its absence. `stop` is a pause or a signal. */
int shortcut_claim(struct engine *engine, struct task *task, struct stop *stop,
                   struct claimed_call *call);

/* ---- Both ---- */

/* No thread of the task's space, or with NULL of any, comes back until one has been run there. Call
 * it before changing what the runtime has been told, or what is mapped. */
void shortcut_hold_back(struct engine *engine, const struct task *task);

/* ---- Replay ---- */

/* Offers an upcoming event of `task`, at `ticks` in all, whose mapping effect, if it has one, is
 * made by `call`. If it is accepted, engine_run takes the task through it. The task of the first
 * such event must be the next to run, and the run may stop in that of any other. */
bool shortcut_offer(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                    uint64_t ticks, const struct injected_call *call);

/* How many repeats of the event just accepted there is room for. */
size_t shortcut_room_for_repeats(const struct engine *engine);

/* Accepts those too, and returns their ticks together. */
uint64_t shortcut_offer_repeats(struct engine *engine, const struct tracefmt_repeat *repeats,
                                size_t count);

/* Takes what the program's memory held for an OUTPUT effect of event `number`. It is not checked.
 */
typedef int shortcut_output_sink(void *context, uint32_t thread, uint64_t number,
                                 const struct tracefmt_effect *effect, const void *bytes);

/* From now on events with output are accepted too. It reaches `sink` at the task's next stop. */
void shortcut_accept_output(struct engine *engine, shortcut_output_sink *sink, void *context);

/* From now on, accepted events keep replay's copy of outside memory up to date. The caller must
 * close a task's windows (hot_places.h) when its mappings change. */
void shortcut_keep_copies(struct engine *engine);

/* From now on events are accepted that make a thread pause in a spin. */
void shortcut_accept_spins(struct engine *engine);

/* A thread whose turn comes in the middle of a run may run this many ticks without a stop. */
void shortcut_set_reach(struct engine *engine, uint64_t ticks);

/* From now on the return from a handler is accepted, and so is a signal that directly follows an
 * accepted call. A task that stops short of such an event must be run on through it. */
void shortcut_accept_signals(struct engine *engine);

/* Makes engine_run pause once the task is through what has been accepted. */
void shortcut_pause_at_end(struct engine *engine);

/* Whether an accepted event is still ahead, and if so the first one's number and ticks. */
bool shortcut_pending(const struct engine *engine, uint64_t *number, uint64_t *ticks);

/* Takes back the accepted events that are still ahead. */
void shortcut_withdraw(struct engine *engine);
