#include "record/files/views.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/events/draft.h"
#include "tracee/layout.h"
#include "tracee/procfs.h"

static bool is_private_copy(uint64_t pagemap_entry) {
    enum { FILE_PAGE = 61, SWAPPED = 62 };
    return pagemap_entry >> SWAPPED && !(pagemap_entry >> FILE_PAGE & 1);
}

static void draft_private_pages(struct thread *owner, uint64_t start, uint64_t end) {
    AUTO_CLOSE int pagemap = procfs_open(owner->task->tid, O_RDONLY, "pagemap");
    uint64_t entries[512];
    while (start < end) {
        ssize_t got =
            pread(pagemap, entries, sizeof entries, (off_t)(start / PAGE_BYTES * sizeof *entries));
        if (got <= 0) {
            draft_memory(owner, start, end - start);
            return;
        }
        size_t count = MIN(got / sizeof *entries, (end - start) / PAGE_BYTES);
        for (size_t first = 0, last; first < count; first = last + 1) {
            for (last = first; last < count && is_private_copy(entries[last]);)
                last++;
            draft_memory(owner, start + first * PAGE_BYTES, (last - first) * PAGE_BYTES);
        }
        start += count * PAGE_BYTES;
    }
}

static struct thread *living_user(const struct recorder *recorder, const struct space *space) {
    vec_each (thread, &recorder->threads)
        if ((*thread)->task->space == space && (*thread)->state < THREAD_DYING)
            return *thread;
    return NULL;
}

void views_rebind(struct recorder *recorder, const struct object *from, struct object *to) {
    for (const struct mapping *view = LIST_FIRST(&from->all_views), *next; view; view = next) {
        next = LIST_NEXT(view, among_views);
        struct thread *thread = living_user(recorder, view->space);
        if (!thread)
            continue;
        DRAFT(recorder, REBIND,
              .rebind = {view->start, view->end - view->start, to->id, thread->id});
        space_rebind(view->space, view->start, view->end, to);
        if (view->altered && !view->shared)
            draft_private_pages(thread, view->start, view->end);
    }
    recorder->lanes_are_tied |= lane_shares_object(recorder->draft.thread->lane, to, false);
}
