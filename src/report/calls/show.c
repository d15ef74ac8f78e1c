/* Values as text and as JSON. A million calls are shown in a second, so this builds no documents.
 */
#include <dwarf.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/calls/value.h"

struct showing {
    text_buffer *out;
    const struct tap_note *note;
    size_t size;
    bool as_json;
    struct value_bytes read;
};

void text_add(text_buffer *out, const char *text) {
    size_t length = strlen(text);
    if (length)
        memcpy(vec_extend(out, length), text, length);
}

void text_add_number(text_buffer *out, unsigned __int128 number) {
    char digits[48], *start = digits + sizeof digits - 1;
    *start = 0;
    for (; number > UINT64_MAX; number /= 10)
        *--start = (char)('0' + number % 10);
    uint64_t rest = number;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    text_add(out, start);
}

static void add_json_character(text_buffer *out, const uint8_t *bytes, size_t length,
                               uint32_t character) {
    enum { PLANE = 0x10000, HIGH_HALF = 0xd800, LOW_HALF = 0xdc00 };
    char escape[32];
    if (length == 0)
        snprintf(escape, sizeof escape, "\\\\x%02x", *bytes);
    else if (character < PLANE)
        snprintf(escape, sizeof escape, "\\u%04x", character);
    else
        snprintf(escape, sizeof escape, "\\u%04x\\u%04x", HIGH_HALF + ((character - PLANE) >> 10),
                 LOW_HALF + (character & 0x3ff));
    text_add(out, escape);
}

void text_add_quoted(text_buffer *out, const void *bytes, size_t size, bool as_json) {
    vec_push(out, '"');
    for (const uint8_t *at = bytes, *end = at + size; at < end;) {
        if (*at == '"' || *at == '\\')
            vec_push(out, '\\');
        if (*at >= ' ' && *at <= '~') {
            vec_push(out, (char)*at++);
            continue;
        }
        uint32_t character = 0;
        size_t length = text_decode(at, end - at, &character);
        AUTO_FREE char *escaped = as_json ? NULL : text_escape_bytes(at, length ?: 1);
        if (as_json)
            add_json_character(out, at, length, character);
        else
            text_add(out, escaped);
        at += length ?: 1;
    }
    vec_push(out, '"');
}

static void add(const struct showing *showing, const char *text, const char *json) {
    text_add(showing->out, showing->as_json ? json : text);
}

static void add_word(const struct showing *showing, const char *word) {
    AUTO_FREE char *escaped = showing->as_json ? NULL : text_escape(word);
    if (escaped)
        text_add(showing->out, escaped);
    else
        text_add_quoted(showing->out, word, strlen(word), true);
}

static bool is_known(const struct showing *showing, const struct shape *shape) {
    return shape->offset <= MOST_VALUE_BYTES && shape->size <= MOST_VALUE_BYTES - shape->offset &&
           !memchr(showing->read.is_known + shape->offset, false, shape->size);
}

static __int128 number_of(const struct showing *showing, const struct shape *shape) {
    unsigned __int128 number = 0;
    size_t size = MIN(shape->size, sizeof number);
    memcpy(&number, showing->read.bytes + shape->offset, size);
    unsigned unused = (128 - (shape->bits ?: 8 * size)) % 128;
    number = number >> shape->first_bit << unused;
    return shape->is_signed ? (__int128)number >> unused : (__int128)(number >> unused);
}

static void show_integer(const struct showing *showing, __int128 number, bool is_signed) {
    bool is_negative = is_signed && number < 0;
    text_add(showing->out, is_negative ? "-" : "");
    text_add_number(showing->out,
                    is_negative ? -(unsigned __int128)number : (unsigned __int128)number);
}

static void show_address(const struct showing *showing, uint64_t address) {
    char text[32];
    snprintf(text, sizeof text, showing->as_json ? "\"0x%lx\"" : "0x%lx", address);
    text_add(showing->out, text);
}

