/* peer.h: finds who is at the other end of a TCP connection within this machine. */
#pragma once

#include <sys/types.h>

/* `fd` is an IPv4 socket. Fails if no process holds the other end any more. */
int peer_find_user(int fd, uid_t *user);
