/* marks.h: how translated code tells which watched features it has used.
 *
 * Features come in groups, and RUNTIME_MARKS has a byte for each subset of a group. A block that
 * uses some starts by setting that byte: one store for all of x86-64-v4, and none for most code. So
 * code that is translated and never run leaves no mark, and a unit on disk holds none. */
#pragma once

#include "translate/assemble.h"
#include "translate/region.h"

cpu_features marks_of(const struct block *block);

/* Whether the way from one block to the other can skip the marks, which keeps them out of loops.
 * `from` may be NULL. */
bool marks_carry_over(const struct block *from, const struct block *to);

void marks_put(struct code code, cpu_features features);

/* Returns the features that are marked, and clears the marks. */
cpu_features marks_take(uint8_t *marks);
