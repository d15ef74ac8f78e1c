/* attachers.h: finds out when a stranger can attach one of the program's System V segments.
 *
 * Nothing tells us when one does. So a segment is exposed once its process has a socket to a
 * stranger who can know its id: by its key, or because the id was among the bytes sent. */
#pragma once

#include <sys/shm.h>

#include "record/files/objects.h"

void attachers_start(struct recorder *recorder);
void attachers_finish(struct recorder *recorder);

/* For each new mapping of a segment. */
void attachers_check_segment(struct thread *thread, struct object *object,
                             const struct shmid_ds *status);

/* Whether the segment's id means the same to us. */
bool attachers_share_namespace(const struct recorder *recorder, const struct file_object *segment);

/* For a call that has succeeded. */
void attachers_follow_call(struct thread *thread);

/* Returns a segment, not yet exposed, that a stranger was the last to attach or detach, or NULL. */
struct object *attachers_find_visited(const struct recorder *recorder);

/* Whether there are segments that an outsider could attach once it is sent their ids. */
bool attachers_have_secrets(const struct recorder *recorder);
