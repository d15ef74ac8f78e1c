/* own_code.h: a unit that belongs to one address space, and the bytes that each of its blocks was
 * made from. A change costs only the blocks that it touches: they are made to leave the cache, and
 * are put back if their page can be executed again and still has those bytes. */
#pragma once

#include "tracee/space.h"
#include "tracee/task.h"
#include "translate/region.h"

enum { OWN_CODE_MOST_RANGES = 16 };

struct own_code {
    struct unit *unit; /* NULL until it is needed. */
    /* Around all that the unit has translated. Changes elsewhere need not stop the task. */
    VEC(struct range) ranges;
    struct map rewrites; /* From an address of code to how often its byte was found changed. */
};

void own_code_free(struct own_code *code);

/* Whether the mapping's bytes can change with no system call. */
bool own_code_can_change(const struct mapping *mapping);

/* Whether it is a file's untouched code, as good as never changed. Its blocks are not noted, and a
 * change to it drops all of the unit. */
bool own_code_is_settled(const struct mapping *mapping);

/* Gets ready to run `pc`, or to translate from `source`. Returns whether `ranges` has grown. */
bool own_code_enter(struct own_code *code, struct task *task, struct range source,
                    tracee_address pc);

/* Puts back what it can of the page's blocks, so that they are not translated a second time. */
void own_code_revive(struct own_code *code, struct task *task, tracee_address pc);

/* Takes the translator's account of a block. */
void own_code_note_block(struct own_code *code, struct task *task, const struct block *block,
                         uint32_t way_out);

/* The same for a mapping that is settled, whenever the translator reads it. */
void own_code_note_settled(struct own_code *code, struct range mapping);

void own_code_follow_change(struct own_code *code, struct task *task, struct range change);

/* Gives up the blocks that have bytes in the page at `address`, and returns how many those are. */
size_t own_code_drop_page(struct own_code *code, tracee_address address);

/* The block for `pc` at `offset` has left the cache as stale. Once most blocks have been dropped
 * all are, since each leaves a detour. */
void own_code_note_stale(struct own_code *code, struct task *task, tracee_address pc,
                         uint32_t offset);

/* Whether the program keeps rewriting any of these bytes. */
bool own_code_is_restless(const struct own_code *code, tracee_address address, size_t size);
