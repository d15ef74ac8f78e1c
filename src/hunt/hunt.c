#include "hunt/hunt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "hunt/folder.h"
#include "hunt/job.h"
#include "hunt/post_mortem.h"
#include "hunt/race_search.h"

enum { LOG_SECONDS = 10, REDRAW_MS = 100, EXIT_PASSED_BUT_FAILED = 1 };

struct hunt {
    const struct hunt_options *options;
    struct hunt_folder folder;
    struct hunt_input input;
    struct signal_state signals;
    int signal_fd;
    VEC(struct job) jobs;
    cpu_set_t allowed_cpus;
    VEC(unsigned) cpus;
    struct progress progress;
    uint64_t start_ns, started, passed;
    uint64_t cut_off; /* Of those that passed, by killing their leftovers. */

    /* One of these ends it early. */
    int interruption;
    const struct job *failed;
    char *reason; /* NULL if it was reprise that failed. */
};

/* A descriptor of the hunt's own must not take the place of a standard one that was closed. */
static void fill_standard_descriptors(void) {
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    release_descriptor(&fd);
}

static int catch_signals(struct hunt *hunt) {
    static const int wanted[] = {SIGCHLD, SIGPIPE, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    struct sigaction hangup;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++)
        sigaddset(&set, wanted[i]);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* By nohup. */
        sigaddset(&set, SIGHUP);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &hunt->signals.child_action);
    sigprocmask(SIG_BLOCK, &set, &hunt->signals.mask);
    hunt->signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return hunt->signal_fd < 0 ? error_from_errno("cannot wait for signals") : 0;
}

/* From the present one on, so that hunts that were started side by side keep apart. */
static void list_cpus(struct hunt *hunt) {
    unsigned first = hunt->options->record.setup.cpu;
    setup_list_cpus(&hunt->options->record.setup, &hunt->allowed_cpus);
    vec_push(&hunt->cpus, first);
    for (unsigned i = 1; i < CPU_SETSIZE; i++)
        if (CPU_ISSET((first + i) % CPU_SETSIZE, &hunt->allowed_cpus))
            vec_push(&hunt->cpus, (first + i) % CPU_SETSIZE);
}

static int open_jobs(struct hunt *hunt) {
    uint64_t count = MIN(hunt->options->jobs, hunt->options->runs);
    list_cpus(hunt);
    if (count > hunt->cpus.count)
        log_message("warning: %" PRIu64 " runs at a time share %zu CPU%s, so each is slower", count,
                    hunt->cpus.count, hunt->cpus.count == 1 ? "" : "s");
    while (hunt->jobs.count < count)
        TRY(job_open(vec_extend(&hunt->jobs, 1)));
    return 0;
}

static uint64_t seed_of_run(const struct hunt *hunt, uint64_t index) {
    return (hunt->options->record.seed + index) & HIGHEST_SEED;
}

static int start_run(struct hunt *hunt, struct job *job) {
    size_t index = job - hunt->jobs.items;
    free((char *)job->options.trace_path);
    job->options = hunt->options->record;
    job->options.seed = seed_of_run(hunt, hunt->started++);
    job->options.trace_path = hunt_folder_name_run(&hunt->folder, hunt->started);
    unsigned here = sched_getcpu();
    job->options.setup.cpu = hunt->jobs.count == 1 && CPU_ISSET(here, &hunt->allowed_cpus)
                                 ? here
                                 : hunt->cpus.items[index % hunt->cpus.count];
    return job_start(job, &hunt->input, &hunt->signals, hunt->jobs.items, hunt->jobs.count);
}

static void judge_run(struct hunt *hunt, const struct job *job) {
    if (job->result->status == 0)
        hunt->reason = fail_on_judge(&hunt->options->fail_on, &job->result->outcome, job->outputs);
    if (job->result->status < 0 || hunt->reason) {
        hunt->failed = job;
        return;
    }
    hunt->passed++;
    hunt->cut_off += job->result->outcome.killed_leftovers;
    hunt_folder_drop(&hunt->folder, job->options.trace_path);
}

/* Such as "200 runs passed in 8.1 s (24.7 runs/s)". */
static char *describe_passes(const struct hunt *hunt) {
    double seconds = (double)(clock_now_ns() - hunt->start_ns) / NS_PER_SECOND;
    return alloc_printf("%" PRIu64 " run%s passed in %.1f s (%.1f runs/s)", hunt->passed,
                        hunt->passed == 1 ? "" : "s", seconds, (double)hunt->passed / seconds);
}

static void show_progress(struct hunt *hunt) {
    if (!progress_is_due(&hunt->progress))
        return;
    AUTO_FREE char *passes = describe_passes(hunt);
    if (hunt->options->runs == UINT64_MAX)
        progress_show(&hunt->progress, "%s", passes);
    else
        progress_show(&hunt->progress, "%s, %" PRIu64 " to go", passes,
                      hunt->options->runs - hunt->passed);
}

