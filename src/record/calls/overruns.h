/* overruns.h: the bytes that a call may have written without counting them. The kernel leaves such
 * bytes when a buffer runs into a page that it cannot write, and past the end of a file that is
 * read with O_DIRECT. Logging bytes that did not change does no harm. */
#pragma once

#include "record/state/recorder.h"

/* Corrects each `written` of the finished plan, and keeps it within writable memory. */
void overruns_include(struct thread *thread);
