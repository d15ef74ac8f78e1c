/* calls.h: takes system calls through the phases of state/call.h, and records them. Most need only
 * their row of the table; the rest have hooks. Nothing here waits for the kernel. */
#pragma once

#include "record/hooks/hooks.h"

/* After STOP_SYSCALL. If the kernel has to run the call, the thread is left THREAD_IN_CALL. */
int call_record(struct thread *thread, const struct stop *stop);

/* For a THREAD_IN_CALL that has work. It may be left so again. */
int call_continue(struct thread *thread);

/* For one that is to stay in its call while others run. A second time, it does nothing. */
int call_log_entry(struct thread *thread);

/* For a thread that is ending. If its process was killed in a call, logs what that had done. */
int call_abandon(struct thread *thread);

const struct hook *call_hook(const struct call *call);

/* Logs the return of a call that is CALL_AWAY, which the engine has made like this. If its result
 * is RUNTIME_NOT_RUN, issues it. */
int call_take_over(struct thread *thread, const struct syscall_call *issued);
