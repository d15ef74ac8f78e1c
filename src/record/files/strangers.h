/* strangers.h: what can be learnt about processes outside the recording. Those that /proc hides
 * from us are missed. */
#pragma once

#include "record/state/recorder.h"

/* How far a stranger has got with a file. */
enum grip { GRIP_NONE, GRIP_READS, GRIP_CAN_WRITE, GRIP_CAN_STORE };

/* The most that any has of the file now. It reads the maps and descriptors of every process. */
enum grip strangers_grip(struct recorder *recorder, dev_t device, ino_t inode);

/* Whether it is worth asking that. When files come thick and fast, a recent answer stands. */
bool strangers_may_have(const struct recorder *recorder, ino_t inode);

/* Whether the process, which may have ended, is neither in the recording nor reprise. */
bool strangers_include(const struct recorder *recorder, pid_t process);

/* Whether the thread's `fd` is a Unix socket whose other end a stranger made. One that has no other
 * end gives `if_unconnected`. */
bool strangers_are_behind(const struct thread *thread, int fd, bool if_unconnected);

/* Whether it has any such socket, other than as a standard stream. */
bool strangers_are_connected(const struct thread *thread);
