/* dump_json.h: an event as JSON.
 * Addresses, registers and hashes are strings in hex, since many readers round large numbers. */
#pragma once

#include <stdio.h>
#include <tracefmt.h>

/* Prints one object. `verbose` adds the effects, with all their data, and the registers. */
int dump_print_json(FILE *out, const struct tracefmt_event *event, uint32_t pid, bool verbose);
