/* front.h: the process that a user started, standing in front of the one that does the work.
 * A traced program cannot outlive its tracer. So the tracer is a child in a session of its own,
 * which gets SIGTERM when the front is asked to end, or ends in any way. */
#pragma once

/* Returns only in the child, or on failure. The front ends as the child does. */
int front_fork(void);
