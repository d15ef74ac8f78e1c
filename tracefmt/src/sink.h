/* sink.h: a thread that compresses frames and appends them to the file `events`.
 * One caller feeds it, and waits when it is a few frames ahead. After a failure nothing more is
 * written, so the file is always whole frames and at most one torn one. */
#pragma once

#include "bytes.h"
#include "folder.h"
#include "frame.h"

struct tf_sink;

/* Creates the file. If that is `events`, it holds a lock on it until the sink ends. `folder` must
 * outlive the sink, and have its identity before the first frame. The thread gets the caller's
 * present affinity. */
int tf_sink_start(const struct tf_folder *folder, const char *name, struct tf_sink **sink,
                  struct tracefmt_error *error);

/* After a drain: goes on in a new file, and with the numbers of the events. */
int tf_sink_switch(struct tf_sink *sink, const struct tf_folder *folder, const char *name,
                   struct tracefmt_error *error);

/* Of the present file so far. */
uint64_t tf_sink_size(const struct tf_sink *sink);

/* Reports a failure of the thread, without waiting. */
int tf_sink_check(struct tf_sink *sink, struct tracefmt_error *error);

/* Takes the records, and leaves an empty buffer in their place. The bytes of each tf_cut come from
 * the file `staged`. If there are any, leave both alone until the sink has drained. */
void tf_sink_submit(struct tf_sink *sink, struct tf_buffer *records, uint64_t event_count,
                    const struct tf_buffer *cuts, int staged);

/* Waits until the kernel has every frame, and gives the file's size. */
int tf_sink_drain(struct tf_sink *sink, uint64_t *size, struct tracefmt_error *error);

/* Good from a drain until the next frame is submitted. */
const struct tf_landmarks *tf_sink_landmarks(const struct tf_sink *sink);

void tf_sink_end(struct tf_sink *sink);
