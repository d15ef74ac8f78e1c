#include "gdb/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "gdb/peer.h"

int listener_make_folder(char **folder) {
    const char *parent = getenv("TMPDIR");
    *folder = alloc_printf("%s/reprise-XXXXXX", parent && *parent ? parent : "/tmp");
    return mkdtemp(*folder)
               ? 0
               : error_from_errno("cannot make %s, for the debugger's connection; check $TMPDIR",
                                  *folder);
}

int listener_open_private(int *path_fd) {
    AUTO_FREE char *folder = NULL;
    TRY(listener_make_folder(&folder));
    AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX}; /* It has no room for a long $TMPDIR. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/gdb", folder_fd);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), status = listener;
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 1) != 0 || (*path_fd = open(address.sun_path, O_PATH | O_CLOEXEC)) < 0) {
        status = error_from_errno("cannot make a socket for the debugger in %s", folder);
        release_descriptor(&listener);
    }
    unlink(address.sun_path);
    rmdir(folder);
    return status;
}

int listener_open_port(uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        int status = error_set(errno, "cannot listen on 127.0.0.1:%u: %s; -s 0 takes any free port",
                               *port, strerror(errno));
        release_descriptor(&listener);
        return status;
    }
    *port = ntohs(address.sin_port);
    return listener;
}

int listener_accept(int listener, int *fd) {
    *fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return *fd >= 0 || errno == EINTR || errno == ECONNABORTED
               ? 0
               : error_from_errno("cannot accept the debugger's connection");
}

/* Only the first refusal is reported, so that a stranger cannot fill the log or block us on it. */
bool listener_admits(int fd, bool *has_refused) {
    uid_t user;
    if (peer_find_user(fd, &user) < 0)
        return false;
    if (user == 0 || user == geteuid())
        return true;
    if (!*has_refused)
        log_message("refused a connection from user %u; --any-user serves everyone on this machine",
                    user);
    *has_refused = true;
    return false;
}
