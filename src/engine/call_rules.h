/* call_rules.h: which system calls the runtime may make by itself. The rules are derived from the
 * system call table: a row with no hook is buffered, unless it STOPS, or can block in a way that
 * the runtime cannot foresee, or has outputs of a shape that the runtime cannot follow. */
#pragma once

#include "runtime/buffer.h"

void call_rules_build(struct runtime_shared *shared);
