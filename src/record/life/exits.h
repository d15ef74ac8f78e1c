/* exits.h: records the end of a thread, and what the kernel writes to memory on its way out. */
#pragma once

#include "record/state/recorder.h"

struct ending {
    unsigned long status;
    bool is_alone; /* Its process goes on. */
};

/* For a thread whose task is ending. If that is TASK_EXITING the second call is to follow, and
 * otherwise the third, which frees the thread. */
int exit_begin(struct thread *thread, struct ending *ending);
int exit_pass_stop(struct thread *thread, struct ending ending);
int exit_record_death(struct thread *thread);

/* For a thread in TASK_EXECED. If it has taken its leader's id, the leader's end must come first.
 */
int exit_record_replaced_leader(const struct thread *thread);

/* For a thread whose task vanished in the middle of its turn. */
int exit_note_killed(struct thread *thread);

/* Works out the thread's `parting_writes`. `identify` gives the id that its locks would hold. */
void exit_find_parting_writes(struct thread *thread, pid_t (*identify)(const struct thread *));
void exit_draft_parting_writes(struct thread *thread);

/* Waits until the task has stopped, ended or gone to sleep. The end itself may not be reported for
 * long: a leader's follows its siblings', and that of a namespace's first process all the others'.
 */
int exit_await_rest(struct task *task);
