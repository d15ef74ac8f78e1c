/* suggest.h: finds the known name that a mistyped one was meant to be.
 * Start with {.typed = NAME}, offer every known name, then read `nearest`. */
#pragma once

#include <stddef.h>

struct suggestion {
    const char *typed;
    const char *nearest; /* One of the offered pointers, or NULL while none is close. */
    size_t distance;
};

/* Case is ignored. Of equally near names the first wins. */
void suggestion_offer(struct suggestion *suggestion, const char *name);
