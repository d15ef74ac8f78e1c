/* reprise record: runs a program, and ends as it did. */
#include "record/record.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/error.h"
#include "base/log.h"
#include "base/tally.h"
#include "cli/command.h"
#include "cli/ending.h"
#include "cli/front.h"
#include "cli/traces.h"
#include "engine/stand_in.h"
#include "hunt/hunt.h"
#include "hunt/post_mortem.h"
#include "record/attach/attach.h"

enum {
    OPTION_OUTPUT,
    OPTION_PID,
    OPTION_NO_WAIT,
    OPTION_COUNTER,
    OPTION_EVENT,
    OPTION_CPU,
    OPTION_CHAOS,
    OPTION_SEED,
    OPTION_UNTIL_FAIL,
    OPTION_FAIL_ON,
    OPTION_JOBS,
    OPTION_TIMEOUT,
    OPTION_KEEP_LAST,
    OPTION_MAX_SIZE,
    OPTION_PARALLEL,
    OPTION_UNBUFFERED,
    OPTION_STATS,
    OPTION_COUNT
};

static const struct command_option options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {.short_name = 'o',
                       .long_name = "output-trace-dir",
                       .value_name = "DIR",
                       .help = "write the trace to this new or empty folder"},
    [OPTION_PID] = {.short_name = 'p',
                    .long_name = "pid",
                    .value_name = "PID",
                    .help = "attach to this running process; Ctrl-C or --timeout lets it go"},
    [OPTION_NO_WAIT] = {.long_name = "no-wait",
                        .help = "when the first process ends, let the others go on unrecorded"},
    [OPTION_COUNTER] =
        {.long_name = "counter",
         .value_name = "C",
         .help = "count ticks with soft (the default, also called auto), pmu, step or none",
         .choices = "auto pmu soft step none"},
    [OPTION_EVENT] = {.long_name = "event",
                      .value_name = "E",
                      .help =
                          "use pmu, and count this perf event: a libpfm4 name, rHEX or mem:ADDR:x"},
    [OPTION_CPU] = {.long_name = "cpu",
                    .value_name = "LEVEL",
                    .help = "record for any CPU of level x86-64-v2, x86-64-v3 or x86-64-v4",
                    .choices = "x86-64-v2 x86-64-v3 x86-64-v4"},
    [OPTION_CHAOS] = {.long_name = "chaos", .help = "vary the schedule at random, to expose races"},
    [OPTION_SEED] = {.long_name = "seed",
                     .value_name = "N",
                     .help = "the same, with this seed; further runs count up from it"},
    [OPTION_UNTIL_FAIL] = {.long_name = "until-fail",
                           .value_name = "RUNS",
                           .value_is_optional = true,
                           .help = "record until a run fails, and keep only that trace"},
    [OPTION_FAIL_ON] = {.long_name = "fail-on",
                        .value_name = "WHAT",
                        .help = "count only status:N, signal:NAME, output:PATTERN or crash as a "
                                "failure; can be repeated",
                        .choices = "status signal output: crash"},
    [OPTION_JOBS] = {.short_name = 'j',
                     .long_name = "jobs",
                     .value_name = "N",
                     .help = "with --until-fail, record N runs at a time, each on its own CPU"},
    [OPTION_TIMEOUT] = {.long_name = "timeout",
                        .value_name = "SECONDS",
                        .help = "end a run that takes longer, and show every thread's backtrace"},
    [OPTION_KEEP_LAST] = {.long_name = "keep-last",
                          .value_name = "TIME",
                          .help = "drop what is older than this, such as 30s or 10m"},
    [OPTION_MAX_SIZE] = {.long_name = "max-size",
                         .value_name = "SIZE",
                         .help = "drop the oldest part to stay within this, such as 500M or 2G"},
    [OPTION_PARALLEL] = {.long_name = "parallel",
                         .value_name = "N",
                         .help = "run up to N processes at a time (default: one for each CPU)"},
    [OPTION_STATS] = {.long_name = "stats", .help = "say where reprise's own time went"},
    [OPTION_UNBUFFERED] = {.short_name = 'n',
                           .long_name = "no-syscall-buffer",
                           .help = "under soft, stop at every system call"},
};

static int read_timeout(const struct arguments *arguments, uint64_t *timeout_ns) {
    static const double least = 0.001, most = 1e9;
    const char *text = arguments_value(arguments, OPTION_TIMEOUT);
    if (!text)
        return 0;
    char *end;
    double seconds = strtod(text, &end);
    if (!(seconds >= least && seconds <= most) || (*end && strcmp(end, "s") != 0))
        return arguments_reject(
            arguments, "--timeout takes a number of seconds, such as 30 or 0.5, not '%s'", text);
    *timeout_ns = (uint64_t)(seconds * NS_PER_SECOND);
    return 0;
}

