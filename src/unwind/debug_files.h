/* debug_files.h: the other files that a debugger reads for an ELF file: its separate debug
 * information, and its source files. Only this machine's disk is searched, never a server. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stddef.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct debug_search {
    /* Laid out as /usr/lib/debug is, which is not searched unless it is among them. */
    const char *const *folders;
    size_t folder_count;

    /* `name` is where gdb looks for it, below its debug-file-directory. `path` is where it is, and
     * `fd` is open on it. If it was not found, `fd` is -1 and `path` is what the program asks for.
     * A negative result of either callback ends the search. */
    int (*take_debug_file)(void *context, const char *name, const char *path, int fd);
    /* `path` is as the compiler wrote it: perhaps relative, with "..", or given before. */
    int (*take_source)(void *context, const char *path);
    void *context;
};

/* `fd` holds the file that was at `path`. Returns 1 if it has debug information, here or in another
 * file, and 0 if it has none or is no program or library. */
int debug_files_search(const struct debug_search *search, int fd, const char *path);

/* These return a descriptor, or -1, for the separate debug file of the program that was at `path`,
 * and for dwz's common file. Besides the places that the link names, they look among the packed
 * files of the folder `trace`, and in SYSTEM_DEBUG_FOLDER. */
int debug_files_open_separate(const char *trace, Elf *elf, const char *path);
int debug_files_open_common(const char *trace, Dwarf *dwarf, const char *path);
