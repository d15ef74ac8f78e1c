/* tracing.h: for test programs that use ptrace. */
#pragma once

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "support.h"

enum { CALL_STOP = SIGTRAP | 0x80 };

#define REQUEST(request, id, address, data)                                                        \
    CHECK(ptrace(request, id, (long)(address), (long)(data)) == 0)
#define EVENT(name) (PTRACE_EVENT_##name << 8 | SIGTRAP)
#define EXPECT_STOP(id, stop) CHECK(wait_status(id) == W_STOPCODE(stop))

/* Lets the tracee go by that request, and checks its next stop. */
#define GO(request, id, signal, stop) (REQUEST(request, id, 0, signal), EXPECT_STOP(id, stop))
#define FINISH(id, signal, status)                                                                 \
    (REQUEST(PTRACE_CONT, id, 0, signal), CHECK(wait_status(id) == (status)))

/* Returns once the child has stopped ahead of `run`. */
static inline pid_t start_tracee(void (*run)(void), long options) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        REQUEST(PTRACE_TRACEME, 0, 0, 0);
        kill(getpid(), SIGSTOP);
        run();
        _exit(0);
    }
    EXPECT_STOP(child, SIGSTOP);
    REQUEST(PTRACE_SETOPTIONS, child, 0, options);
    return child;
}

static inline struct user_regs_struct registers_of(pid_t id) {
    struct user_regs_struct registers;
    REQUEST(PTRACE_GETREGS, id, 0, &registers);
    return registers;
}

#define SET_REGISTER(id, name, value)                                                              \
    REQUEST(PTRACE_POKEUSER, id, offsetof(struct user, name), value)

static inline siginfo_t siginfo_of(pid_t id) {
    siginfo_t info;
    REQUEST(PTRACE_GETSIGINFO, id, 0, &info);
    return info;
}

static inline long message_of(pid_t id) {
    long message;
    REQUEST(PTRACE_GETEVENTMSG, id, 0, &message);
    return message;
}

static inline long tracer_of(pid_t id) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", id);
    int fd = open(path, O_RDONLY);
    long tracer = number_in(fd, "TracerPid:", 10);
    close(fd);
    return tracer;
}