static int read_record_options(const struct arguments *arguments, struct record_options *record) {
    record->command = arguments->operands;
    record->trace_path = arguments_value(arguments, OPTION_OUTPUT);
    record->unbuffered = arguments_value(arguments, OPTION_UNBUFFERED);
    record->chaos =
        arguments_value(arguments, OPTION_CHAOS) || arguments_value(arguments, OPTION_SEED);
    record->leftovers = arguments_value(arguments, OPTION_NO_WAIT)      ? LEFTOVERS_LET_GO
                        : arguments_value(arguments, OPTION_UNTIL_FAIL) ? LEFTOVERS_KILLED
                                                                        : LEFTOVERS_AWAITED;
    record->seed = arc4random();
    TRY(arguments_number(arguments, OPTION_SEED, 0, HIGHEST_SEED, &record->seed));
    TRY(read_timeout(arguments, &record->timeout_ns));
    TRY(arguments_duration(arguments, OPTION_KEEP_LAST, &record->kept_ns));
    TRY(arguments_size(arguments, OPTION_MAX_SIZE, &record->most_bytes));
    TRY(setup_for_level(&record->setup, arguments_value(arguments, OPTION_COUNTER),
                        arguments_value(arguments, OPTION_EVENT),
                        arguments_value(arguments, OPTION_CPU)));
    cpu_set_t cpus;
    setup_list_lane_cpus(&record->setup, &cpus);
    uint64_t lanes = MIN(usable_cpus(), (unsigned)CPU_COUNT(&cpus));
    if (arguments_value(arguments, OPTION_JOBS))
        lanes = 1;
    TRY(arguments_number(arguments, OPTION_PARALLEL, 1, CPU_SETSIZE, &lanes));
    record->lanes = lanes;
    return 0;
}

static int read_hunt_options(const struct arguments *arguments, struct hunt_options *hunt) {
    const char *program = arguments->operands[0];
    if (!*arguments_value(arguments, OPTION_UNTIL_FAIL) && arguments->operands_before_dashes > 0 &&
        *program && !program[strspn(program, "0123456789")])
        return arguments_reject(arguments,
                                "'%s' would be the program to run; did you mean '--until-fail=%s'?",
                                program, program);
    if (arguments_value(arguments, OPTION_STATS))
        return arguments_reject(arguments,
                                "--stats describes one run, so it cannot go with --until-fail");
    TRY(arguments_number(arguments, OPTION_UNTIL_FAIL, 1, UINT32_MAX, &hunt->runs));
    TRY(arguments_number(arguments, OPTION_JOBS, 1, CPU_SETSIZE, &hunt->jobs));
    vec_each (given, &arguments->given)
        if (given->option == OPTION_FAIL_ON && fail_on_add(&hunt->fail_on, given->value) < 0)
            return arguments_reject(arguments, "%s", error_message());
    return 0;
}

static void log_cpu_needs(const struct record_options *record) {
    struct tracefmt_reader *trace;
    if (record->setup.level ||
        tracefmt_reader_open(record->trace_path, &trace, &(struct tracefmt_error){0}) < 0)
        return;
    struct cpu_needs needs =
        tracefmt_reader_was_closed(trace) ? stand_in_needs(trace) : (struct cpu_needs){0};
    tracefmt_reader_close(trace);
    AUTO_FREE char *names = cpu_features_list(needs.features & ~UNWATCHED_FEATURES);
    bool has_v3 = cpu_features_level(needs.features) >= CPU_LEVEL_V3;
    if (needs.are_known && *names)
        log_message("replay needs a CPU with %s; '--cpu %s' avoids that", names,
                    cpu_level_names[has_v3 ? CPU_LEVEL_V3 : CPU_LEVEL_V2]);
}

static int record_until_failure(const struct arguments *arguments, struct record_options record) {
    struct hunt_options hunt = {.record = record, .runs = UINT64_MAX, .jobs = 1};
    int status = read_hunt_options(arguments, &hunt);
    AUTO_FREE char *claimed = NULL;
    if (status == 0 && !record.trace_path) {
        status = traces_claim(record.command[0], &claimed);
        hunt.record.trace_path = claimed;
        hunt.made_folder = true;
    }
    bool kept_trace = false;
    if (status == 0)
        status = hunt_run(&hunt, &kept_trace);
    if (kept_trace) {
        traces_set_latest(hunt.record.trace_path);
        log_cpu_needs(&hunt.record);
    }
    fail_on_free(&hunt.fail_on);
    return status < 0 ? status : end_like_program(status);
}

