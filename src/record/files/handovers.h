/* handovers.h: exposes the files whose descriptors go to or come from strangers, over a socket. */
#pragma once

#include "record/state/recorder.h"

/* At the entry of a call, and at its successful return. */
void handovers_note_call(struct thread *thread);
void handovers_follow_call(struct thread *thread);
