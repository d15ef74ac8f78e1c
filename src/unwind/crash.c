#include "unwind/crash.h"

#include "base/alloc.h"
#include "base/failpoint.h"
#include "base/log.h"
#include "base/text.h"
#include "tracee/memory.h"
#include "tracee/shield.h"
#include "tracee/space.h"

struct subject {
    struct task *task;
    struct tracefmt_reader *files;
    VEC(struct backtrace_mapping) mappings;
};

static size_t read_memory(void *subject, tracee_address address, void *bytes, size_t size) {
    return memory_read(((struct subject *)subject)->task, address, bytes, size);
}

static int open_file(void *subject, const struct backtrace_mapping *mapping) {
    struct tracefmt_error error;
    return tracefmt_reader_open_file(((struct subject *)subject)->files, mapping->content, &error);
}

/* The caller frees the subject's mappings. */
static struct backtrace_thread describe_thread(struct subject *subject, const char *trace) {
    space_each (mapping, subject->task->space)
        if (mapping->object)
            vec_push(&subject->mappings,
                     (struct backtrace_mapping){mapping->start, mapping->end, mapping->offset,
                                                mapping->object->name, mapping->object->content});
    return (struct backtrace_thread){
        .registers = &subject->task->registers,
        .mappings = subject->mappings.items,
        .mapping_count = subject->mappings.count,
        .read = read_memory,
        .open_file = open_file,
        .context = subject,
        .trace = trace,
    };
}

char *crash_describe_stack(struct task *task, struct tracefmt_reader *files, const char *trace,
                           struct backtrace_cache *cache, bool is_past) {
    struct subject subject = {task, .files = files};
    struct backtrace_thread thread = describe_thread(&subject, trace);
    char *text = backtrace_describe(&thread, cache, is_past);
    vec_free(&subject.mappings);
    return text;
}

void crash_visit_stack(struct task *task, struct tracefmt_reader *files, const char *trace,
                       struct backtrace_cache *cache, backtrace_visitor *visit, void *context) {
    struct subject subject = {task, .files = files};
    struct backtrace_thread thread = describe_thread(&subject, trace);
    backtrace_visit(&thread, cache, visit, context);
    vec_free(&subject.mappings);
}

void crash_log_backtrace(struct task *task, struct tracefmt_reader *files, const char *trace) {
    failpoint("backtrace");
    struct backtrace_cache *cache = backtrace_cache_create();
    AUTO_FREE char *text = crash_describe_stack(task, files, trace, cache, false);
    backtrace_cache_free(cache);
    log_message("%s", text);
}

bool crash_dumps_core(int signal) {
    return signal_bit(signal) & (FAULT_SIGNALS | signal_bit(SIGABRT) | signal_bit(SIGQUIT) |
                                 signal_bit(SIGSYS) | signal_bit(SIGXCPU) | signal_bit(SIGXFSZ));
}

bool crash_is_news(int signal, bool first_process) {
    return first_process ? signal != SIGPIPE : crash_dumps_core(signal);
}

void crash_report(struct task *task, pid_t tid, const siginfo_t *signal, bool first_process,
                  struct tracefmt_reader *files, const char *trace) {
    if (!crash_is_news(signal->si_signo, first_process))
        return;
    AUTO_FREE char *name = text_signal_name(signal->si_signo);
    if (signal_is_fault(signal) && signal->si_code != SI_KERNEL)
        log_message("thread %d dies of %s at address %#lx:", tid, name, (uintptr_t)signal->si_addr);
    else
        log_message("thread %d dies of %s:", tid, name);
    crash_log_backtrace(task, files, trace);
}
