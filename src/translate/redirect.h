/* redirect.h: translates an instruction that often faults on outside memory so that it does not.
 *
 * If the operand is within runtime_data's `guarded`, the runtime logs or serves it, and says where
 * the instruction is to find it instead. Otherwise the instruction pays for two compares. */
#pragma once

#include "translate/instrument.h"

bool redirect_is_possible(const struct instruction *instruction);

/* Whether it is one of the unit's `hot_places`. No tick may have been charged ahead of such a one.
 */
bool redirect_applies(const struct emitter *emitter, const struct instruction *instruction);

void emit_redirected(struct emitter *emitter, const struct instruction *instruction);
