/* files.h: the names under which gdb finds the program and its libraries.
 *
 * gdb must read the bytes that were recorded. A file that still has them keeps its own name, so
 * that all that gdb looks for beside it works as usual. Any other gets the prefix "target:", which
 * makes gdb fetch it from us. */
#pragma once

#include <sys/stat.h>
#include <tracefmt.h>

#include "base/map.h"
#include "gdb/packet.h"

#define TARGET_PREFIX "target:"

struct named_file {
    char *name;
    struct tracefmt_content content;
    struct stat compared; /* What was on disk under the name when `is_on_disk` was decided. */
    bool is_on_disk;
    char *debug_link; /* The name of its separate debug info, once gdb has opened it. */
};

/* Start with {reader}. */
struct files {
    struct tracefmt_reader *reader;
    VEC(struct named_file) named;
    struct map held; /* Descriptors of stored files, plus one, by the low half of their content. */
};

/* Makes `path` stand for that content. Returns whether the file on disk has it too. */
bool files_add(struct files *files, const char *path, struct tracefmt_content content);

/* The same, but returns the name to give gdb, which is printable and the caller's to free. */
char *files_name(struct files *files, const char *path, struct tracefmt_content content);

/* The same for a debugger that fetches nothing: a file that has changed is named by one of our
 * descriptors, in /proc. */
char *files_local_name(struct files *files, const char *path, struct tracefmt_content content);

bool files_knows(const struct files *files, const char *path);

/* Opens a file that has been added, or the separate debug info of one, and never any other. */
int files_open(struct files *files, const char *path);

/* The path of the loader that an executable asks for, or NULL. The caller frees it. */
char *files_loader_path(struct files *files, struct tracefmt_content executable);

/* How far a symbol that the file exports lies from its entry point, or 0. */
uint64_t files_symbol_from_entry(struct files *files, struct tracefmt_content content,
                                 const char *name);

/* Returns a descriptor for a new file with these bytes, which exec closes. */
int files_in_memory(const void *bytes, size_t size);

/* Writes a debugger's script into one, and frees `text`. */
int files_fill(int fd, byte_buffer *text);

void files_free(struct files *files);
