/* debug_traps.h: the program's debug registers and its trap flag. The engine gets the former as
 * its traps, and the recorder steps for the latter, so replay knows of neither. */
#pragma once

#include "record/state/recorder.h"

/* As PTRACE_POKEUSER does, with its errors. */
int debug_traps_set_register(struct thread *thread, size_t number, uint64_t value);

/* For engine_set_traps. */
const struct traps *debug_traps_of(const struct thread *thread);

/* After a run or a step. Makes a trap due if that has met a breakpoint or a watchpoint. */
void debug_traps_note_stop(struct thread *thread, const struct stop *stop);
void debug_traps_note_step(struct thread *thread, int code);

void debug_traps_follow_exec(struct thread *thread);
