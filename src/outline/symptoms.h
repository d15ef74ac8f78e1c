/* symptoms.h: notes in a process what single events tell of why it ended as it did. */
#pragma once

#include "outline/outline.h"

void symptoms_note_event(struct outline_thread *thread, const struct tracefmt_event *event);

/* For a MAP effect that makes `file` executable. */
void symptoms_note_code(struct outline_process *process, const struct outline_file *file,
                        const struct tracefmt_effect *effect);
