/* exits.h: records the end of a thread, and what the kernel writes to memory on its way out. */
#pragma once

#include "record/state/recorder.h"

/* For a thread whose task is TASK_EXITING or TASK_DEAD. It may free the thread. */
int exit_record(struct thread *thread);

/* For a thread in TASK_EXECED. If it has taken its leader's id, the leader's end must come first.
 */
int exit_record_replaced_leader(const struct thread *thread);

/* For a thread whose task vanished in the middle of its turn. */
int exit_note_killed(struct thread *thread);

/* Works out the thread's `parting_writes`. `identify` gives the id that its locks would hold. */
void exit_find_parting_writes(struct thread *thread, pid_t (*identify)(const struct thread *));
void exit_draft_parting_writes(struct thread *thread);

/* Keep a thread, or those of a process, that is ending from being run again. */
void exit_doom_thread(struct thread *thread);
void exit_doom_process(struct thread *thread);
