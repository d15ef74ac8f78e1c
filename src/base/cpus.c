#include "base/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/kernel_file.h"

/* Version 2 has both numbers in one file. No quota is "max" there, and -1 in version 1. */
static unsigned quota_of(const char *root, const char *group, bool is_version_2) {
    char text[64], *rest;
    kernel_file_read(text, sizeof text, is_version_2 ? "%s%s/cpu.max" : "%s/cpu%s/cpu.cfs_quota_us",
                     root, group);
    long quota = strtol(text, &rest, 10);
    if (!is_version_2)
        kernel_file_read(rest = text, sizeof text, "%s/cpu%s/cpu.cfs_period_us", root, group);
    long period = strtol(rest, NULL, 10);
    return quota > 0 && period > 0 ? MIN((quota - 1) / period + 1, UINT_MAX) : UINT_MAX;
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

unsigned cpus_within_quota(const char *memberships, const char *root) {
    AUTO_FREE char *copy = alloc_checked(strdup(memberships));
    unsigned least = UINT_MAX;
    for (char *lines = copy, *group; (group = strsep(&lines, "\n"));) {
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool is_version_2 = group && !*controllers;
        if (!group || !(is_version_2 || lists_cpu(controllers)))
            continue;
        /* Up to the root, which is all that a container may see of its own path. */
        for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
            *end = '\0';
            unsigned quota = quota_of(root, group, is_version_2);
            least = MIN(least, quota);
        }
    }
    return least;
}

unsigned usable_cpus(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) == 1)
        return 1;
    char memberships[8192];
    kernel_file_read(memberships, sizeof memberships, "/proc/self/cgroup");
    unsigned quota = cpus_within_quota(memberships, "/sys/fs/cgroup");
    return MIN((unsigned)CPU_COUNT(&allowed), quota);
}
