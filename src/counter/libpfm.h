/* libpfm.h: the calls into libpfm4, whose headers cannot be mixed with <linux/perf_event.h>.
 * The library is set up on first use, which takes milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct libpfm_encoding {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel, exclude_guest;
};

/* Encodes for user mode, unless the name has a modifier. The message is libpfm4's reason. */
int libpfm_encode(const char *name, struct libpfm_encoding *encoding);

/* Visits EVENT and EVENT:UMASK for every event that libpfm4 knows on this machine. */
void libpfm_each_name(void (*visit)(const char *name, void *context), void *context);
