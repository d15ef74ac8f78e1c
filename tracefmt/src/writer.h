/* writer.h: the writer's insides, for a ring. */
#pragma once

#include "belt.h"
#include "echo.h"
#include "ring.h"
#include "sink.h"
#include "store.h"
#include "versions.h"

#include <stdatomic.h>

struct tracefmt_writer {
    struct tf_sink *sink;
    struct tf_belt *belt;     /* Or NULL. */
    struct tf_parcel *packed; /* Of the last event, if that has not been sent. */
    bool has_extras;          /* The next event may have some, or staged data. */
    atomic_bool has_failed;   /* For a parcel. Set once `failure` is filled. */
    struct tracefmt_error failure;

    struct tf_folder folder; /* This group belongs to the belt's thread while that has parcels. */
    bool made_folder;
    struct tf_store store;
    struct tf_versions versions;
    struct tf_extras extras; /* Of the files added since the last event. */
    struct tf_buffer frame, cuts;
    struct tf_echoes *echoes; /* NULL unless the trace is compact. */
    unsigned last_lead;       /* In this frame. */
    int staged;               /* A nameless file with the next event's data, or -1. */
    uint64_t frame_events, last_wall_ns;
    struct tf_tally tally;
    bool lost_event;

    struct tf_ring *ring; /* Or NULL. */
    bool is_aside;        /* It writes a head or a bridge, and borrows the ring and the folder. */
};

/* A writer of the ring's, for the file `name` in `folder`. It can only append, repeat and flush. */
int tf_writer_open_aside(const struct tracefmt_writer *ring, const struct tf_folder *folder,
                         const char *name, struct tracefmt_writer **writer,
                         struct tracefmt_error *error);

/* Writes nothing more. `*writer` may be NULL, and is afterwards. */
void tf_writer_free(struct tracefmt_writer **writer);
