#include "snapshot/spare_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/kernel_file.h"
#include "tracee/procfs.h"

static const struct hierarchy {
    const char *membership, *root, *limit_file, *private_field, *shared_field;
} hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "anon ", "shmem "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", "total_shmem "},
};

static uint64_t spare_in(const struct hierarchy *hierarchy, const char *group) {
    char text[4096];
    kernel_file_read(text, sizeof text, "%s%s/%s", hierarchy->root, group, hierarchy->limit_file);
    uint64_t limit = strtoull(text, NULL, 10);
    if (!limit || limit >= 1UL << 62)
        return UINT64_MAX;
    kernel_file_read(text, sizeof text, "%s%s/memory.stat", hierarchy->root, group);
    uint64_t used = procfs_field(text, hierarchy->private_field, 10) +
                    procfs_field(text, hierarchy->shared_field, 10);
    return limit - MIN(used, limit);
}

uint64_t spare_memory(void) {
    char text[4096];
    kernel_file_read(text, sizeof text, "/proc/meminfo");
    uint64_t spare = procfs_field(text, "MemAvailable:", 10) << 10;
    kernel_file_read(text, sizeof text, "/proc/self/cgroup");
    for (size_t i = 0; i < ARRAY_LENGTH(hierarchies); i++) {
        const char *own = strstr(text, hierarchies[i].membership);
        own = own ? own + strlen(hierarchies[i].membership) : "";
        AUTO_FREE char *group = alloc_printf("%.*s/", (int)strcspn(own, "\n"), own);
        for (char *end; (end = strrchr(group, '/'));) {
            *end = '\0';
            uint64_t left = spare_in(&hierarchies[i], group);
            spare = MIN(spare, left);
        }
    }
    return spare;
}
