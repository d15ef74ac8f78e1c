/* views.h: the requests by which a tracer reads and changes a halted thread. */
#pragma once

#include "record/state/recorder.h"

struct request {
    struct thread *tracer, *tracee; /* The first is in the call. */
    int number;
    uint64_t address, data;
};

/* Returns the call's result, which is EIO for a request that is unknown. */
int64_t views_serve(const struct request *request);
