/* symptoms.h: notes in a process what single events tell of why it ended as it did. */
#pragma once

#include "outline/outline.h"

void symptoms_note_event(struct outline_thread *thread, const struct tracefmt_event *event);

/* The part of that which every system call needs. */
static inline void symptoms_note_call(struct outline_thread *thread, bool is_waiting) {
    if (thread->process->busy_thread == thread->id)
        thread->process->busy_thread = 0;
    thread->activity.is_waiting = is_waiting;
}

/* Whether a write that starts so could be a sanitizer's: "==4711==", or a word in capitals. */
static inline bool symptoms_may_begin_report(const struct tracefmt_effect *argument) {
    const char *text = argument->data;
    return argument->size >= sizeof "ERROR: " && *text >= '0' && *text <= 'Z';
}

/* For a MAP effect that makes `file` executable. */
void symptoms_note_code(struct outline_process *process, const struct outline_file *file,
                        const struct tracefmt_effect *effect);
