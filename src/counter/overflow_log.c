#include "counter/overflow_log.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

/* An overflow takes 8 bytes, so this holds a thousand between two reads. */
enum { DATA_PAGES = 2, THROTTLE_RECORD_SIZE = 32 };

static size_t mapping_size(void) {
    return (size_t)getpagesize() * (1 + DATA_PAGES);
}

int overflow_log_open(struct overflow_log *log, int event_fd) {
    void *mapping = mmap(NULL, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event_fd, 0);
    if (mapping == MAP_FAILED)
        return error_from_errno("cannot map a counter's ring buffer%s",
                                errno == EPERM ? " (see 'ulimit -l' and kernel.perf_event_mlock_kb)"
                                               : "");
    log->header = mapping;
    return 0;
}

void overflow_log_close(struct overflow_log *log) {
    if (log->header)
        munmap(log->header, mapping_size());
    log->header = NULL;
}

bool overflow_log_throttled(struct overflow_log *log) {
    struct perf_event_mmap_page *header = log->header;
    if (!header)
        return false;
    const char *data = (const char *)header + header->data_offset;
    uint64_t head = __atomic_load_n(&header->data_head, __ATOMIC_ACQUIRE);
    bool throttled = head - header->data_tail + THROTTLE_RECORD_SIZE >= header->data_size;
    for (uint64_t offset = header->data_tail; offset < head && !throttled;) {
        const struct perf_event_header *record = (const void *)(data + offset % header->data_size);
        throttled = record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_LOST;
        offset += record->size;
    }
    __atomic_store_n(&header->data_tail, head, __ATOMIC_RELEASE);
    return throttled;
}
