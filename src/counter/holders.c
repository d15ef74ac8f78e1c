#include "counter/holders.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/kernel_file.h"

static const char perf_file[] = "anon_inode:[perf_event]";
static const char cgroup_root[] = "/sys/fs/cgroup";

static bool is_refusal(int code) {
    return code == EACCES || code == EPERM;
}

/* Returns false if the process may not be inspected. One that has just exited holds nothing. */
static bool count_descriptors(struct holder *holder) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", holder->pid);
    DIR *folder = opendir(path);
    if (!folder)
        return !is_refusal(errno);
    bool allowed = true;
    for (const struct dirent *entry; allowed && (entry = readdir(folder));) {
        char target[sizeof perf_file];
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, target, sizeof target);
        allowed = length >= 0 || !is_refusal(errno);
        if (length == sizeof perf_file - 1 && memcmp(target, perf_file, length) == 0)
            holder->descriptors++;
    }
    closedir(folder);
    return allowed;
}

static void count_mappings(struct holder *holder) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", holder->pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, maps) > 0;)
        if (strstr(line, perf_file) && !strchr(line, '/'))
            holder->mappings++;
    fclose(maps);
}

static void find_cgroup(struct holder *holder) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", holder->pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; !*holder->cgroup && (entry = readdir(folder));) {
        /* By name first: a stat of some other file could hang on a dead network mount. */
        char target[sizeof holder->cgroup] = "";
        struct stat status;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            strncmp(target, cgroup_root, strlen(cgroup_root)) == 0 &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode))
            memcpy(holder->cgroup, target, sizeof target);
    }
    closedir(folder);
}

static void read_command(struct holder *holder) {
    char *command = holder->command;
    ssize_t length =
        kernel_file_read(command, sizeof holder->command, "/proc/%d/cmdline", holder->pid);
    if (length <= 0)
        length = kernel_file_read(command, sizeof holder->command, "/proc/%d/comm", holder->pid);
    while (length > 0 && !command[length - 1])
        length--;
    /* It stays on one line of a message. */
    for (ssize_t i = 0; i < length; i++)
        if (command[i] == '\0' || command[i] == '\n')
            command[i] = ' ';
}

static int compare_holders(const void *first, const void *second) {
    const struct holder *a = first, *b = second;
    if (a->descriptors != b->descriptors)
        return a->descriptors > b->descriptors ? -1 : 1;
    return a->pid - b->pid;
}

void holders_scan(struct holders *holders) {
    *holders = (struct holders){0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    pid_t self = getpid();
    for (const struct dirent *entry; (entry = readdir(processes));) {
        struct holder holder = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        if (holder.pid <= 0 || holder.pid == self)
            continue;
        if (!count_descriptors(&holder)) {
            holders->uninspected++;
            continue;
        }
        count_mappings(&holder);
        if (holder.descriptors || holder.mappings) {
            read_command(&holder);
            find_cgroup(&holder);
            vec_push(&holders->found, holder);
        }
    }
    closedir(processes);
    if (holders->found.count)
        qsort(holders->found.items, holders->found.count, sizeof(struct holder), compare_holders);
}

void holders_free(struct holders *holders) {
    vec_free(&holders->found);
}
