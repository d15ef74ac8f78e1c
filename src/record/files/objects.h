/* objects.h: the files that the program has mapped, and the changes that it makes to them.
 *
 * A file is a fixed object until the program changes it while it is in view, or maps it so that
 * stores can. It then becomes a mutable object: replay gives all its views one backing, and repeats
 * the writes to the file. */
#pragma once

#include "record/state/recorder.h"

#define SEGMENT_DEVICE ((dev_t)-1)

struct file_object {
    struct object object;
    dev_t device;
    ino_t inode;
    struct timespec changed;
    bool outdated;     /* The object no longer matches the file. */
    bool is_set_aside; /* It has not been mapped since objects_set_aside_unused. */
    bool dormant;      /* A mutable file that has been unmapped. It matched as of `changed`. */
    int shelved;       /* The shelf's handle for any other mutable file, else -1. */
    ino_t namespace;   /* A segment's, whose id is in `inode`. */
    size_t index;      /* In the recorder's `objects`. */
    struct file_object *next; /* The next younger one in `objects_by_file`, or NULL. */
};

/* Declares `item` as a pointer to each object of one file, eldest first. */
#define objects_each_of(item, recorder, device, inode)                                             \
    for (struct file_object * (item) = objects_next_of(recorder, device, inode, NULL); (item);     \
         (item) = objects_next_of(recorder, device, inode, item))
struct file_object *objects_next_of(const struct recorder *recorder, dev_t device, ino_t inode,
                                    const struct file_object *previous);

/* Returns the object for our own descriptor `fd`, declaring it in the draft if it is new. */
int objects_for_file(struct recorder *recorder, int fd, const char *name, bool is_mutable,
                     struct object **object);

/* An id means one segment only within an IPC namespace, and only while that is attached. */
struct segment_name {
    ino_t namespace;
    int id;
    bool was_unattached;
};

/* The same for a System V segment. A new one is all zeros. */
struct object *objects_for_segment(struct recorder *recorder, struct segment_name name,
                                   uint64_t size, bool *is_new);

/* A new one for a mapping of anything else, which is outside memory from the start. */
struct object *objects_for_device(struct recorder *recorder, const char *name, uint64_t size);

/* Gives the views of an object a mutable one, with what the file open as our `fd` holds now. */
int objects_renew(struct recorder *recorder, struct file_object *file, int fd,
                  struct object **object);

/* Marks it as outside memory, for guards.h. */
void objects_expose(struct recorder *recorder, struct object *object);

/* Returns a descriptor if the file is still to be had, and else -1. */
int objects_reopen(struct recorder *recorder, const struct file_object *file, int flags,
                   struct stat *status);

/* Whether the file's time of change is the object's. */
bool objects_time_matches(const struct file_object *file, const struct stat *status);

/* Maps of this object's file must copy it anew. */
void objects_outdate(struct recorder *recorder, struct file_object *file);

/* Where the module in our descriptor `fd` should go, so that it has the same address in every run
 * and its translation can be kept. Returns 0 if it is no ELF file, or cannot have one. */
uint64_t objects_stable_address(const struct space *space, int fd, uint64_t length);

/* NULL if it has been dropped. */
struct object *objects_find(const struct recorder *recorder, uint64_t id);

/* The shelf's handle for a mutable file that is in view, else -1. */
int objects_shelved(const struct object *object);

/* Whether a change to this file matters. */
bool objects_include(const struct recorder *recorder, const struct descriptor *file);

/* Whether it may matter to another lane. That can have mapped a fixed object, and not yet said so.
 */
bool objects_may_be_seen_elsewhere(const struct lane *lane, const struct descriptor *file);

/* Whether mapping the file would change such an object, or share one. */
bool objects_mapping_meets(const struct lane *lane, const struct stat *file, bool can_store);

/* Whether too many wait to be dropped by a lane that is alone. */
bool objects_are_crowded(const struct recorder *recorder);

/* Adds to the draft that the size, and these bytes, may have changed in the file open as the
 * thread's `fd`. */
int objects_follow_write(struct thread *thread, int fd, uint64_t offset, uint64_t length);

/* Adds to the draft what that part of a mutable file holds now. False if the object is no file. */
bool objects_follow_stores(struct recorder *recorder, const struct object *object, uint64_t offset,
                           uint64_t length);

/* Adds to the draft that the size of the file open as our own `fd`, even by O_PATH, has changed. */
int objects_follow_truncation(struct recorder *recorder, int fd);

/* Any other opening of a file rules out a write lease on it. So if we keep the file of the thread's
 * `fd` open, this replaces our opening by the program's, or else by one of our own again. */
void objects_share_opening(struct thread *thread, int fd, bool is_shared);

/* For when a process has gone: closes the files that only it had in view, and any lease on them. */
void objects_close_unused(struct recorder *recorder);

/* Lets go of the files that are out of view, and not worth keeping. */
void objects_drop_unused(struct recorder *recorder);

/* Sees to it that the next mapping of any file that is out of view stops, and is no old version. */
void objects_set_aside_unused(struct recorder *recorder);

/* Makes one that is out of view not worth keeping. */
void objects_forget(struct object *object);

/* Adds the unmapping to the draft. A mutable file that it takes out of view is kept if it can be,
 * so that a program that moves a window over a file does not pay for a copy each time. */
void objects_unmap(struct thread *thread, uint64_t address, uint64_t length);

void objects_free(struct recorder *recorder);
