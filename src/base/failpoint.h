/* failpoint.h: named places where a test can make a step fail, or hold it back.
 * reprise itself links the definition that does nothing. A test program brings its own, which the
 * linker takes instead. */
#pragma once

#include <stdbool.h>

/* Returns true, with errno set, if the step that follows should act as if it had failed. */
bool failpoint(const char *name);
