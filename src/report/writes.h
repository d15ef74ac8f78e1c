/* writes.h: what a recorded program wrote to its descriptors.
 * A trace does not hold those bytes, so they are read from a replay as each call returns. */
#pragma once

#include "outline/outline.h"
#include "replay/replay.h"

struct write_filter {
    struct process_choice process;
    int fd; /* -1 for all. */
};

struct program_write {
    const struct tracefmt_event *event;
    const struct outline_process *process;
    int fd;
    const char *destination; /* NULL if it is unknown, and so for `source`. */
    const char *source;      /* Where the kernel copied the bytes from, if it did. */
    bool is_stream;          /* The next call carries on from it, as no packet or pwrite does. */
    size_t size;
    /* A large write comes to a sink in pieces, which split no UTF-8 character. */
    const char *bytes;     /* NULL if they never were in the program's memory or in the trace. */
    size_t offset, length; /* Of this piece. */
    bool is_binary;        /* Some piece holds a zero byte. */
};

/* Adds the event to the outline, and returns whether it is a write that passes the filter. If so
 * it fills in `write` up to its bytes, for as long as the event lasts. */
bool writes_recognise(struct outline *outline, struct write_filter filter,
                      const struct tracefmt_event *event, struct program_write *write);

typedef int write_sink(void *context, const struct program_write *write);

/* Gives those from `first_event` to `last_event`, and returns what replay_trace does. With a
 * process in the filter, the options must have an outline. */
int writes_replay(struct replay_options options, struct write_filter filter, uint64_t first_event,
                  uint64_t last_event, write_sink *sink, void *context);
