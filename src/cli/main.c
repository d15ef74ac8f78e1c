#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/allowance.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/help.h"
#include "tracee/gate_program.h"

static bool is_program(const char *name) {
    AUTO_KEEP_ERROR;
    return gate_program_find(&(struct gate){.plan = &(struct gate_plan){.path = name}}) >= 0;
}

/* Adds to the message for an unknown command, where the word means something else. */
static int reject_command(int argc, char **argv) {
    static const struct {
        const char *typed, *meant;
    } synonyms[] = {
        {"version", "--version"}, {"traceinfo", "info"}, {"list", "ls"},   {"remove", "rm"},
        {"delete", "rm"},         {"run", "record"},     {"gdb", "debug"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(synonyms); i++)
        if (strcmp(argv[0], synonyms[i].typed) == 0)
            return error_set(EINVAL, "unknown command '%s'; did you mean '%s'?", argv[0],
                             synonyms[i].meant);
    if (!is_program(argv[0]))
        return -EINVAL;
    AUTO_FREE char *words = text_quote_command((const char *const *)argv, argc);
    return error_hint(-EINVAL, "\nto record that program: reprise record %s", words);
}

static int run_command(const char *name, int argc, char **argv) {
    const struct command *command;
    if (command_find(name, &command) < 0)
        return reject_command(argc, argv);
    struct arguments arguments;
    int status = arguments_parse(command, argc, argv, &arguments);
    if (status == 0 && arguments.wants_help)
        help_print_command(stdout, command);
    else if (status == 0)
        status = command->run(&arguments);
    arguments_free(&arguments);
    return status;
}

static int reject_option(const char *option) {
    struct suggestion suggestion = {.typed = option + strspn(option, "-")};
    suggestion_offer(&suggestion, "help");
    suggestion_offer(&suggestion, "version");
    if (strcasecmp(option, "-v") == 0)
        suggestion.nearest = "version";
    if (suggestion.nearest)
        return error_set(EINVAL, "unknown option '%s'; did you mean '--%s'?", option,
                         suggestion.nearest);
    return error_set(EINVAL, "unknown option '%s'; a command's options go after its name", option);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2)
        return error_set(EINVAL, "no command given; 'reprise --help' lists the commands");
    const char *first = argv[1];
    if (strcmp(first, "--version") == 0) {
        puts("reprise " REPRISE_VERSION);
        return 0;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        return run_command("help", argc - 1, argv + 1);
    if (first[0] == '-')
        return reject_option(first);
    return run_command(first, argc - 1, argv + 1);
}

static int finish_output(void) {
    if (fflush(stdout) != 0)
        return error_from_errno("cannot write to standard output");
    if (ferror(stdout))
        return error_set(EIO, "cannot write to standard output");
    return 0;
}

/* For a function that can take no arguments. Only the first thread uses it. */
static struct {
    int argc;
    char **argv;
    int status;
} invocation;

static void invoke(void) {
    const char *modules = getenv("REPRISE_LOG");
    invocation.status =
        debug_log_start(modules ? modules : "") ?: dispatch(invocation.argc, invocation.argv);
}

int main(int argc, char **argv) {
    invocation.argc = argc;
    invocation.argv = argv;
    if (allowance_run(invoke) == 0 && invocation.status >= 0 && finish_output() == 0)
        return invocation.status;
    fflush(stdout); /* What a command printed before it failed comes before the reason. */
    log_message("%s", error_message());
    return EXIT_REPRISE_FAILED;
}
