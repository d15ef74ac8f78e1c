/* replay_settings.h: the options that `replay` and `debug` share. */
#pragma once

#include "cli/command.h"
#include "replay/replay.h"

enum {
    OPTION_COUNTER,
    OPTION_QUIET,
    OPTION_MARK,
    OPTION_UNBUFFERED,
    /* Each of these asks for a debugger. The first four say where to start. */
    OPTION_GOTO,
    OPTION_END,
    OPTION_CRASH,
    OPTION_ONFORK,
    OPTION_PROCESS,
    OPTION_PORT,
    OPTION_KEEP_LISTENING,
    OPTION_ANY_USER,
    OPTION_CHECKPOINT_MEMORY,
    OPTION_GDBINIT,
    OPTION_DEBUGGER,
    OPTION_DEBUGGER_OPTION,
    OPTION_GDB_FILE,
    OPTION_INTERPRETER,
    OPTION_FULLNAME,
    DEBUG_OPTION_COUNT,
    /* These are replay's alone. */
    OPTION_STATS = DEBUG_OPTION_COUNT,
    OPTION_AUTOPILOT,
    REPLAY_OPTION_COUNT
};

extern const struct command_option replay_option_table[REPLAY_OPTION_COUNT];

typedef int replay_action(const struct arguments *arguments, const struct replay_options *settings);

/* Opens the trace that `operand` names, and returns what `act` does with it. */
int replay_settings_apply(const struct arguments *arguments, const char *operand,
                          replay_action *act);

/* The `debug` command, which `replay` becomes with any option that asks for a debugger. */
int debug_run(const struct arguments *arguments);
