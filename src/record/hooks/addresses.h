/* addresses.h: the parts of the memory hooks that give the program the addresses which it asks for.
 * reprise's memory moves away from a call that would map there, and is a hole to any other. */
#pragma once

#include "record/state/recorder.h"

/* Frees `length` bytes at `start`. Returns 1 if it cannot, and warns that the call gets ENOMEM. */
int addresses_make_way(struct thread *thread, uint64_t start, uint64_t length);

/* The first is for an mmap that names an address. */
int addresses_enter_mmap(struct thread *thread);
int addresses_leave_mmap(struct thread *thread);
int addresses_enter_mremap(struct thread *thread);
int addresses_leave_mremap(struct thread *thread);

/* Whether the range in the call's first two arguments has a hole that the kernel cannot see. */
bool addresses_meet_hole(const struct thread *thread);

/* For mprotect, which goes no further than a hole. */
void addresses_end_at_hole(struct thread *thread);

/* For munmap and madvise, which go on past holes. `note` is called for each part of the range, with
 * that part's result as the call's. */
int addresses_enter_sweep(struct thread *thread);
int addresses_leave_sweep(struct thread *thread, void (*note)(struct thread *, struct range));
