/* reprise replay: runs a recording again, to its end. */
#include "replay/replay.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/tally.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/replay_settings.h"
#include "cli/trace_progress.h"

enum { EXIT_MATCHED = 0, EXIT_DIVERGED = 1, EXIT_INCOMPLETE = 3 };

static int conclude(struct tracefmt_reader *reader) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    if (tracefmt_reader_summary(reader, &summary, &error) < 0)
        return error_from_trace(&error);
    AUTO_FREE char *ending = summary.status < 0 ? alloc_printf("was still running")
                                                : text_wait_status((int)summary.status);
    log_message("replay matched all %lu events%s; the program %s", summary.events,
                summary.complete ? "" : " of an incomplete trace", ending);
    return summary.complete ? EXIT_MATCHED : EXIT_INCOMPLETE;
}

static int replay(const struct arguments *arguments, const struct replay_options *settings) {
    struct trace_progress progress;
    trace_progress_start_replay(&progress, settings->reader);
    int verdict = replay_whole(settings);
    trace_progress_end(&progress);
    if (arguments_value(arguments, OPTION_STATS))
        tally_log();
    TRY(verdict);
    return verdict == REPLAY_DIVERGED ? EXIT_DIVERGED : conclude(settings->reader);
}

static bool asks_for_debugger(const struct arguments *arguments) {
    vec_each (given, &arguments->given)
        if (given->option >= OPTION_GOTO && given->option < DEBUG_OPTION_COUNT)
            return true;
    /* A lone word after "--" is the trace. */
    return arguments->operand_count > 1;
}

static int run(const struct arguments *arguments) {
    if (!asks_for_debugger(arguments))
        return replay_settings_apply(arguments, arguments->operands[0], replay);
    if (arguments_value(arguments, OPTION_AUTOPILOT) && arguments->operands_before_dashes <= 1)
        return arguments_reject(arguments,
                                "-a replays with no debugger, but another argument asks for one");
    return debug_run(arguments);
}

const struct command replay_command = {
    .name = "replay",
    .summary = "run a recording again, and check it",
    .operands = "[TRACE]",
    .description =
        "Runs the recorded program again and shows its output, checking its ticks and "
        "registers at every event. It uses all CPUs, and touches nothing outside. Exits 0 if the "
        "run "
        "matched, whatever the program's own status, 1 if it diverged, and 3 if an "
        "incomplete trace matched as far as it goes. TRACE defaults to the latest.\n"
        "With an option that is about debugging, such as -g, -e, -p or -s, it acts as debug does.",
    .max_operands = ANY_OPERANDS,
    .options = replay_option_table,
    .option_count = REPLAY_OPTION_COUNT,
    .run = run,
};
