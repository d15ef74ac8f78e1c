/* module.h: the ELF file behind an address, opened when a frame first needs it.
 * A file that is missing or is not ELF still gives a module, which knows less. */
#pragma once

#include <elfutils/libdwfl.h>

#include "unwind/eh_frame.h"
#include "unwind/memory.h"

struct module {
    const struct backtrace_mapping *mapping;
    uint64_t bias;               /* An address in memory, less the same at link time. */
    uint64_t eh_frame_hdr;       /* In memory, or 0. */
    struct eh_frame_index index; /* Built where there is no .eh_frame_hdr. */
    Dwfl *session;
    Dwfl_Module *symbols; /* Takes link-time addresses. NULL without a readable ELF file. */
};

/* Start with {memory}. */
struct modules {
    struct unwind_memory *memory;
    VEC(struct module *) opened;
};

/* NULL if no file is mapped there. The module lives until modules_free. */
const struct module *modules_find(struct modules *modules, uint64_t address);
void modules_free(struct modules *modules);
