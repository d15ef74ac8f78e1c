#include "base/vec.h"

#include <string.h>

#include "base/alloc.h"

void *vec_open_gap(void *items, size_t *count, size_t *capacity, size_t item_size, size_t index,
                   size_t added) {
    if (!items || *count + added > *capacity) {
        *capacity = 2 * *capacity + added + 4;
        items = alloc_checked(reallocarray(items, *capacity, item_size));
    }
    char *gap = (char *)items + index * item_size;
    if (index < *count)
        memmove(gap + added * item_size, gap, (*count - index) * item_size);
    *count += added;
    return items;
}

void vec_close_gap(void *items, size_t *count, size_t item_size, size_t index, size_t removed) {
    if (removed == 0)
        return;
    char *gap = (char *)items + index * item_size;
    *count -= removed;
    memmove(gap, gap + removed * item_size, (*count - index) * item_size);
}
