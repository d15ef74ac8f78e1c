/* search.h: runs backwards, by replaying ever earlier stretches and taking the last hit. */
#pragma once

#include "replay/history.h"

/* As session_run backwards, but leaves `stop->thread` 0 where no one thread is to blame. The
 * history that it searches starts just after event `first_event`. `filter` may be NULL. */
int search_backwards(struct history *history, struct traps *traps, uint32_t stepping,
                     const struct step_filter *filter, uint64_t first_event,
                     struct session_stop *stop);
