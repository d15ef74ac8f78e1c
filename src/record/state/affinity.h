/* affinity.h: a thread finds itself on one of the CPUs that it has asked for, wherever it runs. */
#pragma once

#include "record/state/recorder.h"

/* Call it when the thread's `affinity` is new. Returns whether getcpu must stop for that. */
bool affinity_note_mask(struct thread *thread);

unsigned affinity_shown_cpu(const struct thread *thread);

/* Corrects the registers after an instruction that tells the CPU's number. */
void affinity_follow_instruction(struct thread *thread, const struct instruction *instruction);
