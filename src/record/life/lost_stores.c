#include "record/life/lost_stores.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "record/files/objects.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum {
    PIECE_PAGES = 512,
    PIECE_BYTES = PIECE_PAGES * PAGE_BYTES,
    EVENT_BYTES = 8 << 20,
    /* To read a page of shared memory is to allocate it, and a mapping may be far too big for that.
     */
    MOST_BLIND_BYTES = 1 << 30,
};

/* Where a range of the victim's memory can be read. */
struct source {
    struct task *task;
    tracee_address address, length;
    bool is_sparse; /* Only the pages that the task has in its page tables can have changed. */
};

static bool survives(const struct thread *thread, const struct thread *victim) {
    return thread->process != victim->process && thread->state < THREAD_DYING;
}

/* It may have been killed as well, or be far into an exec. */
static bool still_maps(const struct task *task, const struct mapping *mapping,
                       tracee_address address) {
    struct procfs_mapping real;
    return procfs_find_mapping(task->tid, address, &real) && real.shared == mapping->shared &&
           (real.start <= address || mapping->grows_down);
}

static bool is_same_memory(const struct mapping *one, const struct mapping *other) {
    return one->object ? one->object == other->object : one->origin == other->origin;
}

/* Finds a survivor's view of the victim's `address`. If there is none, the source has no task, and
 * its length says how far that holds. */
static struct source find_view(const struct thread *victim, const struct mapping *own,
                               tracee_address address) {
    uint64_t offset = own->offset + (address - own->start), length = own->end - address;
    vec_each (thread, &victim->recorder->threads) {
        struct task *task = (*thread)->task;
        if (!survives(*thread, victim))
            continue;
        if (!own->shared && task->space == victim->task->space && still_maps(task, own, address))
            return (struct source){task, address, length, true};
        space_each (view, task->space) {
            if (!own->shared || !view->shared || !is_same_memory(own, view))
                continue;
            uint64_t at = view->start + (offset - view->offset);
            if (view->offset > offset)
                length = MIN(length, view->offset - offset);
            else if (at < view->end && still_maps(task, view, at))
                return (struct source){task, at, MIN(length, view->end - at), false};
        }
    }
    return (struct source){.length = length};
}

/* A page of shared memory leaves no mark in the page tables when it is swapped out. */
static bool has_all_pages_mapped(const struct task *task) {
    AUTO_FREE char *totals = procfs_read(task->tid, "smaps_rollup", NULL);
    return totals && *totals && procfs_field(totals, "Swap:", 10) == 0;
}

static void begin_event(struct thread *victim) {
    if (!victim->recorder->draft.thread)
        draft_begin(victim, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
}

static int commit_if_full(struct recorder *recorder) {
    bool is_full = recorder->draft.thread &&
                   recorder->draft.data.count + recorder->draft.staged >= EVENT_BYTES;
    return is_full ? draft_commit(recorder) : 0;
}

static int copy_pages(struct thread *victim, tracee_address address, struct source source) {
    enum { SWAPPED_OR_PRESENT = 62 };
    AUTO_CLOSE int pagemap =
        source.is_sparse ? procfs_open(source.task->tid, O_RDONLY, "pagemap") : -1;
    for (uint64_t done = 0; done < source.length;) {
        uint64_t entries[PIECE_PAGES], page[PAGE_BYTES / sizeof(uint64_t)];
        off_t place = (off_t)((source.address + done) / PAGE_BYTES * sizeof *entries);
        ssize_t known = pread(pagemap, entries, sizeof entries, place) / (ssize_t)sizeof *entries;
        for (int i = 0; i < PIECE_PAGES && done < source.length; i++, done += PAGE_BYTES) {
            if ((i < known && !(entries[i] >> SWAPPED_OR_PRESENT)) ||
                memory_read(source.task, source.address + done, page, sizeof page) != sizeof page)
                continue;
            begin_event(victim);
            DRAFT(victim->recorder, WRITE, .write.address = address + done, .data = page,
                  .size = sizeof page);
        }
        TRY(commit_if_full(victim->recorder));
    }
    return 0;
}

/* Anyone may map a file later. Returns 0 if the mapping is of none. */
static int copy_file(struct thread *victim, const struct mapping *own) {
    if (!own->shared || !own->object)
        return 0;
    uint64_t end = MIN(own->offset + (own->end - own->start), own->object->size);
    for (uint64_t offset = own->offset; offset < end; offset += PIECE_BYTES) {
        begin_event(victim);
        if (!objects_follow_stores(victim->recorder, own->object, offset,
                                   MIN(end - offset, PIECE_BYTES)))
            return 0;
        TRY(commit_if_full(victim->recorder));
    }
    return 1;
}

/* Returns 1 if there is too much to copy. */
static int copy_mapping(struct thread *victim, struct mapping own) {
    struct task *task = victim->task;
    int is_file = copy_file(victim, &own);
    if (is_file)
        return MIN(is_file, 0);
    struct source source;
    for (tracee_address address = own.start; address < own.end; address += source.length) {
        source = find_view(victim, &own, address);
        /* Anyone may attach a segment later. */
        bool is_seen = source.task || (own.shared && own.object);
        if (is_seen && task->stop == TASK_EXITING && still_maps(task, &own, address))
            source = (struct source){task, address, source.length,
                                     !own.shared || has_all_pages_mapped(task)};
        if (source.task && !source.is_sparse && source.length > MOST_BLIND_BYTES)
            return 1;
        if (source.task)
            TRY(copy_pages(victim, address, source));
    }
    return 0;
}

/* A stack grows with no system call, so the model may be behind. */
static void follow_stack(const struct thread *sharer, const struct mapping *stack) {
    struct procfs_mapping real;
    if (procfs_find_mapping(sharer->task->tid, stack->end - 1, &real) && real.end == stack->end)
        space_find(sharer->task->space, real.start);
}

int lost_stores_record(struct thread *victim) {
    struct recorder *recorder = victim->recorder;
    struct space *space = victim->task->space;
    const struct thread *survivor = NULL, *sharer = NULL;
    if (!victim->stores_lost || !recorder->writer)
        return 0;
    victim->stores_lost = false;
    vec_each (thread, &recorder->threads) {
        if (survives(*thread, victim))
            survivor = *thread;
        if (survives(*thread, victim) && (*thread)->task->space == space)
            sharer = *thread;
    }
    int too_much = 0;
    space_each (own, space) {
        if (!survivor || too_much)
            break;
        if (sharer && own->grows_down)
            follow_stack(sharer, own);
        if ((own->protection & PROT_WRITE) && (own->shared || sharer))
            too_much = copy_mapping(victim, *own);
    }
    TRY(too_much);
    if (recorder->draft.thread)
        TRY(draft_commit(recorder));
    if (too_much) {
        AUTO_FREE char *cause = alloc_printf("process %d was killed, and what it last stored in "
                                             "over 1 GiB of shared memory is not known",
                                             victim->process->id);
        draft_cut_trace_short(recorder, cause);
    }
    return 0;
}
