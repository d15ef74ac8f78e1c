/* symbols.h: the function, file and line of an address, with libdw. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/module.h"

/* The strings live as long as the module. */
struct source_place {
    const char *function; /* Or NULL. */
    const char *file;     /* NULL without line information. */
    int line;
    int column;          /* Of the innermost only, or 0. */
    const char *folder;  /* That a relative `file` starts from, or NULL. */
    const char *mangled; /* The function's name for the linker, or NULL. */
};

/* Gives the functions inlined at `address`, from the innermost, then the one that holds them.
 * Returns how many places it stored: at least one, and at most `capacity`. */
size_t symbols_locate(const struct module *module, tracee_address address,
                      struct source_place *places, size_t capacity);

/* Whether a source, or a file of code, is part of a language's or the system's libraries. */
bool path_is_library(const char *path);
