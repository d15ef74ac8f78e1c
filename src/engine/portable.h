/* portable.h: makes this CPU behave as every CPU of the setup's level does, whoever made it, or
 * without a level as the recording CPU did. translate/variance.h lists the differences. */
#pragma once

#include "engine/engine.h"

/* Keeps the instruction's variances that matter to the setup. One whose result must be recorded
 * becomes INSTRUCTION_INTERCEPTED. */
void portable_classify(const struct engine_setup *setup, struct instruction *instruction);

/* As stepper_execute, for an instruction that has been classified. One that is not in the level
 * raises SIGILL. */
int portable_execute(struct engine *engine, struct task *task, struct stop *stop);

/* If the task is at an instruction that is not in the level, says so in a text for the caller to
 * free. Otherwise returns NULL. */
char *portable_explain_fault(const struct engine_setup *setup, struct task *task);

/* As task_get_vector_state and task_set_vector_state, for an area as the program knows them. */
int portable_get_vector_state(const struct engine_setup *setup, const struct task *task,
                              uint8_t area[VECTOR_STATE_ROOM], size_t *size);
int portable_set_vector_state(const struct engine_setup *setup, const struct task *task,
                              const void *area, size_t size);

/* Makes the save area in a new signal frame name only state that is in the level. */
int portable_settle_frame(const struct engine_setup *setup, struct task *task, tracee_address area);

/* Whether the trace's vector state has another form than the kernel's. */
bool portable_converts(const struct engine_setup *setup);
