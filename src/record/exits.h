/* exits.h: records the end of a thread, and what the kernel writes to memory on its way out. */
#pragma once

#include "record/recorder.h"

/* For a thread whose task is TASK_EXITING or TASK_DEAD. It may free the thread. */
int exit_record(struct thread *thread);

/* For a thread whose task vanished in the middle of its turn. */
int exit_note_killed(struct thread *thread);

/* Keeps the threads of a process that is ending from being run again. */
void exit_doom_process(struct thread *thread);
