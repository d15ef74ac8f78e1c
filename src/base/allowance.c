#include "base/allowance.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"

enum { USUAL_STACK_BYTES = 8 << 20 };

static const struct limit {
    int resource;
    int code; /* What a call fails with at the limit. */
    const char *remedy;
} limits[] = {
    {RLIMIT_AS, ENOMEM,
     "reprise needs more address space than the program does, so raise the hard limit, which "
     "'ulimit -v' sets ('ulimit -S -v' limits the program alone)"},
    {RLIMIT_DATA, ENOMEM,
     "reprise needs more memory than the program does, so raise the hard limit, which "
     "'ulimit -d' sets ('ulimit -S -d' limits the program alone)"},
    {RLIMIT_NOFILE, EMFILE, "raise the hard limit, which 'ulimit -n' sets"},
    {RLIMIT_FSIZE, EFBIG, "raise the hard limit, which 'ulimit -f' sets"},
    {RLIMIT_NPROC, EAGAIN,
     "raise the hard limit on processes, which 'ulimit -u' sets, or the cgroup's pids.max (a new "
     "thread also needs room under 'ulimit -v' and 'ulimit -d')"},
    {RLIMIT_MEMLOCK, 0, ""},
    {RLIMIT_STACK, 0, ""},
};

/* The whole process's, and set before it has a second thread. */
static struct rlimit given[ARRAY_LENGTH(limits)];
static bool is_lifted;

void allowance_lift(void) {
    for (size_t i = 0; is_lifted && i < ARRAY_LENGTH(limits); i++) {
        struct rlimit limit = given[i];
        /* With no limit on the stack, a program gets another layout and small stacks for threads.
         */
        rlim_t wanted = limits[i].resource == RLIMIT_STACK ? USUAL_STACK_BYTES : RLIM_INFINITY;
        limit.rlim_cur = MIN(MAX(limit.rlim_cur, wanted), limit.rlim_max);
        setrlimit(limits[i].resource, &limit);
    }
}

void allowance_hand_back(void) {
    for (size_t i = 0; is_lifted && i < ARRAY_LENGTH(limits); i++)
        setrlimit(limits[i].resource, &given[i]);
}

static void do_nothing(int signal) {
    (void)signal;
}

/* Then a file that is too large is an error. Unlike SIG_IGN, a handler does not outlive an exec. */
static void survive_file_limit(void) {
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
}

/* A mapping that grows down counts as stack and not as data, and is limited only when it grows. */
static int run_on_own_stack(void (*body)(void)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, USUAL_STACK_BYTES);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);

    static ucontext_t caller, callee;
    void *stack = mmap(NULL, USUAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_GROWSDOWN, -1, 0);
    if (stack == MAP_FAILED || getcontext(&callee) != 0)
        return error_from_errno("cannot make a stack");
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = USUAL_STACK_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, body, 0);
    return swapcontext(&caller, &callee) != 0 ? error_from_errno("cannot change stacks") : 0;
}

int allowance_run(void (*body)(void)) {
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++)
        getrlimit(limits[i].resource, &given[i]);
    is_lifted = true;
    allowance_lift();
    survive_file_limit();
    if (stack.rlim_cur < USUAL_STACK_BYTES)
        return run_on_own_stack(body);
    body();
    return 0;
}

const char *allowance_remedy(int code) {
    struct rlimit limit;
    /* A cgroup can refuse a process where no limit does. */
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++)
        if (limits[i].code == code && getrlimit(limits[i].resource, &limit) == 0 &&
            (limit.rlim_max != RLIM_INFINITY || code == EAGAIN))
            return limits[i].remedy;
    return "";
}

static bool is_out_of_mappings(pid_t pid) {
    enum { MOST_FOR_ONE_CALL = 4 };
    char path[32];
    long most, count = 0;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = kernel_file_number("/proc/sys/vm/max_map_count", &most) ? fopen(path, "re") : NULL;
    if (!maps)
        return false;
    for (int byte; (byte = getc(maps)) != EOF;)
        count += byte == '\n';
    fclose(maps);
    return count + MOST_FOR_ONE_CALL >= most;
}

int allowance_explain_refused_mapping(pid_t pid) {
    if (!is_out_of_mappings(pid))
        return error_set(ENOMEM, "%s", strerror(ENOMEM));
    return error_hint(error_set(ENOMEM, "it has too many mappings"),
                      "raise the sysctl vm.max_map_count");
}
