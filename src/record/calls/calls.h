/* calls.h: records system calls. Most need only their row of the table; the rest have hooks. */
#pragma once

#include "record/state/recorder.h"

/* After STOP_SYSCALL. If the call blocks, the thread is left THREAD_IN_CALL. */
int call_record(struct thread *thread, const struct stop *stop);

/* For a THREAD_IN_CALL whose task has stopped. */
int call_continue(struct thread *thread);

/* Interrupts the thread's call, in a way that the program will not notice. */
void call_wake(struct thread *thread);

/* For a thread that is ending. If that has cut its call short, logs what it had sent by then. */
int call_abandon(struct thread *thread);
