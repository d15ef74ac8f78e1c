/* foreign_saves.h: runs xsave, xsavec, xrstor and fxsave as the recording CPU did, in the
 * supervisor. That CPU may have had another layout, another MXCSR_MASK, an instruction that this
 * one lacks, or components that this one lacks. Those are in their initial state, since the run
 * never used them. */
#pragma once

#include "engine/engine.h"

/* As stepper_execute. */
int foreign_saves_execute(const struct engine_setup *setup, struct task *task, struct stop *stop);
