/* reprise debug: runs a recording under a debugger, forwards and backwards. */
#include "gdb/debug.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "cli/process_choice.h"
#include "cli/replay_settings.h"
#include "gdb/debuggers.h"

#define DEFAULT_CHECKPOINT_BYTES (2ULL << 30)

static const char *option_name(size_t option) {
    return replay_option_table[option].long_name;
}

static int check_apart(const struct arguments *arguments, size_t one, size_t other) {
    if (arguments_value(arguments, one) && arguments_value(arguments, other))
        return arguments_reject(arguments, "--%s and --%s cannot be used together",
                                option_name(one), option_name(other));
    return 0;
}

static int check_combination(const struct arguments *arguments) {
    if (arguments->operands_before_dashes > 1)
        return arguments_reject(arguments, "unexpected argument '%s'", arguments->operands[1]);
    for (size_t one = OPTION_GOTO; one <= OPTION_ONFORK; one++)
        for (size_t other = one + 1; other <= OPTION_ONFORK; other++)
            TRY(check_apart(arguments, one, other));
    TRY(check_apart(arguments, OPTION_ONFORK, OPTION_PROCESS));
    for (size_t option = OPTION_GDBINIT; option < DEBUG_OPTION_COUNT; option++)
        TRY(check_apart(arguments, OPTION_PORT, option));
    bool has_port = arguments_value(arguments, OPTION_PORT);
    if (has_port && arguments->operand_count > arguments->operands_before_dashes)
        return arguments_reject(arguments, "-s starts no gdb to pass '%s' to",
                                arguments->operands[arguments->operands_before_dashes]);
    if (!has_port && arguments_value(arguments, OPTION_KEEP_LISTENING))
        return arguments_reject(arguments, "-k needs -s PORT");
    if (!has_port && arguments_value(arguments, OPTION_ANY_USER))
        return arguments_reject(arguments, "--any-user needs -s PORT");
    return 0;
}

/* Such as 500M, 1.5 GB or 2GiB, all in powers of 1024. */
static int read_checkpoint_bytes(const struct arguments *arguments, uint64_t *bytes) {
    static const char units[] = "KMGT";
    const char *text = arguments_value(arguments, OPTION_CHECKPOINT_MEMORY);
    if (!text)
        return 0;
    char *end;
    double amount = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    bool has_unit = unit && (!end[1] || !strcasecmp(end + 1, "B") || !strcasecmp(end + 1, "iB"));
    amount = has_unit ? ldexp(amount, 10 * (int)(unit - units + 1)) : amount;
    if (!isdigit((unsigned char)*text) || amount >= 0x1p63 || (!has_unit && (amount != 0 || *end)))
        return arguments_reject(
            arguments, "--checkpoint-memory takes a size such as 500M or 4G, not '%s'", text);
    *bytes = (uint64_t)amount;
    return 0;
}

/* The other counters go back by single steps. */
static void prefer_translation(struct replay_options *replay) {
    struct engine_setup soft;
    if ((replay->setup.counter != COUNTER_NONE && replay->setup.counter != COUNTER_STEP) ||
        setup_for_replay(&soft, counter_names[COUNTER_SOFT], replay->reader) < 0)
        return;
    soft.cache_folder = replay->setup.cache_folder;
    replay->setup = soft;
}

static int read_options(const struct arguments *arguments, struct debug_options *options) {
    static const enum debug_start starts[] = {
        [OPTION_GOTO] = DEBUG_AT_PLACE,
        [OPTION_END] = DEBUG_AT_END,
        [OPTION_CRASH] = DEBUG_AT_CRASH,
        [OPTION_ONFORK] = DEBUG_AT_FORK,
    };
    for (size_t option = OPTION_GOTO; option <= OPTION_ONFORK; option++)
        if (arguments_value(arguments, option))
            options->start = starts[option];
    if (!arguments_value(arguments, OPTION_COUNTER))
        prefer_translation(&options->replay);
    TRY(arguments_place(arguments, OPTION_GOTO, &options->place));
    TRY(read_checkpoint_bytes(arguments, &options->checkpoint_bytes));
    const char *process = arguments_value(
        arguments, options->start == DEBUG_AT_FORK ? OPTION_ONFORK : OPTION_PROCESS);
    return process_choose_in_trace(options->replay.path, process, &options->process);
}

