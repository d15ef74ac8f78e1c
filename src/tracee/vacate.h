/* vacate.h: keeps reprise's own memory in a tracee out of the program's way.
 *
 * The low range moves with all that it holds. Units are unmapped, and the engine makes new ones
 * when it sees that the layout has changed. No stopped task refers to either, and a task that
 * sleeps in a call stops before it runs any code. Scratch memory is another matter, since the
 * kernel has its address during a call. So it lies apart, where no program has reason to look. */
#pragma once

#include "tracee/inject.h"
#include "tracee/space.h"

/* A layout, with scratch memory, for a new image that has the mappings of `image`. */
int vacate_choose_layout(const struct space *image, struct layout *layout);

/* Gives the space room for scratch memory if it has none. False if there is no place for it. */
bool vacate_find_scratch(struct space *space);

/* Gives up the rooms in `wanted` that no module needs, which costs the program nothing. */
int vacate_unused(struct task *task, struct range wanted);

/* Moves whatever is reserved in `wanted`. Returns 1 if there is no room
 * elsewhere or a call is using the scratch memory. */
int vacate_range(struct task *task, struct range wanted);

/* Makes a munmap or madvise of whole pages as if the reserved ranges were holes, and returns its
 * result. */
int64_t vacate_call_around(struct task *task, struct injected_call call);
