/* notices.h: tells a tracer that a tracee has stopped or died, as the kernel would.
 *
 * No process can send another a signal with the kernel's codes. So ours goes under a code of its
 * own, which is put right wherever the program can see it. */
#pragma once

#include "record/state/recorder.h"

/* Wakes the waits of the tracer's process, and sends it SIGCHLD. */
void notices_send(struct thread *tracer, const struct child_news *news);

/* Sends the signal with which a tracer has ended a system call stop, as SI_KERNEL. */
void notices_send_from_kernel(struct thread *tracee, int signal);

/* For a tracer in a call: finds out whether its process has SA_NOCLDSTOP, unless that is known. */
int notices_learn_action(struct thread *tracer);

/* Each does nothing for another signal. The second is for a call that has just returned. */
void notices_restore(siginfo_t *info);
int notices_restore_in_call(struct thread *thread);