/* Front ends write gdb's own `-i=mi`. */
static const char *interpreter_name(const char *given) {
    return given + (*given == '=');
}

static int start_debugger(const struct arguments *arguments, const struct debug_options *options) {
    const char *program = arguments_value(arguments, OPTION_DEBUGGER) ?: "gdb";
    const char *interpreter =
        interpreter_name(arguments_value(arguments, OPTION_INTERPRETER) ?: "");
    const struct debugger *debugger = debugger_find(program, strcmp(interpreter, "dap") == 0);
    for (size_t option = OPTION_INTERPRETER; option <= OPTION_FULLNAME; option++)
        if (!debugger->is_gdb && arguments_value(arguments, option))
            return arguments_reject(arguments, "--%s is for gdb, and '%s' is none",
                                    option_name(option), program);
    const char *const passed_as[REPLAY_OPTION_COUNT] = {
        [OPTION_GDB_FILE] = debugger->file_flag,
        [OPTION_INTERPRETER] = "--interpreter",
        [OPTION_FULLNAME] = "--fullname",
    };
    word_list words = {0};
    vec_each (given, &arguments->given) {
        const char *flag = passed_as[given->option];
        if (flag)
            vec_push(&words, flag);
        if (given->option == OPTION_INTERPRETER)
            vec_push(&words, interpreter_name(given->value));
        if (given->option == OPTION_DEBUGGER_OPTION || given->option == OPTION_GDB_FILE)
            vec_push(&words, given->value);
    }
    for (size_t i = arguments->operands_before_dashes; i <= arguments->operand_count; i++)
        vec_push(&words, arguments->operands[i]);
    int status = debug_with_debugger(options, debugger, program, words.items);
    vec_free(&words);
    return status;
}

static int debug(const struct arguments *arguments, const struct replay_options *settings) {
    struct debug_options options = {.replay = *settings,
                                    .checkpoint_bytes = DEFAULT_CHECKPOINT_BYTES};
    uint64_t number = 0;
    TRY(arguments_number(arguments, OPTION_PORT, 0, UINT16_MAX, &number));
    struct debug_port port = {.number = number,
                              .keeps_listening = arguments_value(arguments, OPTION_KEEP_LISTENING),
                              .serves_any_user = arguments_value(arguments, OPTION_ANY_USER)};
    TRY(read_options(arguments, &options));
    if (arguments_value(arguments, OPTION_GDBINIT))
        return debug_print_script(&options);
    if (arguments_value(arguments, OPTION_PORT))
        return debug_on_port(&options, port);
    return start_debugger(arguments, &options);
}

int debug_run(const struct arguments *arguments) {
    TRY(check_combination(arguments));
    const char *trace = arguments->operands_before_dashes ? arguments->operands[0] : NULL;
    return replay_settings_apply(arguments, trace, debug);
}

const struct command debug_command = {
    .name = "debug",
    .summary = "debug a recording in gdb, forwards and backwards",
    .operands = "[TRACE] [-- GDB-ARG...]",
    .description =
        "Replays the recording under gdb, where reverse-continue, reverse-step and their like go "
        "back in time. Arguments after -- go to gdb, and its commands run once it has connected. "
        "Exits as gdb does. TRACE defaults to the latest.\n"
        "-d lldb and -d dlv start lldb or Delve instead, and -i dap makes it a debug adapter, for "
        "an editor's buttons.\n"
        "A PLACE is an event (4711), a time (12.5s, 1m30s, or -10s from the end), or an exact "
        "place as 'when' prints it (4711+120+3@4107).\n"
        "In gdb, 'writes EXPR' lists every write to a variable, 'when' names the present place, "
        "and 'run PLACE' goes to one. 'checkpoint LABEL' remembers a place for 'restart', also in "
        "later sessions.",
    .max_operands = ANY_OPERANDS,
    .options = replay_option_table,
    .option_count = DEBUG_OPTION_COUNT,
    .run = debug_run,
};
