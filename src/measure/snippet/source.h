/* source.h: a snippet's text, split into llvm-exegesis annotations and assembly.
 * Parsing is pure: it takes any bytes, and touches no file and asks nothing of the machine. */
#pragma once

#include <errno.h>

#include "base/error.h"
#include "base/vec.h"
#include "measure/snippet/registers.h"

#define SNIPPET_ADDRESS_END 0x7ffffffff000
enum { SNIPPET_MEMORY_LIMIT = 1 << 30 }; /* For all maps together. */

struct register_definition {
    unsigned line;
    struct register_value value;
};

struct memory_definition {
    unsigned line;
    char *name;
    uint64_t size;
    uint8_t *pattern; /* Lowest byte first. It repeats to fill `size`. */
    size_t pattern_size;
};

struct memory_map {
    unsigned line;
    size_t definition;
    tracee_address start, end; /* Whole pages. No two maps overlap. */
};

struct snippet_source {
    const char *name; /* The caller's, for messages. */
    char *assembly;   /* The text with its comments blanked out, line for line. */
    VEC(struct register_definition) registers;
    VEC(struct memory_definition) definitions;
    VEC(struct memory_map) maps;
    unsigned live_in; /* A bit for each 64-bit general register. */
    tracee_address address;
    enum general_register loop_register;
    unsigned address_line, loop_register_line; /* 0 without the annotation. */
};

/* Stops at the first fault, as "NAME:LINE: ...". Free the source even then. */
int snippet_source_parse(struct snippet_source *source, const char *name, const char *text,
                         size_t size);
void snippet_source_free(struct snippet_source *source);

/* Fails with "NAME:LINE: " and the message, whose format must be a literal. */
#define SNIPPET_REJECT(source, line, format, ...)                                                  \
    error_set(EINVAL, "%s:%u: " format, (source)->name, line, ##__VA_ARGS__)

/* A new copy of the line's assembly, without the space around it. */
char *snippet_source_line(const struct snippet_source *source, unsigned line);
