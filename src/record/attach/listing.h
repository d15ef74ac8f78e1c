/* listing.h: the mappings that a process has made before it is recorded, and the files behind them.
 */
#pragma once

#include "record/state/recorder.h"
#include "tracee/procfs.h"

struct listed {
    struct procfs_mapping mapping;
    bool is_anonymous; /* And private. */
    bool may_be_written, grows_down, is_not_inherited, is_wiped_on_fork, is_of_device;
    bool has_object;          /* From listing_find_object. */
    bool is_drafted, is_kept; /* For head.c. */
};

struct listing {
    char *text;
    VEC(struct listed) entries;
};

/* Replaces the listing. Fails if the process has memory that the kernel writes at any moment. */
int listing_read(struct listing *listing, pid_t process);
void listing_free(struct listing *listing);

/* Gives the mapping's object, or NULL, and declares a new one in the draft. With `is_final` it
 * begins to look for outsiders, and copies a private view whose file cannot be opened. */
int listing_find_object(struct thread *thread, struct listed *entry, bool is_final,
                        struct object **object);
