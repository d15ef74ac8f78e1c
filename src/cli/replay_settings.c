#include "cli/replay_settings.h"

#include "base/alloc.h"
#include "base/error.h"
#include "cli/process_choice.h"
#include "cli/traces.h"

const struct command_option replay_option_table[REPLAY_OPTION_COUNT] = {
    [OPTION_COUNTER] = {.long_name = "counter",
                        .value_name = "C",
                        .help =
                            "count ticks with pmu, soft, step or none, not the recorded counter"},
    [OPTION_QUIET] = {.short_name = 'q',
                      .long_name = "no-redirect-output",
                      .help = "check the program's output without showing it"},
    [OPTION_MARK] = {.short_name = 'M',
                     .long_name = "mark-stdio",
                     .help = "mark output with its process and event number"},
    [OPTION_STATS] = {.long_name = "stats", .help = "say where reprise's own time went"},
    [OPTION_UNBUFFERED] = {.short_name = 'n',
                           .long_name = "no-syscall-buffer",
                           .help = "under soft, stop at every event"},
    [OPTION_GOTO] = {.short_name = 'g',
                     .long_name = "goto",
                     .value_name = "PLACE",
                     .help = "debug from this event, time or exact place, in its process"},
    [OPTION_END] = {.short_name = 'e',
                    .long_name = "exit",
                    .help = "debug from the end of the process"},
    [OPTION_CRASH] = {.long_name = "crash",
                      .help = "debug the crash, hang or other failure that decided the run"},
    [OPTION_ONFORK] = {.short_name = 'f',
                       .long_name = "onfork",
                       .value_name = "PID|NAME",
                       .help = "debug this process from its fork"},
    [OPTION_PROCESS] = PROCESS_OPTION("debug this process, by default from its last exec"),
    [OPTION_PORT] = {.short_name = 's',
                     .long_name = "dbgport",
                     .value_name = "PORT",
                     .help =
                         "start no gdb, but wait for one on this port of 127.0.0.1; 0 takes any"},
    [OPTION_KEEP_LISTENING] = {.short_name = 'k',
                               .long_name = "keep-listening",
                               .help = "with -s, wait for another gdb when one leaves"},
    [OPTION_ANY_USER] = {.long_name = "any-user",
                         .help =
                             "with -s, serve every user of this machine, not only you and root"},
    [OPTION_CHECKPOINT_MEMORY] =
        {.long_name = "checkpoint-memory",
         .value_name = "SIZE",
         .help = "keep automatic checkpoints within this much, such as 500M; the default is 2G"},
    [OPTION_GDBINIT] = {.long_name = "gdbinit",
                        .help = "only print the commands that set a gdb up for this trace"},
    [OPTION_DEBUGGER] =
        {.short_name = 'd',
         .long_name = "debugger",
         .value_name = "PROGRAM",
         .help = "start this instead of gdb: lldb, dlv, or another gdb such as rust-gdb"},
    [OPTION_DEBUGGER_OPTION] = {.short_name = 'o',
                                .long_name = "debugger-option",
                                .value_name = "ARG",
                                .help = "pass ARG to the debugger"},
    [OPTION_GDB_FILE] = {.short_name = 'x',
                         .long_name = "gdb-x",
                         .value_name = "FILE",
                         .help =
                             "have the debugger run the commands in FILE once it has connected"},
    [OPTION_INTERPRETER] = {.short_name = 'i',
                            .long_name = "interpreter",
                            .value_name = "NAME",
                            .help = "have gdb speak mi, or dap as an editor's debug adapter"},
    [OPTION_FULLNAME] = {.long_name = "fullname", .help = "passed to gdb, for Emacs"},
    [OPTION_AUTOPILOT] = {.short_name = 'a',
                          .long_name = "autopilot",
                          .help = "replay to the end, as it does anyway; accepted for rr's users"},
};

int replay_settings_apply(const struct arguments *arguments, const char *operand,
                          replay_action *act) {
    AUTO_FREE char *path = NULL, *cache = traces_cache_folder();
    struct replay_options settings = {
        .unbuffered = arguments_value(arguments, OPTION_UNBUFFERED),
        .quiet = arguments_value(arguments, OPTION_QUIET),
        .mark_output = arguments_value(arguments, OPTION_MARK),
    };
    TRY(traces_open(operand, &settings.reader, &path));
    settings.path = path;
    int status = setup_for_replay(&settings.setup, arguments_value(arguments, OPTION_COUNTER),
                                  settings.reader);
    settings.setup.cache_folder = cache;
    if (status == 0)
        status = act(arguments, &settings);
    tracefmt_reader_close(settings.reader);
    return status;
}
