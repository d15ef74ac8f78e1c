/* patched.h: instructions whose immediate the program keeps rewriting, as an inline cache's. Their
 * translation reads it from the program's code, so that a rewrite needs no new one. */
#pragma once

#include "translate/emitter.h"

/* Sets `patched_bytes`, if the source says that they change and the instruction has such a form. */
void patched_classify(const struct source *source, struct instruction *instruction);

void emit_patched(struct emitter *emitter, const struct instruction *instruction);
