/* eh_frame.h: indexes an ELF file's .eh_frame, as the linker does in .eh_frame_hdr.
 * gcc does not ask the linker for that index in a static executable. */
#pragma once

#include <libelf.h>
#include <stdint.h>

#include "base/vec.h"

/* A row of .eh_frame_hdr's table. Both addresses are relative to the index's base. */
struct eh_frame_row {
    int32_t function, description;
};

struct eh_frame_index {
    uint64_t base;                 /* A link-time address. */
    VEC(struct eh_frame_row) rows; /* In order of function. */
};

/* Adds to an empty index whatever can be read of the section. */
void eh_frame_index_build(Elf *elf, struct eh_frame_index *index);
