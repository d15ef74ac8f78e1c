/* proc_views.h: makes the files of /proc describe the program without reprise's part in it.
 * A maps file is replaced by a filtered copy when it is opened. A status, stat or limits file stays
 * the kernel's, and each read of it is answered from an edited text. */
#pragma once

#include "record/state/recorder.h"

/* After the thread has opened `path` as `fd`. */
int proc_views_follow_open(struct thread *thread, const char *path, int fd);
