/* pages.h: finds which pages hold anything, without faulting in any that do not. */
#pragma once

#include "snapshot/state.h"

/* It is given ranges of whole pages, in order. */
struct page_visitor {
    void (*visit)(void *context, uint64_t start, uint64_t end);
    void *context;
};

/* Looks at one address space. */
struct page_finder {
    struct task *task;
    uint64_t deadline_ns;
    int pagemap;
    bool lacks_scan;            /* The kernel is older than 6.7. */
    VEC(struct range) occupied; /* Only then: the kernel's mappings that have any page. */
};

/* Call pages_close afterwards, even if this fails. */
int pages_open(struct page_finder *finder, struct task *task, uint64_t deadline_ns);
void pages_close(struct page_finder *finder);

/* The pages of a private mapping that are its own, in memory or in swap. Fails with ETIMEDOUT after
 * the deadline. */
int pages_find_private(struct page_finder *finder, const struct mapping *mapping,
                       struct page_visitor visitor);

/* The pages of shared memory that `view` shows to the thread, whoever has touched them. Where the
 * kernel cannot be asked, a small view counts as full, and a large one fails. */
int pages_find_shared(const struct snapshot_thread *thread, struct range view, uint64_t deadline_ns,
                      struct page_visitor visitor);

/* The parts of a file that are no holes. It moves the file offset. */
void pages_find_in_file(int fd, uint64_t size, struct page_visitor visitor);
