/* walk.h: follows a stack from the innermost frame outwards.
 * It uses call frame information, the kernel's signal frames and, for code with neither, the top of
 * the stack or the frame pointer. A damaged stack can be circular, so callers bound the walk. */
#pragma once

#include "unwind/frame.h"
#include "unwind/module.h"

enum walk_result { WALK_CALLER, WALK_OUTERMOST, WALK_LOST };

struct frame walk_first_frame(const struct tracefmt_registers *registers);

/* With WALK_CALLER, the frame has become its caller's. */
enum walk_result walk_step(struct modules *modules, struct frame *frame);

/* Whether the frame is the stub to which a signal handler returns. */
bool walk_is_signal_return(struct unwind_memory *memory, const struct frame *frame);
