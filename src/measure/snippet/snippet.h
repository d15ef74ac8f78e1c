/* snippet.h: one `reprise snippet`: runs an image, and takes the harness's share off its counts.
 * Kernel events and time come from native runs. Without a PMU, ticks come from one more run. */
#pragma once

#include "measure/event_list.h"
#include "measure/snippet/ending.h"

struct snippet_request {
    const char *counter; /* The value of --counter. */
    uint64_t runs;
    uint64_t timeout_ns; /* For each run. */
};

struct snippet_count {
    uint64_t total;   /* The least over the runs, less `harness`. */
    uint64_t harness; /* The same for runs without the snippet's instructions. */
};

/* Parse the events, and zero the rest. The counts are there only if the snippet finished. */
struct snippet_result {
    struct event_list events;
    const char *counter; /* What counted ticks, or NULL if nothing asked for them. */
    struct snippet_ending ending;
    VEC(struct snippet_count) counts; /* One for each column. */
    struct snippet_count elapsed_ns;
};

/* The events that are counted when none is named. */
const char *snippet_default_events(void);

/* A snippet that crashes, exits or times out is a result, not a failure. */
int snippet_measure(const struct snippet_request *request, const struct snippet_image *image,
                    struct snippet_result *result);
void snippet_result_free(struct snippet_result *result);
