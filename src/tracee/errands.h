/* errands.h: the kernel takes ptrace requests for a task only from the thread that traces it. Any
 * other thread sends that one on an errand, which it runs in its handler for SIGALRM, whatever it
 * was doing. So the caller may hold a lock that it waits for. One errand may be under way at a
 * time.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

/* As ptrace, made by the thread `tracer`. */
long errand_ptrace(pthread_t tracer, int request, pid_t tid, uint64_t address, void *data);

/* For the handler. */
void errand_run(void);