/* With the fewest digits that give the same number back. */
static void show_float(const struct showing *showing, const struct shape *shape) {
    union {
        float narrow;
        double wide;
        long double extended;
    } bits = {0};
    memcpy(&bits, showing->read.bytes + shape->offset, MIN(shape->size, sizeof bits));
    bool is_extended = shape->kind == TYPE_EXTENDED, is_narrow = shape->size == sizeof(float);
    if (!is_extended && !is_narrow && shape->size != sizeof(double)) {
        add(showing, "?", "null");
        return;
    }
    long double number = is_extended ? bits.extended : is_narrow ? bits.narrow : bits.wide;
    char text[64];
    for (int digits = is_narrow ? 6 : 15; digits <= 21; digits++) {
        snprintf(text, sizeof text, "%.*Lg", digits, number);
        if (number == (is_extended ? strtold(text, NULL)
                       : is_narrow ? strtof(text, NULL)
                                   : strtod(text, NULL)))
            break;
    }
    if (isfinite(number))
        text_add(showing->out, text);
    else
        add_word(showing, text);
}

static void show_enumeration(const struct showing *showing, const struct shape *shape) {
    __int128 number = number_of(showing, shape);
    Dwarf_Die type = shape->type;
    uint64_t mask =
        shape->size < sizeof mask && !shape->bits ? (1UL << 8 * shape->size) - 1 : UINT64_MAX;
    entry_each_child (each, &type) {
        if (dwarf_tag(each) == DW_TAG_enumerator && dwarf_diename(each) &&
            ((entry_number(each, DW_AT_const_value, ~number) ^ number) & mask) == 0) {
            add_word(showing, dwarf_diename(each));
            return;
        }
    }
    show_integer(showing, number, shape->is_signed);
}

static void show_characters(const struct showing *showing, const uint8_t *bytes, size_t size,
                            bool is_cut) {
    text_add_quoted(showing->out, bytes, size, showing->as_json);
    if (!is_cut)
        return;
    showing->out->count -= showing->as_json;
    add(showing, "...", "...\"");
}

static void show_string(const struct showing *showing, const struct shape *shape) {
    bool is_counted = shape->kind == TYPE_COUNTED;
    uint64_t address = number_of(showing, is_counted ? shape->parts.items : shape);
    const uint8_t *bytes = (const uint8_t *)showing->note + shape->copy;
    size_t size = 0;
    if (shape->copy && shape->copy + MOST_STRING_BYTES <= showing->size)
        size = MIN(((const struct tap_copy *)bytes)[-1].size, MOST_STRING_BYTES);
    uint64_t length = is_counted ? (uint64_t)number_of(showing, &shape->parts.items[1])
                      : size && bytes[size - 1] == 0 ? size - 1
                                                     : UINT64_MAX;
    if (size || !length)
        show_characters(showing, bytes, MIN(size, length), length > size);
    else if (address)
        show_address(showing, address);
    else
        add(showing, "0x0", "null");
}

static void show(const struct showing *showing, const struct shape *shape);

static void show_parts(const struct showing *showing, const struct shape *shape) {
    bool is_array = shape->kind == TYPE_ARRAY, is_first = true;
    text_add(showing->out, is_array ? "[" : "{");
    vec_each (part, &shape->parts) {
        if (part->kind == TYPE_RECORD && part->parts.count == 0 && !part->is_cut && !is_array)
            continue; /* Such as an allocator. */
        if (!is_first)
            add(showing, ", ", ",");
        is_first = false;
        if (!is_array) {
            AUTO_FREE char *number =
                part->name ? NULL : alloc_printf("#%zu", part - shape->parts.items);
            add_word(showing, part->name ?: number);
            add(showing, "=", ":");
        }
        show(showing, part);
    }
    if (shape->is_cut) {
        add(showing, is_first ? "" : ", ", is_first ? "" : ",");
        add(showing, "...", is_array ? "\"...\"" : "\"...\":null");
    }
    text_add(showing->out, is_array ? "]" : "}");
}

