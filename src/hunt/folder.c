#include "hunt/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefmt.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"

#define RUNS_NAME ".runs"

enum { PRIVATE_MODE = 0700, PRUNE_INTERVAL_NS = NS_PER_SECOND / 4, MOST_OPEN_FOLDERS = 8 };

static const struct dirent *next_entry(DIR *listing) {
    const struct dirent *entry;
    do
        entry = readdir(listing);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry;
}

static int take_chosen(struct hunt_folder *folder) {
    folder->was_made = mkdir(folder->path, PRIVATE_MODE) == 0;
    DIR *listing = folder->was_made || errno == EEXIST ? opendir(folder->path) : NULL;
    if (!listing)
        return error_from_errno("cannot make the folder %s", folder->path);
    const struct dirent *entry = next_entry(listing);
    int status = entry ? error_hint(error_set(ENOTEMPTY, "%s already holds files, such as %s",
                                              folder->path, entry->d_name),
                                    "name a new or an empty folder")
                       : 0;
    closedir(listing);
    return status;
}

int hunt_folder_open(struct hunt_folder *folder, const char *path, bool was_made,
                     const char *store) {
    *folder = (struct hunt_folder){.path = path, .store = store, .was_made = was_made};
    if (!was_made)
        TRY(take_chosen(folder));
    AUTO_FREE char *runs = alloc_printf("%s/" RUNS_NAME, folder->path);
    return mkdir(runs, PRIVATE_MODE) < 0 ? error_from_errno("cannot write in %s", folder->path) : 0;
}

char *hunt_folder_name_run(const struct hunt_folder *folder, uint64_t run) {
    return alloc_printf("%s/" RUNS_NAME "/%" PRIu64, folder->path, run);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

/* A run that was killed may have left less than a trace, which tracefmt_remove would refuse. */
static void remove_tree(const char *path) {
    nftw(path, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* A program may map new files in every run, as a build does. */
static void prune_store(struct hunt_folder *folder) {
    struct tracefmt_error error;
    if (folder->store)
        tracefmt_store_prune(folder->store, &error);
    folder->pruned_ns = clock_now_ns();
}

void hunt_folder_drop(struct hunt_folder *folder, const char *run_path) {
    if (folder->last_passed)
        remove_tree(folder->last_passed);
    free(folder->last_passed);
    folder->last_passed = alloc_printf("%s", run_path);
    if (clock_now_ns() - folder->pruned_ns > PRUNE_INTERVAL_NS)
        prune_store(folder);
}

static int move_up(const struct hunt_folder *folder, const char *run_path) {
    DIR *listing = opendir(run_path);
    int status = listing ? 0 : -1;
    for (const struct dirent *entry; status == 0 && (entry = next_entry(listing));) {
        AUTO_FREE char *target = alloc_printf("%s/%s", folder->path, entry->d_name);
        status = renameat(dirfd(listing), entry->d_name, AT_FDCWD, target);
    }
    if (status < 0)
        status = error_from_errno("cannot move the trace from %s to %s", run_path, folder->path);
    if (listing)
        closedir(listing);
    chmod(folder->path, PRIVATE_MODE);
    return status;
}

int hunt_folder_close(struct hunt_folder *folder, const char *kept) {
    free(folder->last_passed);
    if (kept)
        TRY(move_up(folder, kept));
    AUTO_FREE char *runs = alloc_printf("%s/" RUNS_NAME, folder->path);
    remove_tree(runs);
    if (!kept && folder->was_made)
        rmdir(folder->path);
    prune_store(folder);
    return 0;
}
