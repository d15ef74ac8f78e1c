/* vdso.h: a running program has found its vdso, whose data changes with no event. So the real one
 * moves to where the runtime calls it, and a copy stands in whose functions make system calls. */
#pragma once

#include "record/state/recorder.h"
#include "tracee/procfs.h"

enum { MOST_VDSO_PARTS = 4 };

/* All zeros if the process has none. */
struct vdso_place {
    struct range parts[MOST_VDSO_PARTS], code;
    size_t count;
};

/* Whether a signal handler of the thread may return into the middle of one of its functions. */
bool vdso_is_interrupted(struct thread *thread, const struct vdso_place *vdso);

/* For a thread that is stopped in one. */
int vdso_step_out(struct thread *thread, const struct vdso_place *vdso);

int vdso_stand_in(struct thread *leader, const struct vdso_place *vdso);

/* Moves a part that is in the low range back over its stand-in, if it has one. */
int vdso_put_back(struct task *task, const struct procfs_mapping *part);

/* Where the task's space has vdso_tail.h's code for good. It may have to be mapped. */
int64_t vdso_find_tail(struct task *task);
