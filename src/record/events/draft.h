/* draft.h: puts an event together, and appends it to the trace. There is one draft at a time. */
#pragma once

#include "record/state/recorder.h"

/* The event is at the thread's present position. The caller fills in the rest of the result. */
struct tracefmt_event *draft_begin(struct thread *thread, enum tracefmt_event_kind kind,
                                   enum tracefmt_reach reach);

/* Copies the effect and its data, and keeps the model of the address space in step. `mapped` is the
 * object of a MAP, or NULL. */
void draft_add(struct recorder *recorder, struct tracefmt_effect effect, struct object *mapped);
#define EFFECT(name, ...) ((struct tracefmt_effect){.kind = TRACEFMT_EFFECT_##name, __VA_ARGS__})
#define DRAFT(recorder, ...) draft_add(recorder, EFFECT(__VA_ARGS__), NULL)
#define DRAFT_MAP(recorder, mapped, ...)                                                           \
    draft_add(recorder, EFFECT(MAP, .map = {__VA_ARGS__}), mapped)

/* Writes an output of a call that the kernel has not run, and adds it. False if the program could
 * not write there. */
bool draft_store(struct thread *thread, tracee_address address, const void *bytes, size_t size);

/* Adds what the owner's memory now holds there, as far as it can be read. */
void draft_memory(struct thread *owner, tracee_address address, uint64_t size);

/* The same, but only for the parts that are shared with the outside. */
void draft_outside_memory(struct thread *owner, tracee_address address, uint64_t size);

/* Adds that this memory of the thread's has gone to the recording's `stream`. */
void draft_output_memory(struct thread *thread, int stream, tracee_address address, uint64_t size);

/* Adds that the kernel has copied the next `size` bytes of our own `fd` to `stream`. */
void draft_output_file(struct recorder *recorder, int stream, int fd, uint64_t size);

/* Data of any size takes bounded memory when it is added in pieces: this appends one to the effect
 * last added, which is a WRITE, an OBJECT_WRITE or an OUTPUT_DATA. */
void draft_extend(struct recorder *recorder, const void *bytes, size_t size);

/* For a negative `status`, makes the commit fail with it and with the present message. */
void draft_fail(struct recorder *recorder, int status);

void draft_registers(struct thread *thread);
int draft_vector_state(struct thread *thread);

/* Gives a warning, and notes it in the event, unless the same one has been given before. */
void draft_warn(struct recorder *recorder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

int draft_commit(struct recorder *recorder);

/* For an event that is complete but for its number. */
int draft_append(struct recorder *recorder, struct tracefmt_event *event);

/* For repeats of the event just appended, which take `ticks` together. */
int draft_repeat(struct recorder *recorder, const struct tracefmt_event *event,
                 const struct tracefmt_repeat *repeats, size_t count, uint64_t ticks);

/* Sends the events so far to the disk. A failure comes again at the next event. */
int draft_flush(struct recorder *recorder);

/* For when no later event could be replayed. Says why, and closes the trace as incomplete. The
 * program runs on, and the recording fails at its end. Call it between events. */
void draft_cut_trace_short(struct recorder *recorder, const char *cause);

/* For a failure of the trace. A program that is to be let go must first come to a place where it
 * can be, so for one this closes the trace, keeps the message for the end, and returns 0. */
int draft_defer(struct recorder *recorder, int status);

void draft_free(struct draft *draft);
