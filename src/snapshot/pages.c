#include "snapshot/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/tracer.h"

/* PAGEMAP_SCAN, which the headers that we build with may lack. It skips empty page tables. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, most_pages;
    uint64_t inverted, all_of, any_of, returned;
};
struct scan_region {
    uint64_t start, end, categories;
};
#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
enum { SCAN_FILE = 4, SCAN_PRESENT = 8, SCAN_SWAPPED = 16, SCAN_ZERO_PAGE = 32 };

/* The bits of an entry in the pagemap file. */
#define ENTRY_FILE (1UL << 61)
#define ENTRY_SWAPPED (1UL << 62)
#define ENTRY_PRESENT (1UL << 63)

static int list_occupied(struct page_finder *finder) {
    AUTO_FREE char *text = procfs_read(finder->task->tid, "smaps", NULL);
    if (!text)
        return error_set(ESRCH, "cannot read the mappings of thread %d", finder->task->tid);
    struct range range = {0};
    struct procfs_mapping mapping;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (procfs_parse_mapping(line, &mapping)) {
            range = (struct range){mapping.start, mapping.end};
        } else if (range.end &&
                   (procfs_field(line, "Rss:", 10) || procfs_field(line, "Swap:", 10) ||
                    procfs_field(line, "Private_Hugetlb:", 10) ||
                    procfs_field(line, "Shared_Hugetlb:", 10))) {
            vec_push(&finder->occupied, range);
            range.end = 0;
        }
    }
    return 0;
}

int pages_open(struct page_finder *finder, struct task *task, uint64_t deadline_ns) {
    *finder = (struct page_finder){.task = task, .deadline_ns = deadline_ns};
    TRY(finder->pagemap = procfs_open(task->tid, O_RDONLY, "pagemap"));
    struct scan_request nothing = {.size = sizeof nothing};
    finder->lacks_scan =
        failpoint("pagemap_scan") || ioctl(finder->pagemap, SCAN_IOCTL, &nothing) < 0;
    return finder->lacks_scan ? list_occupied(finder) : 0;
}

void pages_close(struct page_finder *finder) {
    release_descriptor(&finder->pagemap);
    vec_free(&finder->occupied);
}

static int check_time(uint64_t deadline_ns) {
    return clock_now_ns() < deadline_ns
               ? 0
               : error_set(ETIMEDOUT, "finding the pages in use takes too long");
}

static int scan(const struct page_finder *finder, const struct mapping *mapping,
                struct page_visitor visitor) {
    struct scan_region regions[256];
    uint64_t unwanted = SCAN_ZERO_PAGE | (mapping->object ? SCAN_FILE : 0);
    struct scan_request request = {
        .size = sizeof request,
        .start = mapping->start,
        .end = mapping->end,
        .regions = (uintptr_t)regions,
        .region_count = ARRAY_LENGTH(regions),
        .inverted = unwanted,
        .all_of = unwanted,
        .any_of = SCAN_PRESENT | SCAN_SWAPPED,
    };
    while (request.start < request.end) {
        TRY(check_time(finder->deadline_ns));
        int count = ioctl(finder->pagemap, SCAN_IOCTL, &request);
        if (count < 0)
            return error_from_errno("cannot scan the pages of thread %d", finder->task->tid);
        for (int i = 0; i < count; i++)
            visitor.visit(visitor.context, regions[i].start, regions[i].end);
        request.start = count < (int)ARRAY_LENGTH(regions) ? request.end : regions[count - 1].end;
    }
    return 0;
}

static int read_entries(const struct page_finder *finder, struct range range, uint64_t unwanted,
                        struct page_visitor visitor) {
    uint64_t entries[4096];
    while (range.start < range.end) {
        TRY(check_time(finder->deadline_ns));
        size_t count = MIN((range.end - range.start) / PAGE_BYTES, ARRAY_LENGTH(entries));
        off_t offset = (off_t)(range.start / PAGE_BYTES * sizeof *entries);
        if (pread(finder->pagemap, entries, count * sizeof *entries, offset) !=
            (ssize_t)(count * sizeof *entries))
            return error_set(ESRCH, "cannot read the page map of thread %d", finder->task->tid);
        for (size_t i = 0; i < count; i++, range.start += PAGE_BYTES)
            if ((entries[i] & (ENTRY_PRESENT | ENTRY_SWAPPED)) && !(entries[i] & unwanted))
                visitor.visit(visitor.context, range.start, range.start + PAGE_BYTES);
    }
    return 0;
}

