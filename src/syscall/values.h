/* values.h: prints bytes and structures that a trace holds. Private to this folder.
 * The bytes may be anything, of any size and alignment. The output is safe on a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "syscall/kinds.h"

/* In double quotes, with escapes, and followed by "..." if it `continues`. */
void values_print_quoted(FILE *out, const void *bytes, size_t size, bool continues);

/* Returns false, having printed nothing, if the kind is no structure or the bytes are too few. */
bool values_print_structure(FILE *out, enum syscall_kind kind, const void *bytes, size_t size);
