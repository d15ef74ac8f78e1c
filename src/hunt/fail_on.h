/* fail_on.h: which runs of a hunt count as failures. All zeros means any non-zero status. */
#pragma once

#include <stdio.h>

#include "base/vec.h"
#include "record/record.h"

struct fail_on {
    VEC(struct fail_condition) conditions; /* Any one is enough. */
};

/* `text` is a value of --fail-on, and must outlive the set. */
int fail_on_add(struct fail_on *set, const char *text);
void fail_on_free(struct fail_on *set);

/* Returns how the run failed, such as "exited with status 3", or NULL if it passed. `outputs` hold
 * its standard output and error. A hang always fails. The caller frees the result. */
char *fail_on_judge(const struct fail_on *set, const struct record_outcome *outcome,
                    FILE *const outputs[2]);
