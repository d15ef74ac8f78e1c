/* thread.h: the library's own threads. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create. The thread takes no signal: the supervisor's are for its main thread, and
 * SIGXFSZ would kill. */
static inline int tf_thread_start(pthread_t *thread, void *(*run)(void *), void *context) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return code;
}
