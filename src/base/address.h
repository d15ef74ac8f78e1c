/* address.h: the two kinds of address in a tracee. The supervisor can follow neither. */
#pragma once

#include <stdint.h>

/* As the program sees it. Only this kind goes into a trace. */
typedef uint64_t tracee_address;

/* Of translated code, which the program never sees. */
struct cache_address {
    uint64_t value;
};

struct range {
    tracee_address start, end;
};
