/* saved.h: an outline as bytes. docs/trace-format.md specifies them.
 * One that is loaded takes further events just as the one that was saved would. */
#pragma once

#include "outline/codec.h"
#include "outline/outline.h"

/* Saves the outline, or loads an empty one whose `events` is set. Returns false for a layout other
 * than ours. After that or a failure, the outline is good only for outline_free. */
bool saved_code_outline(struct codec *codec, struct outline *outline);
