#include "unwind/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

enum { PAGE_BYTES = 4096 };

static const char *get_page(struct unwind_memory *memory, tracee_address start) {
    char *page = map_get_pointer(&memory->pages, start);
    if (page)
        return page;
    char bytes[PAGE_BYTES];
    if (memory->thread->read(memory->thread->context, start, bytes, PAGE_BYTES) != PAGE_BYTES)
        return NULL;
    page = alloc_copy(bytes, PAGE_BYTES);
    map_put_pointer(&memory->pages, start, page);
    return page;
}

bool unwind_memory_read(struct unwind_memory *memory, tracee_address address, void *bytes,
                        size_t size) {
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % PAGE_BYTES;
        size_t length = MIN(size - done, PAGE_BYTES - offset);
        const char *page = get_page(memory, address + done - offset);
        if (!page)
            return false;
        memcpy((char *)bytes + done, page + offset, length);
        done += length;
    }
    return true;
}

void unwind_memory_free(struct unwind_memory *memory) {
    for (size_t i = 0; i < memory->pages.capacity; i++)
        free((void *)(uintptr_t)memory->pages.slots[i].value);
    map_free(&memory->pages);
}