int pages_find_private(struct page_finder *finder, const struct mapping *mapping,
                       struct page_visitor visitor) {
    if (!finder->lacks_scan)
        return scan(finder, mapping, visitor);
    for (size_t i = vec_count_leading(item, &finder->occupied, item->end <= mapping->start);
         i < finder->occupied.count && finder->occupied.items[i].start < mapping->end; i++) {
        struct range both = {MAX(finder->occupied.items[i].start, mapping->start),
                             MIN(finder->occupied.items[i].end, mapping->end)};
        TRY(read_entries(finder, both, mapping->object ? ENTRY_FILE : 0, visitor));
    }
    return 0;
}

enum { ANSWER_BYTES = 64 << 10 }; /* Of mincore, at LOW_SPARE. */

/* A filter that we have passed on might kill for it, so a child of ours tries it first. */
static bool is_mincore_safe(void) {
    static _Atomic enum { UNKNOWN, SAFE, UNSAFE } answer;
    if (answer == UNKNOWN && kernel_status_number(gettid(), "Seccomp") > 0) {
        pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
        if (child == 0)
            _exit(prctl(PR_SET_DUMPABLE, 0) || mincore(NULL, 0, &(uint8_t){0}));
        int status = -1;
        if (child > 0)
            TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL));
        answer = status == 0 ? SAFE : UNSAFE;
    }
    return answer != UNSAFE;
}

/* To mincore, a page in swap looks like a hole. */
static bool can_ask_mincore(const struct snapshot_thread *thread) {
    struct sysinfo system;
    if (!thread->can_inject || thread->task->tracer->has_foreign_filters || !is_mincore_safe() ||
        sysinfo(&system) != 0)
        return false;
    if (system.freeswap == system.totalswap)
        return true;
    AUTO_FREE char *usage = procfs_read(thread->task->tid, "smaps_rollup", NULL);
    return usage && procfs_field(usage, "Swap:", 10) == 0;
}

/* The page map would leave out what only other processes have touched. */
int pages_find_shared(const struct snapshot_thread *thread, struct range view, uint64_t deadline_ns,
                      struct page_visitor visitor) {
    enum { MOST_READ_BLINDLY = 8 << 20 }; /* Reading a hole fills it. */
    if (!can_ask_mincore(thread)) {
        if (view.end - view.start > MOST_READ_BLINDLY)
            return error_set(ENODATA, "cannot tell which shared pages at %#lx are in use",
                             view.start);
        visitor.visit(visitor.context, view.start, view.end);
        return 0;
    }
    tracee_address spare = task_low(thread->task, LOW_SPARE);
    AUTO_FREE uint8_t *answer = alloc_zeroed(ANSWER_BYTES);
    while (view.start < view.end) {
        TRY(check_time(deadline_ns));
        size_t count = MIN((view.end - view.start) / PAGE_BYTES, ANSWER_BYTES);
        TRY(INJECT_STATUS(thread->task, SYS_mincore, view.start, count * PAGE_BYTES, spare));
        TRY(memory_read_all(thread->task, spare, answer, count));
        for (size_t i = 0; i < count; i++, view.start += PAGE_BYTES)
            if (answer[i] & 1)
                visitor.visit(visitor.context, view.start, view.start + PAGE_BYTES);
    }
    return 0;
}

void pages_find_in_file(int fd, uint64_t size, struct page_visitor visitor) {
    for (uint64_t offset = 0; offset < size;) {
        off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return;
        off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
        uint64_t start = data < 0 ? offset : page_floor(data);
        offset = page_ceiling(hole <= data ? size : MIN((uint64_t)hole, size));
        if (start < offset)
            visitor.visit(visitor.context, start, offset);
    }
}
