/* names.h: prints the kernel's constants by name. Private to this folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "syscall/kinds.h"

/* Returns false, having printed nothing, for a kind that has no names. */
bool names_print(FILE *out, enum syscall_kind kind, uint64_t value);

/* "ENOENT", "ERESTARTSYS", or NULL. */
const char *names_of_error(int error);
