/* backtrace.h: prints the stack of a stopped thread, with function, file and line.
 * It sees the thread only through this description, so it serves every engine, and replay too. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tracefmt.h>

#include "base/address.h"

/* One mapping of a file. A module usually has several. */
struct backtrace_mapping {
    tracee_address start, end;
    uint64_t offset;
    const char *name;                /* The path that the program used. */
    struct tracefmt_content content; /* For open_file. */
};

struct backtrace_thread {
    const struct tracefmt_registers *registers;
    const struct backtrace_mapping *mappings; /* In address order. */
    size_t mapping_count;
    /* Returns how many bytes it read. */
    size_t (*read)(void *context, tracee_address address, void *bytes, size_t size);
    /* Returns a descriptor for the caller to close, or a negative number. */
    int (*open_file)(void *context, const struct backtrace_mapping *mapping);
    void *context;
    /* The trace's folder. With NULL no separate debug file is sought, there or anywhere: a recorder
     * must not wait for a file that its program serves. */
    const char *trace;
};

/* Logs one line for each frame, as far as the stack can be followed. */
void backtrace_log(const struct backtrace_thread *thread);

/* Keeps files open from one backtrace to the next, for as long as the mappings stay the same. */
struct backtrace_cache;
struct backtrace_cache *backtrace_cache_create(void);
void backtrace_cache_free(struct backtrace_cache *cache);

/* The same lines, for the caller to free. If `is_past`, the first frame is named for the
 * instruction that has just run. */
char *backtrace_describe(const struct backtrace_thread *thread, struct backtrace_cache *cache,
                         bool is_past);
/* Which line of the latest is the first in the user's own code, from 1. Or 0. */
size_t backtrace_own_line(const struct backtrace_cache *cache);

/* Shows `visit` each function on the stack, from the innermost. `file` is that of its code, or
 * NULL. The strings last only for the visit. */
struct source_place;
typedef void backtrace_visitor(void *context, tracee_address pc, const char *file,
                               const struct source_place *place);
void backtrace_visit(const struct backtrace_thread *thread, struct backtrace_cache *cache,
                     backtrace_visitor *visit, void *context);
