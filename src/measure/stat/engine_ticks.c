#include "measure/stat/engine_ticks.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "record/record.h"

/* What a recording changes in this process, and the next run's program must not inherit. */
struct process_settings {
    struct sigaction actions[NSIG];
    sigset_t mask;
    cpu_set_t cpus;
};

static void save_settings(struct process_settings *settings) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &settings->actions[number]);
    sigprocmask(SIG_SETMASK, NULL, &settings->mask);
    sched_getaffinity(0, sizeof settings->cpus, &settings->cpus);
}

static void restore_settings(const struct process_settings *settings) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &settings->actions[number], NULL);
    sigprocmask(SIG_SETMASK, &settings->mask, NULL);
    sched_setaffinity(0, sizeof settings->cpus, &settings->cpus);
}

struct engine_run {
    struct ledger *ledger;
    bool inherit;
    pid_t first_process;
    bool lost; /* A counter was lost, and the program is finishing uncounted. */
};

static void check_for_loss(struct engine_run *run, int status) {
    if (status == 0)
        return;
    log_message("%s", error_message());
    run->lost = true;
    ledger_abandon(run->ledger);
}

static int thread_started(void *context, pid_t id, pid_t process, pid_t parent) {
    struct engine_run *run = context;
    if (!parent)
        run->first_process = process;
    if (run->lost || (!run->inherit && process != run->first_process))
        return 0;
    struct ledger_thread *thread = ledger_add_to_process(run->ledger, process, id, parent);
    int status = ledger_attach(run->ledger, thread);
    if (status == 0 || !parent)
        return status;
    ledger_miss(run->ledger, thread);
    return 0;
}

static void thread_execed(void *context, pid_t former_id, pid_t id) {
    struct engine_run *run = context;
    struct ledger_thread *thread = ledger_find(run->ledger, former_id);
    if (thread)
        check_for_loss(run, ledger_exec(run->ledger, thread, id));
}

static void thread_ended(void *context, pid_t id, uint64_t ticks) {
    struct engine_run *run = context;
    struct ledger_thread *thread = ledger_find(run->ledger, id);
    if (!thread)
        return;
    thread->ticks = ticks;
    check_for_loss(run, ledger_end(run->ledger, thread));
}

/* So that a loss is found while its cause is still there. */
static void read_groups(void *context) {
    struct engine_run *run = context;
    check_for_loss(run, ledger_read_all(run->ledger));
}

int engine_ticks_count(char *const *argv, bool inherit, const struct engine_setup *setup,
                       struct ledger *ledger, struct run_outcome *outcome) {
    *outcome = (struct run_outcome){.failure_status = EXIT_REPRISE_FAILED};
    TRY(watch_try_group(ledger->events));
    struct engine_run run = {.ledger = ledger, .inherit = inherit};
    const struct record_observer observer = {.started = thread_started,
                                             .execed = thread_execed,
                                             .ended = thread_ended,
                                             .time_passed = read_groups,
                                             .context = &run};
    const struct record_options options = {.command = argv, .setup = *setup, .observer = &observer};
    struct record_outcome recorded;
    struct process_settings settings = {0};
    save_settings(&settings);
    uint64_t start_ns = clock_now_ns();
    int status = record_program(&options, &recorded);
    *outcome = (struct run_outcome){.wait_status = recorded.wait_status,
                                    .failure_status = recorded.failure_status,
                                    .interrupted = recorded.interrupted,
                                    .elapsed_ns = clock_now_ns() - start_ns};
    restore_settings(&settings);
    ledger_abandon(ledger);
    if (status == 0 && run.lost)
        return error_set(EIO, "'%s' has finished without an exact count", argv[0]);
    return status;
}
