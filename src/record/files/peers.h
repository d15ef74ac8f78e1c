/* peers.h: who is at the other end of the program's Unix sockets. */
#pragma once

#include <sys/socket.h>

#include "record/state/recorder.h"

enum peer { PEER_NONE, PEER_OURS, PEER_STRANGER };

/* Who made the other end of the thread's `fd`. */
enum peer peers_find(const struct thread *thread, int fd);

/* Whether a datagram that the thread sends on `fd` goes to a socket of the recording's. The
 * header's pointers are the thread's. */
bool peers_own_destination(const struct thread *thread, int fd, const struct msghdr *header);

/* Whether the thread has sockets to strangers, other than as standard streams. `each` is given
 * their status, unless it is NULL. */
bool peers_visit_strangers(const struct thread *thread,
                           void (*each)(struct recorder *, const struct stat *));