static const struct shape *choose_variant(const struct showing *showing,
                                          const struct shape *shape) {
    const struct shape *tag = NULL, *chosen = NULL;
    vec_each (part, &shape->parts)
        tag = part->name ? tag : part;
    if (shape->is_cut || (tag && !is_known(showing, tag)))
        return NULL;
    uint64_t mask = tag && tag->size < sizeof mask ? (1UL << 8 * tag->size) - 1 : UINT64_MAX;
    vec_each (part, &shape->parts)
        if (part->name &&
            (part->has_tag && tag ? !((part->tag ^ number_of(showing, tag)) & mask) : !chosen))
            chosen = part;
    return chosen;
}

static void show_variant(const struct showing *showing, const struct shape *variant) {
    size_t count = variant->parts.count;
    add(showing, "", count ? "{" : "");
    add_word(showing, variant->name);
    if (count == 0)
        return;
    const char *first = variant->parts.items->name;
    bool is_bare = count == 1 && first && strcmp(first, "__0") == 0;
    add(showing, is_bare ? "(" : "", ":");
    show(showing, is_bare ? variant->parts.items : variant);
    add(showing, is_bare ? ")" : "", "}");
}

static void show_scalar(const struct showing *showing, const struct shape *shape) {
    enum { LOWEST_ADDRESS = 1 << 22 };
    __int128 number = number_of(showing, shape);
    char quoted[] = {'\'', (char)number, '\'', 0};
    if (shape->kind == TYPE_BOOLEAN)
        text_add(showing->out, number & 1 ? "true" : "false");
    else if (shape->kind == TYPE_POINTER || shape->kind == TYPE_REFERENCE ||
             (shape->kind == TYPE_RAW && !showing->as_json && number >= LOWEST_ADDRESS))
        show_address(showing, number);
    else if (shape->kind == TYPE_CHARACTER && !showing->as_json && number >= ' ' && number <= '~')
        text_add(showing->out, quoted);
    else
        show_integer(showing, number, shape->is_signed);
}

static bool has_referent(const struct showing *showing, const struct shape *shape) {
    uint32_t source = shape->referent ? shape->referent->pieces.items->source : 0;
    return source && source < showing->size &&
           ((const struct tap_copy *)((const char *)showing->note + source))[-1].size;
}

static void show(const struct showing *showing, const struct shape *shape) {
    const struct shape *parts = shape->parts.items, *variant;
    const uint8_t *bytes = showing->read.bytes + MIN(shape->offset, MOST_VALUE_BYTES);
    if (shape->kind == TYPE_ARRAY || shape->kind == TYPE_RECORD)
        show_parts(showing, shape);
    else if (shape->kind == TYPE_VARIANTS && (variant = choose_variant(showing, shape)))
        show_variant(showing, variant);
    else if (shape->kind == TYPE_UNKNOWN || shape->kind == TYPE_VARIANTS ||
             (shape->kind == TYPE_COUNTED
                  ? !is_known(showing, parts) || !is_known(showing, parts + 1)
                  : !is_known(showing, shape)))
        add(showing, "?", "null");
    else if (shape->kind == TYPE_STRING || shape->kind == TYPE_COUNTED)
        show_string(showing, shape);
    else if (shape->kind == TYPE_TEXT)
        show_characters(showing, bytes, strnlen((const char *)bytes, shape->size), false);
    else if (shape->kind == TYPE_FLOAT || shape->kind == TYPE_EXTENDED)
        show_float(showing, shape);
    else if (shape->kind == TYPE_ENUMERATION)
        show_enumeration(showing, shape);
    else if (has_referent(showing, shape))
        value_show(showing->out, shape->referent, showing->note, showing->size, showing->as_json);
    else
        show_scalar(showing, shape);
}

void value_show(text_buffer *out, const struct value *value, const struct tap_note *note,
                size_t size, bool as_json) {
    struct showing showing;
    showing.out = out;
    showing.note = note;
    showing.size = size;
    showing.as_json = as_json;
    value_read(value, note, size, &showing.read);
    size_t whole = MIN(value->shape.size, MOST_VALUE_BYTES);
    if (whole && value->shape.parts.count && !memchr(showing.read.is_known, true, whole))
        add(&showing, "?", "null");
    else
        show(&showing, &value->shape);
}
