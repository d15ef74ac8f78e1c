/* codec.h: one description of some data, which both saves and loads it.
 * Saving changes nothing. Loading takes any bytes: what is out of bounds fails the codec and loads
 * as zeros, so check once at the end, and before following an index. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/vec.h"

struct codec {
    bool is_loading, has_failed;
    const uint8_t *next, *end; /* What is left to load. */
    VEC(uint8_t) saved;
};

void codec_fail(struct codec *codec);

/* These return what was saved or loaded. A count is of items that each take a byte or more. */
uint64_t codec_number(struct codec *codec, uint64_t value, uint64_t most);
size_t codec_count(struct codec *codec, size_t count);

/* What is loaded lies in the codec's input, and is never NULL. */
const void *codec_bytes(struct codec *codec, const void *bytes, size_t *size);
const char *codec_text(struct codec *codec, const char *text);

/* For a variable or field that holds a number. */
#define CODE_UP_TO(codec, field, most)                                                             \
    ((field) = (__typeof__(field))codec_number(codec, (uint64_t)(field), most))
#define CODE(codec, field) CODE_UP_TO(codec, field, UINT64_MAX)

/* For a pointer, perhaps NULL, to one of the first `known` items of a VEC of pointers. Each knows
 * its `index`. */
#define CODE_LINK(codec, field, vec, known)                                                        \
    ({                                                                                             \
        size_t code_link = codec_number(codec, (field) ? (field)->index + 1 : 0, known);           \
        (field) = code_link ? (vec)->items[code_link - 1] : NULL;                                  \
    })

/* Heads a loop over a VEC, with `item` pointing to each in turn. Loading adds each as zeros. */
#define CODE_EACH(codec, item, vec)                                                                \
    for (size_t code_count = codec_count(codec, (vec)->count), code_done = 0;                      \
         code_done < code_count && !(codec)->has_failed; code_done++)                              \
        for (__typeof__((vec)->items)(item) =                                                      \
                 (codec)->is_loading ? memset(vec_extend(vec, 1), 0, sizeof(__typeof__(*(item))))  \
                                     : &(vec)->items[code_done];                                   \
             (item); (item) = NULL)
