#include "measure/engine_ticks.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/record.h"

/* What a recording changes in this process, and the next run's program must not inherit. */
struct process_settings {
    struct sigaction actions[NSIG];
    sigset_t mask;
    cpu_set_t cpus;
    struct rlimit descriptors;
};

static void save_settings(struct process_settings *settings) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &settings->actions[number]);
    sigprocmask(SIG_SETMASK, NULL, &settings->mask);
    sched_getaffinity(0, sizeof settings->cpus, &settings->cpus);
    getrlimit(RLIMIT_NOFILE, &settings->descriptors);
}

static void restore_settings(const struct process_settings *settings) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &settings->actions[number], NULL);
    sigprocmask(SIG_SETMASK, &settings->mask, NULL);
    sched_setaffinity(0, sizeof settings->cpus, &settings->cpus);
    setrlimit(RLIMIT_NOFILE, &settings->descriptors);
}

static int add_thread(struct tally *tally, pid_t pid, pid_t tid,
                      const struct tally_thread *parent) {
    struct tally_thread *thread =
        tally_add_named(tally, pid, tid, parent ? parent->pid : 0, parent ? parent->name : "");
    return tally_attach(tally, thread);
}

/* A thread is named after the last program that it, or its creator, executed. */
static void take_image(struct tally *tally, struct tally_thread *thread,
                       const struct tracefmt_effect *effect) {
    AUTO_FREE char *path = alloc_printf("%.*s", (int)effect->size, (const char *)effect->data);
    snprintf(thread->name, sizeof thread->name, "%s", basename(path));
    tally_renumber(tally, thread, (pid_t)effect->image.task);
}

static int take_event(struct tally *tally, const struct tracefmt_event *event, bool inherit) {
    pid_t tid = (pid_t)event->task;
    if (event->kind == TRACEFMT_EVENT_START)
        TRY(add_thread(tally, tid, tid, NULL));
    struct tally_thread *thread = tally_find(tally, tid);
    if (!thread)
        return 0;
    thread->ticks += event->ticks;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_IMAGE)
            take_image(tally, thread, effect);
        else if (effect->kind == TRACEFMT_EFFECT_SPAWN &&
                 (inherit || (pid_t)effect->spawn.process == thread->pid))
            TRY(add_thread(tally, (pid_t)effect->spawn.process, (pid_t)effect->spawn.task, thread));
    }
    if (event->kind == TRACEFMT_EVENT_EXIT)
        tally_forget(tally, thread);
    return 0;
}

static int read_trace(const char *path, bool inherit, struct tally *tally) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open(path, &reader, &error) < 0)
        return error_set(error.code, "%s", error.message);
    const struct tracefmt_event *event;
    int status = 0, found;
    while (status == 0 && (found = tracefmt_reader_next(reader, &event, &error)) != 0)
        status = found < 0 ? error_set(error.code, "%s", error.message)
                           : take_event(tally, event, inherit);
    tracefmt_reader_close(reader);
    return status;
}

static bool ended_by_interrupt(int wait_status) {
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP;
}

int engine_ticks_count(char *const *argv, bool inherit, const struct engine_setup *setup,
                       struct tally *tally, struct run_outcome *outcome) {
    *outcome = (struct run_outcome){.failure_status = EXIT_REPRISE_FAILED};
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary)
        temporary = P_tmpdir;
    AUTO_FREE char *folder = alloc_printf("%s/reprise-stat.XXXXXX", temporary);
    if (!mkdtemp(folder))
        return error_from_errno("cannot make a scratch folder in '%s' (set TMPDIR)", temporary);

    const struct record_options options = {.command = argv, .setup = *setup, .trace_path = folder};
    struct record_outcome recorded;
    struct process_settings settings = {0};
    save_settings(&settings);
    uint64_t start_ns = watch_clock_ns();
    int status = record_program(&options, &recorded);
    *outcome = (struct run_outcome){.wait_status = recorded.wait_status,
                                    .failure_status = recorded.failure_status,
                                    .interrupted = ended_by_interrupt(recorded.wait_status),
                                    .elapsed_ns = watch_clock_ns() - start_ns};
    if (status == 0)
        status = read_trace(folder, inherit, tally);
    tracefmt_remove(folder, &(struct tracefmt_error){0});
    rmdir(folder);
    restore_settings(&settings); /* Last, so that Ctrl-C cannot leave the folder behind. */
    return status;
}
