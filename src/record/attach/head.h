/* head.h: the events that build an attached process from nothing, as an extract's head does.
 *
 * Most of the work is done while the process still runs: its files and its anonymous memory go into
 * the trace. Each later pass, and the last once it has stopped, adds only what has changed since.
 */
#pragma once

#include "record/attach/listing.h"
#include "record/attach/vdso.h"

struct copied_page {
    tracee_address address;
    uint64_t hash;
};

typedef VEC(struct copied_page) copied_pages;

/* All zeros at first. */
struct head {
    struct thread *leader;
    struct listing listing;
    char *auxv;
    size_t auxv_size;
    uint8_t *piece;                /* Room to read memory into. */
    copied_pages copied, recopied; /* In order: by the last pass, and by this one. */
    uint64_t changed_bytes;        /* That this pass has found. */
    bool is_final;                 /* The process has stopped. */
};

int head_begin(struct head *head, struct thread *leader);

/* For a process that has stopped: checks that it can be recorded, and chooses its layout. */
int head_prepare(struct head *head, struct vdso_place *vdso);

/* Once its registers and memory are those that it will go on with. */
int head_finish(struct head *head);
void head_free(struct head *head);
