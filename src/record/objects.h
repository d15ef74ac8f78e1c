/* objects.h: the files that the program has mapped, and the changes that it makes to them.
 *
 * A file that is mapped shared, or through a writable descriptor, is a mutable object: replay gives
 * all its views one backing, and repeats the writes to the file. Any other is only a snapshot. */
#pragma once

#include "record/recorder.h"

/* Returns the object for our own descriptor `fd`, declaring it in the draft if it is new. */
int objects_for_file(struct recorder *recorder, int fd, const char *name, bool is_mutable,
                     struct object **object);

/* The same for a System V segment. A new one is all zeros. */
struct object *objects_for_segment(struct recorder *recorder, int id, uint64_t size, bool *is_new);

struct object *objects_find(const struct recorder *recorder, uint64_t id);

/* Whether a change to this file matters. */
bool objects_include(const struct recorder *recorder, const struct descriptor *file);

/* Adds to the draft that these bytes have changed, in the file open as the thread's `fd`. */
void objects_follow_write(struct thread *thread, int fd, uint64_t offset, uint64_t length);

/* Adds to the draft any change in the size of a mutable object. */
void objects_follow_sizes(struct recorder *recorder);

void objects_free(struct recorder *recorder);
