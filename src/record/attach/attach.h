/* attach.h: begins a recording with a process that is running already. */
#pragma once

#include "record/state/recorder.h"

/* The process's arguments, ended by NULL, in one allocation. Fails if it is not there to record. */
int attach_read_command(pid_t process, char ***command);

/* Prefers a CPU that the process may use. */
void attach_choose_cpu(pid_t process, struct engine_setup *setup);

/* Writes the head of the trace, and leaves the threads ready to be scheduled. Call let_go
 * afterwards, even if this fails. */
int attach_start(struct recorder *recorder);
