/* help.h: help text, made from the commands' own descriptions. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct command *command);
