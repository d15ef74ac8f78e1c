/* own_code.h: a unit that belongs to one address space, and the pages that it has code from. */
#pragma once

#include "tracee/space.h"
#include "tracee/task.h"
#include "translate/unit.h"

struct own_code {
    struct unit *unit; /* NULL until it is needed. */
    struct map pages;
    unsigned stale_blocks;
};

void own_code_free(struct own_code *code);
void own_code_drop(struct own_code *code);

/* Whether the mapping's bytes can change with no system call. */
bool own_code_can_change(const struct mapping *mapping);

/* Reads code for the translator. */
size_t own_code_read(struct own_code *code, struct task *task, tracee_address address, void *bytes,
                     size_t size);

/* Drops the code if a change to the space has spoilt any of it. */
void own_code_follow_change(struct own_code *code, struct space *space, struct range change);

/* Counts a block that was found changed. Many of them drop the code, since each leaves a detour. */
void own_code_note_stale(struct own_code *code);
