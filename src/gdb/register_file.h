/* register_file.h: the registers as gdb numbers them, and the XML that describes them to it.
 * `xcr0` is the recording's, and decides which vector registers there are. */
#pragma once

#include "gdb/packet.h"
#include "tracee/task.h"

enum { GDB_RBP = 6, GDB_RSP = 7, GDB_RIP = 16, GDB_DEFAULT_REGISTERS = 60, WIDEST_REGISTER = 32 };

/* A copy of one thread's registers. */
struct register_file {
    struct tracefmt_registers general;
    size_t vector_size; /* 0 if only `general` is filled in. */
    uint8_t vector[VECTOR_STATE_ROOM];
};

int register_file_fetch(struct register_file *file, const struct task *task);
int register_file_store(const struct register_file *file, struct task *task);

/* In bytes, or 0 past the last register. */
size_t register_size(uint64_t xcr0, uint64_t number);

/* Whether it is in `general`, or never changes. */
bool register_is_general(uint64_t xcr0, uint64_t number);

/* The register must exist. One that never changes ignores what it is set to. */
void register_get(const struct register_file *file, uint64_t xcr0, uint64_t number, void *value);
void register_set(struct register_file *file, uint64_t xcr0, uint64_t number, const void *value);

/* "target.xml" includes a document for each feature, since Delve finds registers nowhere else.
 * Appends nothing for any other name. */
void register_describe(uint64_t xcr0, const char *document, byte_buffer *xml);
