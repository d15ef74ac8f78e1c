/* spare_memory.h: how much more memory reprise can take. */
#pragma once

#include <stdint.h>

/* Bytes, before the machine or one of our cgroups is short. The kernel's caches count as spare. */
uint64_t spare_memory(void);
