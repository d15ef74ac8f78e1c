/* verdicts.h: works out from a file's news what strangers have done. It marks the lookout as
 * exposed or changed, and ends the trace if a thread may have seen a change already. */
#pragma once

#include "record/files/lookouts.h"

enum moment {
    MOMENT_MAY_HAVE_OPENED, /* One opening, and its truncation, may be still to be excused. */
    MOMENT_RUNS_ON,         /* The thread may run on before any guard is up. */
    MOMENT_AT_REST,
};

/* News that cannot be dealt with at this moment is kept, to be judged again. */
void verdicts_judge_news(struct recorder *recorder, enum moment moment);

/* Looks for strangers that have a file that is in doubt. */
void verdicts_settle_doubts(struct recorder *recorder);

/* Ends the trace. `deed` is what a stranger did to the thing of that name. */
void verdicts_give_up(struct recorder *recorder, const char *deed, const char *name);
