#include "record/files/peers.h"

#include <stddef.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/files/strangers.h"
#include "tracee/procfs.h"

static bool is_socket(pid_t tid, int fd, struct stat *status) {
    return procfs_stat_descriptor(tid, fd, status) && S_ISSOCK(status->st_mode);
}

enum peer peers_find(const struct thread *thread, int fd) {
    if (!is_socket(thread->task->tid, fd, &(struct stat){0}))
        return PEER_NONE;
    AUTO_CLOSE int copy = procfs_take_descriptor(thread->process->id, fd);
    struct ucred peer;
    if (copy < 0 ||
        getsockopt(copy, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return PEER_STRANGER;
    if (peer.uid == (uid_t)-1)
        return PEER_NONE;
    return strangers_include(thread->recorder, peer.pid) ? PEER_STRANGER : PEER_OURS;
}

bool peers_visit_strangers(const struct thread *thread,
                           void (*each)(struct recorder *, const struct stat *)) {
    DIR *folder = procfs_list_descriptors(thread->task->tid);
    struct stat status;
    bool found = false;
    for (int fd; (fd = procfs_next_number(folder)) >= 0;) {
        if (fd <= STDERR_FILENO || !is_socket(thread->task->tid, fd, &status) ||
            peers_find(thread, fd) != PEER_STRANGER)
            continue;
        found = true;
        if (each)
            each(thread->recorder, &status);
    }
    if (folder)
        closedir(folder);
    return found;
}

static bool has_socket(pid_t tid, ino_t inode) {
    DIR *folder = procfs_list_descriptors(tid);
    struct stat status;
    bool found = false;
    for (int fd; !found && (fd = procfs_next_number(folder)) >= 0;)
        found = is_socket(tid, fd, &status) && status.st_ino == inode;
    if (folder)
        closedir(folder);
    return found;
}

static bool have_same_folder(pid_t one, pid_t other) {
    AUTO_FREE char *first = alloc_printf("/proc/%d/cwd", one);
    AUTO_FREE char *second = alloc_printf("/proc/%d/cwd", other);
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_ours(const struct thread *sender, ino_t socket, bool has_relative_name) {
    vec_each (thread, &sender->recorder->threads) {
        pid_t tid = (*thread)->task->tid;
        if (has_socket(tid, socket))
            return !has_relative_name || have_same_folder(tid, sender->task->tid);
    }
    return false;
}

/* Returns the name as /proc spells it, or NULL. */
static char *find_destination(const struct thread *thread, int fd, const struct msghdr *header) {
    struct sockaddr_un address = {0};
    socklen_t size = header->msg_namelen;
    if (header->msg_name && size) {
        if (size > sizeof address ||
            !call_read(thread, (uintptr_t)header->msg_name, &address, size))
            return NULL;
    } else {
        AUTO_CLOSE int copy = procfs_take_descriptor(thread->process->id, fd);
        size = sizeof address;
        if (getpeername(copy, (struct sockaddr *)&address, &size) != 0 || size > sizeof address)
            return NULL;
    }
    int length = (int)size - (int)offsetof(struct sockaddr_un, sun_path);
    if (address.sun_family != AF_UNIX || length <= 0)
        return NULL;
    bool is_abstract = !*address.sun_path;
    for (int i = 0; is_abstract && i < length; i++)
        address.sun_path[i] = address.sun_path[i] ?: '@';
    return alloc_printf("%.*s", length, address.sun_path);
}

/* A name can be taken over while its first owner lives, so all that have it must be ours. */
bool peers_own_destination(const struct thread *thread, int fd, const struct msghdr *header) {
    enum { FIELDS_BEFORE_INODE = 6 };
    AUTO_FREE char *name = find_destination(thread, fd, header);
    AUTO_FREE char *table = name ? procfs_read(thread->task->tid, "net/unix", NULL) : NULL;
    bool found = false;
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        for (int i = 0; i < FIELDS_BEFORE_INODE; i++) {
            line += strspn(line, " ");
            line += strcspn(line, " ");
        }
        ino_t inode = strtoull(line, &line, 10);
        if (*line != ' ' || strcmp(line + 1, name) != 0)
            continue;
        if (!is_ours(thread, inode, *name != '/' && *name != '@'))
            return false;
        found = true;
    }
    return found;
}
