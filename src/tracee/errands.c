#include "tracee/errands.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ptrace.h>

/* These belong to the handler, and so to the whole process. */
static _Atomic pthread_t runner; /* 0 unless the errand is still to be run. */
static struct errand {
    int request, failure;
    pid_t tid;
    uint64_t address;
    void *data;
    long result;
} errand;

long errand_ptrace(pthread_t tracer, int request, pid_t tid, uint64_t address, void *data) {
    if (pthread_equal(tracer, pthread_self()))
        return ptrace(request, tid, address, data);
    errand = (struct errand){.request = request, .tid = tid, .address = address, .data = data};
    runner = tracer;
    pthread_kill(tracer, SIGALRM);
    while (runner)
        sched_yield();
    errno = errand.failure;
    return errand.result;
}

void errand_run(void) {
    if (!pthread_equal(runner, pthread_self()))
        return;
    int kept = errno;
    errno = 0;
    errand.result = ptrace(errand.request, errand.tid, errand.address, errand.data);
    errand.failure = errno;
    errno = kept;
    runner = 0;
}
