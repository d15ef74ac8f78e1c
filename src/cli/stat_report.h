/* stat_report.h: the three forms of `stat`'s output. docs/stat.md describes them. */
#pragma once

#include <stdio.h>

#include "measure/stat.h"

void stat_print_table(FILE *out, const struct stat_request *request,
                      const struct stat_result *result);
void stat_print_json(FILE *out, const struct stat_request *request,
                     const struct stat_result *result);

/* A tally's observer that writes a JSON line to the FILE in tally->observer. */
void stat_log_change(const struct tally *tally, enum tally_change change,
                     const struct tally_thread *thread);
