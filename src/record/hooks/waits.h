/* waits.h: the waits whose timeout the kernel would start anew, or charge only with its own time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timed_wait {
    uint64_t number;
    int argument, unit_ns; /* Milliseconds are an int. The others are the fraction of a struct. */
    bool counts_down;      /* The kernel leaves there the time that is left. */
};

/* NULL for any other call. */
const struct timed_wait *timed_wait_of(uint64_t number);
