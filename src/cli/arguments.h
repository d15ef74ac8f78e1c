/* arguments.h: a command line, parsed by its command's description.
 * An option is named by its index in the command's table. The strings are argv's own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"

struct command;
struct place;

struct given_option {
    size_t option;
    const char *value; /* Empty if it came without one. */
};

struct arguments {
    const struct command *command;
    bool wants_help;                /* If so, nothing after that option was read. */
    VEC(struct given_option) given; /* In order, with repeats. */
    char **operands;                /* Ended by NULL. */
    size_t operand_count;
    size_t operands_before_dashes; /* How many came before "--": all, if there was none. */
};

/* argv[0] is the command's name. Call arguments_free afterwards, even on failure. */
int arguments_parse(const struct command *command, int argc, char **argv,
                    struct arguments *arguments);
void arguments_free(struct arguments *arguments);

/* The option's last value: empty if it came without one, NULL if it was not given. */
const char *arguments_value(const struct arguments *arguments, size_t option);

/* Reads the option's value as a decimal or 0x number from `min` to `max`. Leaves *number alone if
 * the option was not given, or came without its optional value. */
int arguments_number(const struct arguments *arguments, size_t option, uint64_t min, uint64_t max,
                     uint64_t *number);

/* These read a value above 0, such as 1m30s or 500M, and leave it alone if the option was not
 * given. A bare number is seconds or bytes. */
int arguments_duration(const struct arguments *arguments, size_t option, uint64_t *ns);
int arguments_size(const struct arguments *arguments, size_t option, uint64_t *bytes);

/* Leaves *place alone if the option was not given. */
int arguments_place(const struct arguments *arguments, size_t option, struct place *place);

/* Fails with the message, and a line that points to the command's help. */
int arguments_reject(const struct arguments *arguments, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
