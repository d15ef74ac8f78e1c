#include "record/life/privileges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "record/events/draft.h"
#include "tracee/procfs.h"

/* The line holds the real id, and then the effective one. */
static unsigned long effective_id(const char *status, const char *key) {
    char *rest = strstr(status, key);
    strtoul(rest + strlen(key), &rest, 10);
    return strtoul(rest, NULL, 10);
}

/* What the file asks for and the process has not got, or NULL. */
static const char *find_withheld(const struct stat *file, bool has_capabilities, pid_t tid) {
    AUTO_FREE char *status = procfs_read(tid, "status", NULL);
    if (!status)
        return NULL;
    if (file->st_mode & S_ISUID && effective_id(status, "\nUid:") != file->st_uid)
        return "is set-user-id";
    if (file->st_mode & S_ISGID && file->st_mode & S_IXGRP &&
        effective_id(status, "\nGid:") != file->st_gid)
        return "is set-group-id";
    return has_capabilities && !procfs_field(status, "CapPrm:", 16) ? "has file capabilities"
                                                                    : NULL;
}

void privileges_check(struct thread *thread, const char *path) {
    AUTO_FREE char *link = alloc_printf("/proc/%d/exe", thread->task->tid);
    struct stat file;
    struct statvfs system;
    bool has_capabilities = getxattr(link, "security.capability", NULL, 0) > 0;
    if (stat(link, &file) != 0 || (!has_capabilities && !(file.st_mode & (S_ISUID | S_ISGID))))
        return;
    /* It would have got nothing without reprise either. */
    if (statvfs(link, &system) != 0 || system.f_flag & ST_NOSUID ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return;
    const char *withheld = find_withheld(&file, has_capabilities, thread->task->tid);
    if (withheld)
        draft_warn(thread->recorder,
                   "%s %s, but runs without those privileges, since Linux gives a traced program "
                   "none that its tracer lacks; record as root if it needs them",
                   path, withheld);
}
