/* vec.h: a growing array of any type. All zeros is an empty one.
 * The macros take a pointer to it, and evaluate that more than once. Growth moves the items. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

void *vec_open_gap(void *items, size_t *count, size_t *capacity, size_t item_size, size_t index,
                   size_t added) __attribute__((returns_nonnull));
void vec_close_gap(void *items, size_t *count, size_t item_size, size_t index, size_t removed);

/* Makes room for `added` unset items at `index`, and gives the first. */
#define vec_make_room(vec, index, added)                                                           \
    ({                                                                                             \
        size_t vec_index = (index);                                                                \
        (vec)->items = vec_open_gap((vec)->items, &(vec)->count, &(vec)->capacity,                 \
                                    sizeof(__typeof__(*(vec)->items)), vec_index, added);          \
        (vec)->items + vec_index;                                                                  \
    })
#define vec_extend(vec, added) vec_make_room(vec, (vec)->count, added)
#define vec_push(vec, ...)                                                                         \
    ({                                                                                             \
        __typeof__(*(vec)->items) vec_item = __VA_ARGS__;                                          \
        *vec_extend(vec, 1) = vec_item;                                                            \
    })
#define vec_remove(vec, index, removed)                                                            \
    vec_close_gap((vec)->items, &(vec)->count, sizeof(__typeof__(*(vec)->items)), index, removed)
/* Removes the last item that equals `value`, which must be there, and gives its index. */
#define vec_take_out(vec, value)                                                                   \
    ({                                                                                             \
        size_t vec_found = (vec)->count - 1;                                                       \
        while ((vec)->items[vec_found] != (value))                                                 \
            vec_found--;                                                                           \
        vec_remove(vec, vec_found, 1);                                                             \
        vec_found;                                                                                 \
    })
#define vec_sort(vec, compare)                                                                     \
    ((vec)->items ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare)  \
                  : (void)0)
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* Declares `item` as a pointer to each item in turn. */
#define vec_each(item, vec)                                                                        \
    for (__typeof__((vec)->items + 0)(item) = (vec)->items;                                        \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* Counts, by bisection, the leading items for which a condition on the pointer `item` holds. It
 * must hold for none after them. */
#define vec_count_leading(item, vec, condition)                                                    \
    ({                                                                                             \
        size_t vec_low = 0, vec_high = (vec)->count;                                               \
        while (vec_low < vec_high) {                                                               \
            size_t vec_middle = (vec_low + vec_high) / 2;                                          \
            __typeof__((vec)->items + 0)(item) = (vec)->items + vec_middle;                        \
            if (condition)                                                                         \
                vec_low = vec_middle + 1;                                                          \
            else                                                                                   \
                vec_high = vec_middle;                                                             \
        }                                                                                          \
        vec_low;                                                                                   \
    })