static int serve_jobs(struct hunt *hunt) {
    size_t count = hunt->jobs.count * JOB_WAITS;
    AUTO_FREE struct pollfd *waits = alloc_zeroed((count + 1) * sizeof *waits);
    for (size_t i = 0; i < hunt->jobs.count; i++)
        job_list_waits(&hunt->jobs.items[i], &hunt->input, waits + i * JOB_WAITS);
    waits[count] = (struct pollfd){hunt->signal_fd, POLLIN, 0};
    if (poll(waits, count + 1, REDRAW_MS) < 0 && errno != EINTR)
        return error_from_errno("cannot wait for the runs");
    hunt->interruption = job_take_interruption(hunt->signal_fd) ?: hunt->interruption;
    for (size_t i = 0; i < hunt->jobs.count && !hunt->failed && !hunt->interruption; i++) {
        int ended = job_serve(&hunt->jobs.items[i], &hunt->input, waits + i * JOB_WAITS);
        TRY(ended);
        if (ended)
            judge_run(hunt, &hunt->jobs.items[i]);
    }
    return 0;
}

static int search(struct hunt *hunt) {
    TRY(hunt_input_open(&hunt->input));
    TRY(open_jobs(hunt));
    hunt->start_ns = clock_now_ns();
    progress_start(&hunt->progress, (uint64_t)LOG_SECONDS * NS_PER_SECOND);
    while (!hunt->failed && !hunt->interruption && hunt->passed < hunt->options->runs) {
        vec_each (job, &hunt->jobs)
            if (!job->pid && hunt->started < hunt->options->runs)
                TRY(start_run(hunt, job));
        TRY(serve_jobs(hunt));
        show_progress(hunt);
    }
    return 0;
}

static void report_no_failure(const struct hunt *hunt) {
    AUTO_FREE char *passes = describe_passes(hunt);
    log_message("%s: %s; no trace is kept", hunt->interruption ? "interrupted" : "no failure found",
                passes);
    if (hunt->cut_off)
        log_message("%" PRIu64 " of them left processes behind, which were killed after a second; "
                    "if those are part of the test, have it wait for them",
                    hunt->cut_off);
    if (hunt->options->record.chaos)
        log_message("to go on with fresh seeds, add --seed %" PRIu64,
                    seed_of_run(hunt, hunt->started));
    else if (!hunt->interruption)
        log_message("if you suspect a race, add --chaos");
}

/* Returns a wait status. */
static int report_failure(const struct hunt *hunt) {
    const struct job *job = hunt->failed;
    const struct record_outcome *outcome = &job->result->outcome;
    const char *path = hunt->folder.path;
    job_show_output(job);
    if (!outcome->started)
        return W_EXITCODE(outcome->failure_status, 0);
    uint64_t number = ((job->options.seed - hunt->options->record.seed) & HIGHEST_SEED) + 1;
    AUTO_FREE char *passes = describe_passes(hunt);
    AUTO_FREE char *seed = alloc_printf(" (chaos seed %" PRIu64 ")", job->options.seed);
    log_message("%s", passes);
    log_message("run %" PRIu64 "%s failed: %s%s", number, job->options.chaos ? seed : "",
                hunt->reason ? "the program " : "it could not be recorded",
                hunt->reason ? hunt->reason : "");
    if (!hunt->reason) {
        log_message("the incomplete trace is in %s", path);
        return W_EXITCODE(outcome->failure_status, 0);
    }
    if (!race_search_log(path, job->options.setup.cache_folder, &hunt->signals, hunt->signal_fd,
                         clock_now_ns() - hunt->start_ns) &&
        job->options.chaos)
        post_mortem_log_hold(&job->result->last_hold, path);
    log_message("the trace is in %s", path);
    post_mortem_log_culprit(outcome, path, true);
    int status = post_mortem_status(outcome);
    return status ? status : W_EXITCODE(EXIT_PASSED_BUT_FAILED, 0);
}

/* Returns a wait status, or a negative errno. */
static int conclude(struct hunt *hunt, int status, bool *kept_trace) {
    progress_clear();
    vec_each (job, &hunt->jobs)
        job_stop(job);
    bool keeps = hunt->failed && hunt->failed->result->outcome.started;
    TRY(hunt_folder_close(&hunt->folder, keeps ? hunt->failed->options.trace_path : NULL));
    TRY(status);
    *kept_trace = keeps;
    if (hunt->failed)
        return report_failure(hunt);
    report_no_failure(hunt);
    return W_EXITCODE(0, hunt->interruption);
}

int hunt_run(const struct hunt_options *options, bool *kept_trace) {
    const struct record_options *record = &options->record;
    struct hunt hunt = {.options = options};
    fill_standard_descriptors();
    TRY(catch_signals(&hunt));
    int status = hunt_folder_open(&hunt.folder, record->trace_path, options->made_folder,
                                  record->store_folder);
    if (status == 0)
        status = conclude(&hunt, search(&hunt), kept_trace);
    vec_each (job, &hunt.jobs) {
        free((char *)job->options.trace_path);
        job_close(job);
    }
    vec_free(&hunt.jobs);
    vec_free(&hunt.cpus);
    hunt_input_close(&hunt.input);
    close(hunt.signal_fd);
    free(hunt.reason);
    return status;
}
