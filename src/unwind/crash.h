/* crash.h: backtraces of traced tasks, with their files taken from the trace.
 * `trace` is as in a backtrace_thread. */
#pragma once

#include "tracee/task.h"
#include "unwind/backtrace.h"

/* Where the task is now. */
void crash_log_backtrace(struct task *task, struct tracefmt_reader *files, const char *trace);

/* The same as text: see backtrace_describe. */
char *crash_describe_stack(struct task *task, struct tracefmt_reader *files, const char *trace,
                           struct backtrace_cache *cache, bool is_past);

void crash_visit_stack(struct task *task, struct tracefmt_reader *files, const char *trace,
                       struct backtrace_cache *cache, backtrace_visitor *visit, void *context);

bool crash_dumps_core(int signal);

/* True of any signal that dumps core, and for the `first_process` of any other but SIGPIPE too. */
bool crash_is_news(int signal, bool first_process);

/* Reports that thread `tid` is about to die of a signal, if that is news. */
void crash_report(struct task *task, pid_t tid, const siginfo_t *signal, bool first_process,
                  struct tracefmt_reader *files, const char *trace);
