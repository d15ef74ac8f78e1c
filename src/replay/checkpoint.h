/* checkpoint.h: a copy of a whole replay at one moment, from which it can go on again and again.
 * Each address space is kept by a keeper: a forked process that never runs. */
#pragma once

#include "replay/cursor.h"

struct checkpoint {
    const struct family *family;
    struct moment moment;
    uint64_t passes;
    VEC(struct saved_thread) threads;
    VEC(struct task *) keepers; /* One for each address space. */
    VEC(struct saved_object) objects;
    /* What the replay had written since it was last copied, and all that it had ever written. */
    uint64_t fresh_bytes, written_bytes;
    uint64_t user_ns, kernel_ns; /* The CPU time that its tasks had spent in each mode. */
};

int checkpoint_take(struct cursor *cursor, struct checkpoint **checkpoint);

/* Replaces all of the cursor's tasks. */
int checkpoint_restore(struct cursor *cursor, const struct checkpoint *checkpoint);

/* False once a file that it maps privately has been cut short, which drops its pages too. */
bool checkpoint_is_intact(const struct checkpoint *checkpoint);

void checkpoint_free(struct cursor *cursor, struct checkpoint *checkpoint);
