/* stat_report.h: the three forms of `stat`'s output. docs/stat.md describes them. */
#pragma once

#include <stdio.h>

#include "measure/stat/stat.h"

void stat_print_table(FILE *out, const struct stat_request *request,
                      const struct stat_result *result);
void stat_print_json(FILE *out, const struct stat_request *request,
                     const struct stat_result *result);

/* A ledger's observer that writes a JSON line to the FILE in ledger->observer. */
void stat_log_change(const struct ledger *ledger, enum ledger_change change,
                     const struct ledger_thread *thread);
