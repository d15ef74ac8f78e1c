/* seize.h: PTRACE_SEIZE, and the reason when the kernel refuses it. */
#pragma once

#include <sys/types.h>

/* On failure the message gives the cause and the next step. -ESRCH means that the thread is gone
 * or a zombie, and -EBUSY that it already has a tracer. */
int seize_thread(pid_t tid, unsigned long ptrace_options);

/* The same failure, for a refusal with that errno of anything else that needs the same right. */
int seize_explain(pid_t tid, int code);

enum { YAMA_DESCENDANTS_ONLY = 1, YAMA_ADMIN_ONLY = 2, YAMA_NOBODY = 3 };

/* kernel.yama.ptrace_scope, which is 0 on a kernel without Yama. */
long seize_yama_scope(void);
