#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/suggest.h"
#include "cli/command.h"
#include "cli/help.h"

enum { OPTION_OUTPUT, OPTION_QUIET, OPTION_RUNS, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {'o', "output", "DIR", .help = "where to write"},
    [OPTION_QUIET] = {'q', "quiet", .help = "say less"},
    [OPTION_RUNS] = {0, "runs", "N", true,
                     "run again and again, until one of the runs fails or N of them have passed"},
};
static const struct command runner = {.name = "run",
                                      .operands = "PROGRAM [ARG...]",
                                      .description = "Runs it.",
                                      .min_operands = 1,
                                      .max_operands = ANY_OPERANDS,
                                      .runs_program = true,
                                      .options = options,
                                      .option_count = OPTION_COUNT};
static const struct command viewer = {
    .name = "view", .max_operands = 2, .options = options, .option_count = OPTION_COUNT};

static struct arguments parsed;

/* Splits the line at spaces. The result lasts until the next call. */
static int parse(const struct command *command, const char *line) {
    static char text[256];
    static char *words[16];
    snprintf(text, sizeof text, "%s %s", command->name, line);
    int count = 0;
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
        words[count++] = word;
    words[count] = NULL;
    arguments_free(&parsed);
    return arguments_parse(command, count, words, &parsed);
}

static void expect_failure(int status, const char *text) {
    assert_true(status < 0);
    if (!strstr(error_message(), text))
        fail_msg("'%s' is not in '%s'", text, error_message());
}

static void options_end_at_the_program(void **state) {
    assert_int_equal(parse(&runner, "-qoa --output=b ls -- --help -q"), 0);
    assert_string_equal(arguments_value(&parsed, OPTION_OUTPUT), "b");
    assert_string_equal(arguments_value(&parsed, OPTION_QUIET), "");
    assert_null(arguments_value(&parsed, OPTION_RUNS));
    assert_int_equal(parsed.given.count, 3);
    assert_false(parsed.wants_help);
    assert_int_equal(parsed.operand_count, 4);
    assert_string_equal(parsed.operands[1], "--");
    assert_null(parsed.operands[4]);

    assert_int_equal(parse(&runner, "-- -q"), 0);
    assert_string_equal(parsed.operands[0], "-q");
}

static void other_commands_take_options_anywhere(void **state) {
    assert_int_equal(parse(&viewer, "trace -q -- -x"), 0);
    assert_non_null(arguments_value(&parsed, OPTION_QUIET));
    assert_int_equal(parsed.operand_count, 2);
    assert_int_equal(parsed.operands_before_dashes, 1);
    assert_string_equal(parsed.operands[1], "-x");
}

static void bad_usage_is_explained(void **state) {
    expect_failure(parse(&runner, "-q"), "run needs PROGRAM");
    expect_failure(parse(&viewer, "a b c"), "unexpected argument 'c'");
    expect_failure(parse(&viewer, "a -o"), "-o needs a value (DIR)");
    expect_failure(parse(&viewer, "--output"), "--output needs a value (DIR)");
    expect_failure(parse(&viewer, "--quiet=1"), "--quiet takes no value");
    expect_failure(parse(&viewer, "a --ouptut=x"), "'--ouptut'; did you mean '--output'?");
    expect_failure(parse(&viewer, "-runs"), "did you mean '--runs'?");
    expect_failure(parse(&viewer, "-z"), "unknown option '-z'\nsee 'reprise view --help'");
}

static void numbers_are_checked(void **state) {
    static const struct {
        const char *line;
        uint64_t number;
    } good[] = {{"", 7}, {"--runs", 7}, {"--runs=010", 10}, {"--runs=0x10", 16}};
    for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
        uint64_t number = 7;
        assert_int_equal(parse(&viewer, good[i].line), 0);
        assert_int_equal(arguments_number(&parsed, OPTION_RUNS, 1, 99, &number), 0);
        assert_int_equal(number, good[i].number);
    }
    static const char *const bad[] = {"-o0", "-o-1", "-o1x", "--output=", "-o18446744073709551616"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
        uint64_t number;
        assert_int_equal(parse(&viewer, bad[i]), 0);
        expect_failure(arguments_number(&parsed, OPTION_OUTPUT, 1, UINT64_MAX, &number),
                       "--output takes a number from 1 to");
    }
}

static void help_comes_from_the_table(void **state) {
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    help_print_command(out, &runner);
    fclose(out);
    assert_string_equal(
        text, "Usage: reprise run [OPTION...] PROGRAM [ARG...]\n\nRuns it.\n\nOptions:\n"
              "  -o, --output DIR  where to write\n"
              "  -q, --quiet       say less\n"
              "      --runs[=N]    run again and again, until one of the runs fails or N of\n"
              "                    them have passed\n"
              "  -h, --help        show this help\n");
}

static const char *nearest(const char *typed) {
    static const char *const names[] = {"record", "replay", "ls", "branch-misses"};
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        suggestion_offer(&suggestion, names[i]);
    return suggestion.nearest;
}

static void only_near_names_are_suggested(void **state) {
    assert_string_equal(nearest("relpay"), "replay");
    assert_string_equal(nearest("RECORD"), "record");
    assert_string_equal(nearest("sl"), "ls");
    assert_string_equal(nearest("branch"), "branch-misses");
    assert_null(nearest("cycles"));
    assert_null(nearest(""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_end_at_the_program),
        cmocka_unit_test(other_commands_take_options_anywhere),
        cmocka_unit_test(bad_usage_is_explained),
        cmocka_unit_test(numbers_are_checked),
        cmocka_unit_test(help_comes_from_the_table),
        cmocka_unit_test(only_near_names_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
