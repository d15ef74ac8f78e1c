/* module.h: the ELF file behind an address, opened when a frame first needs it.
 * A file that is missing or is not ELF still gives a module, which knows less. */
#pragma once

#include <elfutils/libdwfl.h>

#include "unwind/eh_frame.h"
#include "unwind/memory.h"

/* Either may be NULL. */
struct module_debug_files {
    Dwfl *session; /* For the separate debug file. */
    Dwarf *common; /* dwz's file. */
};

struct module {
    const struct backtrace_mapping *mapping;
    uint64_t bias;               /* An address in memory, less the same at link time. */
    tracee_address eh_frame_hdr; /* In memory, or 0. */
    struct eh_frame_index index; /* Built where there is no .eh_frame_hdr. */
    Dwfl *session;
    struct module_debug_files debug_files;
    /* Takes link-time addresses. It is the separate debug file's if there is one, and NULL without
     * a readable ELF file. */
    Dwfl_Module *symbols;
};

/* Start with {memory}. */
struct modules {
    struct unwind_memory *memory;
    VEC(struct module *) opened;
};

/* NULL if no file is mapped there. The module lives until modules_free. */
const struct module *modules_find(struct modules *modules, tracee_address address);
void modules_free(struct modules *modules);

/* Reads an ELF file at its link-time addresses. libdw takes `fd` unless this returns NULL. Either
 * way, the caller ends `*session`. */
Dwfl_Module *module_open_symbols(int fd, const char *name, Dwfl **session);

/* NULL unless the file holds the bytes of such a section. */
Elf_Scn *module_find_section(Elf *elf, const char *name, GElf_Shdr *header);

/* Returns the symbols of the separate debug file of the ELF file that was at `path`, if it needs
 * and has one, and else its own `symbols`. debug_files.h says where it looks. */
Dwfl_Module *module_use_debug_files(struct module_debug_files *files, Dwfl_Module *symbols,
                                    const char *path, const char *trace);
void module_close_debug_files(struct module_debug_files *files);
