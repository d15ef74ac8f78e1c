#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "base/suggest.h"
#include "cli/command.h"

/* clang-format off */
#define EACH_COMMAND(X) \
    X(record) \
    X(replay) \
    X(debug) \
    X(races) \
    X(profile) \
    X(stat) \
    X(doctor) \
    X(snippet) \
    X(calls) \
    X(output) \
    X(timeline) \
    X(info) \
    X(ps) \
    X(dump) \
    X(verify) \
    X(index) \
    X(pack) \
    X(extract) \
    X(ls) \
    X(rm) \
    X(help)
/* clang-format on */

#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,
EACH_COMMAND(DECLARE)
const struct command *const commands[] = {EACH_COMMAND(ADDRESS) NULL};

int command_find(const char *name, const struct command **command) {
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; commands[i]; i++) {
        if (strcmp(commands[i]->name, name) == 0) {
            *command = commands[i];
            return 0;
        }
        suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.nearest)
        return error_set(EINVAL, "unknown command '%s'; did you mean '%s'?", name,
                         suggestion.nearest);
    return error_set(EINVAL, "unknown command '%s'; 'reprise --help' lists the commands", name);
}
