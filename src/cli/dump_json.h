/* dump_json.h: an event as JSON.
 * Addresses, registers and hashes are strings in hex, since many readers round large numbers. */
#pragma once

#include <jansson.h>
#include <tracefmt.h>

/* A new object. `verbose` adds the effects, with all their data, and the registers. */
json_t *dump_event_to_json(const struct tracefmt_event *event, uint32_t pid, bool verbose);
