/* listener.h: the sockets on which a debugger is awaited. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Makes a folder in $TMPDIR for us alone. The caller removes it, and frees `*folder`. */
int listener_make_folder(char **folder);

/* Returns a socket whose name is gone again, so that nothing is left however reprise ends. The way
 * to it is /proc/self/fd/N of `*path_fd`, for a process that inherits that. */
int listener_open_private(int *path_fd);

/* Returns a socket on 127.0.0.1. A `*port` of 0 becomes any that is free. */
int listener_open_port(uint16_t *port);

/* Leaves -1 in `*fd` if the connection came to nothing. */
int listener_accept(int listener, int *fd);

/* Whether a connection to a port is from our user or root. */
bool listener_admits(int fd, bool *has_refused);
