#include "gdb/peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

/* An IPv6 socket can reach an IPv4 address too, by its mapped form. */
static const struct socket_table {
    const char *path, *address_prefix;
} tables[] = {
    {"/proc/self/net/tcp", ""},
    {"/proc/self/net/tcp6", "0000000000000000FFFF0000"},
};

static char *spell(const struct socket_table *table, const struct sockaddr_in *end) {
    return alloc_printf("%s%08X:%04X", table->address_prefix, end->sin_addr.s_addr,
                        ntohs(end->sin_port));
}

static bool search(const struct socket_table *table, const struct sockaddr_in *theirs,
                   const struct sockaddr_in *ours, uid_t *user) {
    FILE *file = fopen(table->path, "re");
    if (!file)
        return false;
    AUTO_FREE char *from = spell(table, theirs), *to = spell(table, ours);
    char line[512], local[64], remote[64], owner[16], inode[32];
    bool found = false;
    /* A socket that has been closed lingers with no inode, and may pass for root's. */
    while (!found && fgets(line, sizeof line, file))
        found = sscanf(line, "%*s %63s %63s %*s %*s %*s %*s %15s %*s %31s", local, remote, owner,
                       inode) == 4 &&
                strcmp(local, from) == 0 && strcmp(remote, to) == 0 && strcmp(inode, "0") != 0;
    fclose(file);
    if (found)
        *user = (uid_t)strtoul(owner, NULL, 10);
    return found;
}

int peer_find_user(int fd, uid_t *user) {
    struct sockaddr_in ours = {0}, theirs = {0};
    if (getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs}) != 0)
        return error_from_errno("cannot find the connection's addresses");
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
        if (search(&tables[i], &theirs, &ours, user))
            return 0;
    return error_set(ENOENT, "no process of this machine holds the connection's other end");
}
