/* folder.h: the folder that becomes a hunt's failing trace. Until then its runs are in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct hunt_folder {
    const char *path;
    const char *store; /* Or NULL. */
    bool was_made;
    char *last_passed; /* It keeps the store's files for the next run. */
    uint64_t pruned_ns;
};

/* `path` is a new or empty folder. One that `was_made` for the hunt goes if no trace is kept. */
int hunt_folder_open(struct hunt_folder *folder, const char *path, bool was_made,
                     const char *store);

/* Where that run's trace goes. The caller frees it. */
char *hunt_folder_name_run(const struct hunt_folder *folder, uint64_t run);

void hunt_folder_drop(struct hunt_folder *folder, const char *run_path);

/* Removes all runs, once none is under way, and makes `kept` the folder's trace unless it is NULL.
 * The path stays for the caller to free. */
int hunt_folder_close(struct hunt_folder *folder, const char *kept);
