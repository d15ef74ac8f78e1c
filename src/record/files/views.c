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

void views_rebind(struct recorder *recorder, const struct object *from, struct object *to) {
    vec_each (thread, &recorder->threads) {
        struct space *space = (*thread)->task->space;
        for (size_t i = 0; (*thread)->state < THREAD_DYING && i < space->mappings.count; i++) {
            struct mapping view = space->mappings.items[i];
            if (view.object != from)
                continue;
            DRAFT(recorder, REBIND,
                  .rebind = {view.start, view.end - view.start, to->id, (*thread)->id});
            space_rebind(space, view.start, view.end, to);
            if (view.altered && !view.shared)
                draft_private_pages(*thread, view.start, view.end);
        }
    }
}
