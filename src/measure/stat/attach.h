/* attach.h: seizes a process tree that is already running, and gives each thread its group.
 * No stop is served meanwhile, so a seized thread that forks or exits waits there, and repeated
 * scans of /proc close in on the rest. A thread that is asleep is not woken. */
#pragma once

#include "measure/stat/follower.h"

/* Seizes what the follower does not have yet. After a failure the caller ends the tracing thread,
 * which undoes it all. Every thread must have SIGALRM blocked. */
int attach_tree(struct follower *follower);
