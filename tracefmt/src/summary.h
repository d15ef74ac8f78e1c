/* summary.h: the totals of a trace: how they follow from its events, and the file `summary`. */
#pragma once

#include "folder.h"

struct tf_tally {
    struct tracefmt_summary summary;
    uint64_t cpu_needs;
    uint64_t first_task; /* The first process's id, or 0 once a later task has been given it. */
};

#define TF_EMPTY_TALLY ((struct tf_tally){.summary.status = -1})

void tf_tally_add(struct tf_tally *tally, const struct tracefmt_event *event);

/* `events_size` is the length of the file `events`. */
int tf_summary_write(const struct tf_folder *folder, const struct tf_tally *tally,
                     uint64_t events_size, struct tracefmt_error *error);
int tf_summary_read(const struct tf_folder *folder, struct tf_tally *tally, uint64_t *events_size,
                    struct tracefmt_error *error);
