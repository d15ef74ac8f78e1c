/* spin.h: the places where a thread waits for another by going round a loop. One is a `pause`, or
 * the head of a short loop whose passes are all alike until memory changes. Translated code counts
 * down at each, and then calls the runtime, where the thread may give way.
 *
 * Replay relies on that call, so whether an instruction spins depends on the bytes of its page
 * alone, and every translation without instruments has it. */
#pragma once

#include "translate/decode.h"

enum { SPIN_BYTES = 48 };

/* `bytes` are those from the instruction on: SPIN_BYTES, or all up to the end of its page. Returns
 * the ticks of one pass, or SPIN_BY_PAUSE, or 0 if it does not spin. */
unsigned spin_find(const struct instruction *head, const uint8_t *bytes, size_t size);

struct emitter;

/* Goes ahead of the instruction, which starts a block. The countdown stands in for a `pause`. */
void emit_spin(struct emitter *emitter, const struct instruction *instruction);
