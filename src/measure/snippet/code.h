/* code.h: one copy of a snippet as machine code, made by the system's `as`. */
#pragma once

#include "measure/snippet/source.h"

enum { SNIPPET_CODE_LIMIT = 256 << 20 }; /* For all copies together. */

/* A field whose value depends on where the copy lies. */
struct code_fixup {
    uint64_t offset;
    uint32_t type; /* An R_X86_64 number. */
    uint64_t target;
    bool is_inside; /* `target` is an offset in the copy, not an address. */
};

struct code_line {
    uint64_t offset;
    unsigned line;
};

/* All zeros is code of no length. */
struct snippet_code {
    uint8_t *bytes;
    size_t size;
    VEC(struct code_fixup) fixups;
    VEC(struct code_line) lines; /* By rising offset. */
};

/* Reports the assembler's errors as NAME:LINE, and logs its warnings. Free the code even then. */
int snippet_assemble(const struct snippet_source *source, struct snippet_code *code);
void snippet_code_free(struct snippet_code *code);

/* The source line that made the byte at `offset`. */
unsigned snippet_code_line(const struct snippet_code *code, uint64_t offset);

/* Writes a copy that is to run at `address`. */
int snippet_code_place(const struct snippet_code *code, const struct snippet_source *source,
                       tracee_address address, uint8_t *copy);
