#include "cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/suggest.h"
#include "cli/command.h"
#include "outline/place.h"

/* What getopt_long returns, besides letters. A long option gives FIRST_LONG plus its index. */
enum { OPERAND = 1, MISSING_VALUE = ':', BAD_OPTION = '?', LONG_HELP = 256, FIRST_LONG };

int arguments_reject(const struct arguments *arguments, const char *format, ...) {
    char problem[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    return error_set(EINVAL, "%s\nsee 'reprise %s --help'", problem, arguments->command->name);
}

static char *make_short_options(const struct command *command) {
    char *letters = alloc_zeroed(sizeof "-:h" + 2 * command->option_count);
    /* '-' hands over operands in order, whatever POSIXLY_CORRECT says; ':' keeps getopt quiet. */
    char *end = stpcpy(letters, "-:h");
    for (size_t i = 0; i < command->option_count; i++) {
        const struct command_option *option = &command->options[i];
        if (!option->short_name)
            continue;
        *end++ = option->short_name;
        if (option->value_name && !option->value_is_optional)
            *end++ = ':';
    }
    return letters;
}

static struct option *make_long_options(const struct command *command) {
    struct option *table = alloc_zeroed((command->option_count + 2) * sizeof *table);
    for (size_t i = 0; i < command->option_count; i++) {
        const struct command_option *option = &command->options[i];
        table[i] = (struct option){option->long_name, no_argument, NULL, FIRST_LONG + (int)i};
        if (option->value_name)
            table[i].has_arg = option->value_is_optional ? optional_argument : required_argument;
    }
    table[command->option_count] = (struct option){"help", no_argument, NULL, LONG_HELP};
    return table;
}

static size_t option_index(const struct command *command, int code) {
    if (code >= FIRST_LONG)
        return code - FIRST_LONG;
    size_t index = 0;
    while (command->options[index].short_name != code)
        index++;
    return index;
}

typedef VEC(char) name_list;

static void list_name(name_list *list, const char *prefix, const char *name) {
    AUTO_FREE char *item = alloc_printf("%s%s%s", list->count ? ", " : "", prefix, name);
    memcpy(vec_extend(list, strlen(item)), item, strlen(item));
}

/* Returns NULL unless several options start so. */
static char *list_completions(const struct option *known, const char *start) {
    name_list list = {0};
    size_t count = 0;
    for (; known->name; known++)
        if (*start && strncmp(known->name, start, strlen(start)) == 0) {
            list_name(&list, "--", known->name);
            count++;
        }
    vec_push(&list, '\0');
    if (count < 2)
        vec_free(&list);
    return list.items;
}

/* Returns NULL if no command has the option. */
static char *list_owners(const char *name) {
    name_list list = {0};
    for (const struct command *const *command = commands; *command; command++)
        for (size_t i = 0; i < (*command)->option_count; i++)
            if (strcmp((*command)->options[i].long_name, name) == 0)
                list_name(&list, "", (*command)->name);
    if (list.count > 0)
        vec_push(&list, '\0');
    return list.items;
}

/* `word` is the argument in which getopt_long found the bad option. */
static int reject_option(const struct arguments *arguments, const struct option *known,
                         const char *word) {
    AUTO_FREE char *typed = alloc_checked(strndup(word, strcspn(word, "=")));
    if (optopt >= LONG_HELP)
        return arguments_reject(arguments, "%s takes no value", typed);

    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    AUTO_FREE char *completions = optopt ? NULL : list_completions(known, suggestion.typed);
    if (completions)
        return arguments_reject(arguments, "'%s' could be any of %s", typed, completions);
    for (; known->name; known++)
        suggestion_offer(&suggestion, known->name);
    if (suggestion.nearest)
        return arguments_reject(arguments, "unknown option '%s'; did you mean '--%s'?", typed,
                                suggestion.nearest);
    AUTO_FREE char *owners = list_owners(suggestion.typed);
    return arguments_reject(arguments, "unknown option '%s'%s%s", typed,
                            owners ? "; it is an option of " : "", owners ? owners : "");
}

/* Leaves optind at the first argument that it did not take. */
static int parse_options(struct arguments *arguments, int argc, char **argv) {
    const struct command *command = arguments->command;
    AUTO_FREE char *short_options = make_short_options(command);
    AUTO_FREE struct option *long_options = make_long_options(command);
    optind = 0; /* Resets getopt's hidden state. */
    for (;;) {
        const char *word = argv[optind ? optind : 1];
        int code = getopt_long(argc, argv, short_options, long_options, NULL);
        switch (code) {
        case -1:
            return 0;
        case 'h':
        case LONG_HELP:
            arguments->wants_help = true;
            return 0;
        case BAD_OPTION:
            return reject_option(arguments, long_options, word);
        case MISSING_VALUE:
            return arguments_reject(arguments, "%s needs a value (%s)", word,
                                    command->options[option_index(command, optopt)].value_name);
        case OPERAND:
            arguments->operands[arguments->operand_count++] = optarg;
            if (command->runs_program)
                return 0;
            break;
        default:
            vec_push(&arguments->given, {option_index(command, code), optarg ? optarg : ""});
        }
    }
}

int arguments_parse(const struct command *command, int argc, char **argv,
                    struct arguments *arguments) {
    *arguments = (struct arguments){command, .operands = alloc_zeroed(argc * sizeof *argv)};
    TRY(parse_options(arguments, argc, argv));
    if (arguments->wants_help)
        return 0;

    size_t taken = arguments->operand_count;
    for (int i = optind; i < argc; i++)
        arguments->operands[arguments->operand_count++] = argv[i];
    bool stopped_at_program = command->runs_program && taken > 0;
    arguments->operands_before_dashes = stopped_at_program ? arguments->operand_count : taken;

    if (arguments->operand_count < command->min_operands)
        return arguments_reject(arguments, "%s needs %s", command->name, command->operands);
    if (arguments->operand_count > command->max_operands)
        return arguments_reject(arguments, "unexpected argument '%s'",
                                arguments->operands[command->max_operands]);
    return 0;
}

void arguments_free(struct arguments *arguments) {
    vec_free(&arguments->given);
    free(arguments->operands);
}

const char *arguments_value(const struct arguments *arguments, size_t option) {
    const char *value = NULL;
    vec_each (given, &arguments->given)
        if (given->option == option)
            value = given->value;
    return value;
}

int arguments_number(const struct arguments *arguments, size_t option, uint64_t min, uint64_t max,
                     uint64_t *number) {
    const struct command_option *described = &arguments->command->options[option];
    const char *text = arguments_value(arguments, option);
    if (!text || (!*text && described->value_is_optional))
        return 0;

    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    bool starts_with_digit = *text >= '0' && *text <= '9'; /* strtoull also takes signs. */
    if (!starts_with_digit || *end || errno || value < min || value > max)
        return arguments_reject(arguments,
                                "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                                described->long_name, min, max, text);
    *number = value;
    return 0;
}

int arguments_duration(const struct arguments *arguments, size_t option, uint64_t *ns) {
    const char *text = arguments_value(arguments, option);
    if (!text)
        return 0;
    AUTO_FREE char *with_unit =
        alloc_printf("%s%s", text, text[strspn(text, "0123456789.")] ? "" : "s");
    struct place place;
    if (place_parse(with_unit, &place) < 0 || place.kind != PLACE_TIME || place.ns == 0)
        return arguments_reject(arguments, "--%s takes a time, such as 30s, 10m or 1h30m, not '%s'",
                                arguments->command->options[option].long_name, text);
    *ns = place.ns;
    return 0;
}

int arguments_size(const struct arguments *arguments, size_t option, uint64_t *bytes) {
    static const char units[] = "KMGT";
    const char *text = arguments_value(arguments, option);
    if (!text)
        return 0;
    char *end;
    double size = strtod(text, &end);
    bool is_decimal = end == text + strspn(text, "0123456789.");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        size *= (double)(1024UL << 10 * (unit - units));
        end += 1 + (strcasecmp(end + 1, "iB") == 0);
    }
    if (!is_decimal || (*end && strcasecmp(end, "B") != 0) || size < 1 || size > 0x1p60)
        return arguments_reject(arguments, "--%s takes a size, such as 500M or 2G, not '%s'",
                                arguments->command->options[option].long_name, text);
    *bytes = (uint64_t)size;
    return 0;
}

int arguments_place(const struct arguments *arguments, size_t option, struct place *place) {
    const char *text = arguments_value(arguments, option);
    if (text && place_parse(text, place) < 0)
        return arguments_reject(arguments, "--%s: %s",
                                arguments->command->options[option].long_name, error_message());
    return 0;
}
