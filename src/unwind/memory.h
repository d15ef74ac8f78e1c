/* memory.h: reads the stopped thread's memory, and keeps the pages that it has seen.
 * libunwind asks for a word for every byte of unwind information that it parses. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "unwind/backtrace.h"

/* Start with {thread}. */
struct unwind_memory {
    const struct backtrace_thread *thread;
    struct map pages;
};

/* Reads all of the bytes, or returns false. */
bool unwind_memory_read(struct unwind_memory *memory, tracee_address address, void *bytes,
                        size_t size);
void unwind_memory_free(struct unwind_memory *memory);