static int record_once(const struct arguments *arguments, struct record_options record) {
    for (size_t option = OPTION_FAIL_ON; option <= OPTION_JOBS; option++)
        if (arguments_value(arguments, option))
            return arguments_reject(arguments, "--%s needs --until-fail",
                                    options[option].long_name);
    AUTO_FREE char *claimed = NULL, *previous = traces_latest();
    AUTO_FREE struct hold_report *last_hold = record.last_hold = alloc_zeroed(sizeof *last_hold);
    if (!record.trace_path) {
        TRY(traces_claim(record.command[0], &claimed));
        record.trace_path = claimed;
        traces_set_latest(claimed); /* Now, in case reprise is killed. */
    }
    struct record_outcome outcome;
    int status = record_program(&record, &outcome);
    if (arguments_value(arguments, OPTION_STATS))
        tally_log();
    if (status < 0)
        log_message("%s", error_message());
    if (outcome.started)
        traces_set_latest(record.trace_path); /* With -o there need not be a traces folder. */
    else if (claimed)
        traces_unclaim(claimed, previous);
    bool failed = status == 0 && !outcome.interrupted &&
                  (post_mortem_status(&outcome) || outcome.crashed_process);
    if (outcome.started)
        log_cpu_needs(&record);
    if (outcome.started && record.chaos)
        log_message("the chaos seed was %" PRIu64, record.seed);
    if (failed && record.chaos)
        post_mortem_log_hold(last_hold, record.trace_path);
    if (outcome.started && (claimed || status < 0))
        log_message("the %strace is in %s", status < 0 ? "incomplete " : "", record.trace_path);
    if (status == 0 || outcome.crashed_process)
        post_mortem_log_culprit(&outcome, record.trace_path, failed && record.chaos);
    return status < 0 ? outcome.failure_status : end_like_program(post_mortem_status(&outcome));
}

static int record_running(const struct arguments *arguments, struct record_options record) {
    static const size_t unfit[] = {OPTION_EVENT, OPTION_CPU, OPTION_CHAOS, OPTION_SEED,
                                   OPTION_UNTIL_FAIL};
    uint64_t process = 0;
    TRY(arguments_number(arguments, OPTION_PID, 1, INT32_MAX, &process));
    if (arguments->operand_count > 0)
        return arguments_reject(arguments, "give either --pid or a program to run, not both");
    for (size_t i = 0; i < ARRAY_LENGTH(unfit); i++)
        if (arguments_value(arguments, unfit[i]))
            return arguments_reject(arguments, "--%s cannot go with --pid",
                                    options[unfit[i]].long_name);
    if (record.setup.counter != COUNTER_SOFT)
        return arguments_reject(arguments, "--pid needs '--counter soft'");
    AUTO_FREE char **command = NULL;
    TRY(attach_read_command(record.attach_to = (pid_t)process, &command));
    record.command = command;
    attach_choose_cpu(record.attach_to, &record.setup);
    TRY(front_fork());
    return record_once(arguments, record);
}

static int run_unrecorded(char *const *command) {
    enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };
    log_message("this is inside a recording already, so %s runs as a part of that", command[0]);
    execvp(command[0], command);
    int status = errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    log_message("cannot run %s: %s", command[0], strerror(errno));
    return status;
}

static int run(const struct arguments *arguments) {
    bool attaches = arguments_value(arguments, OPTION_PID);
    if (!attaches && arguments->operand_count == 0)
        return arguments_reject(arguments, "record needs %s", arguments->command->operands);
    if (!attaches && record_is_nested())
        return run_unrecorded(arguments->operands);
    AUTO_FREE char *store = traces_store_folder(), *cache = traces_cache_folder();
    struct record_options record = {.store_folder = store};
    TRY(read_record_options(arguments, &record));
    record.setup.cache_folder = cache;
    if (attaches)
        return record_running(arguments, record);
    return arguments_value(arguments, OPTION_UNTIL_FAIL) ? record_until_failure(arguments, record)
                                                         : record_once(arguments, record);
}

const struct command record_command = {
    .name = "record",
    .summary = "run a program and record it",
    .operands = "[--] PROGRAM [ARG...]",
    .description =
        "Runs PROGRAM and records it, with all its descendants, until the last of them "
        "ends. Ends as the program did; exits 126 if it cannot be executed, 127 if it "
        "is not found, 125 if the recording fails, and 124 at a timeout.\n"
        "With --pid it records a running process instead, and exits 0 once it has let that go.\n"
        "With --keep-last or --max-size it drops the oldest part of the trace as it goes.\n"
        "With --until-fail it shows only the failing run's output, and ends as that run "
        "did, with 1 if that run failed despite status 0, or with 0 if no run failed.",
    .max_operands = ANY_OPERANDS,
    .runs_program = true,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
