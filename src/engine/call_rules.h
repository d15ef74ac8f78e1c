/* call_rules.h: which system calls the runtime may make by itself. */
#pragma once

#include "runtime/buffer.h"

/* Takes what each call writes, and what is shown of it, from the system call table. Returns how
 * many of the listed calls it had to leave out because the runtime cannot follow their rows. */
size_t call_rules_build(struct runtime_shared *shared);
