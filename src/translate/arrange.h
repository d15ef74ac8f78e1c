/* arrange.h: translates a unit again by its heat: only the code that has run, the hottest first. */
#pragma once

#include "translate/region.h"

enum arrange_option {
    ARRANGE_COUNTING = 1, /* The new code counts, for which the unit must have counters. */
    ARRANGE_PAIRED = 2,   /* Calls are paired even if they come from few places. */
};

/* The unit must keep heat, and is cleared first. `source` need not be readable. */
void arrange_unit(struct unit *unit, const struct source *source, unsigned options);
