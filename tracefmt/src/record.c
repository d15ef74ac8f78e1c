#include "record.h"

#include "fail.h"
#include "inflow.h"
#include "manifest.h"

#include <errno.h>

/* Each effect's tag in the file, and the size that its data must have, or 0 for any.
 * A tag is never changed or reused. An odd one may be skipped by a reader that does not know it. */
#define EFFECTS(ROW)                                                                               \
    ROW(WRITE, 2, 0)                                                                               \
    ROW(REGISTERS, 4, sizeof(struct tracefmt_registers))                                           \
    ROW(VECTOR_STATE, 6, 0)                                                                        \
    ROW(MAP, 8, 0)                                                                                 \
    ROW(UNMAP, 10, 0)                                                                              \
    ROW(PROTECT, 12, 0)                                                                            \
    ROW(ADVISE, 14, 0)                                                                             \
    ROW(REMAP, 16, 0)                                                                              \
    ROW(OBJECT, 18, 0)                                                                             \
    ROW(OBJECT_WRITE, 20, 0)                                                                       \
    ROW(OBJECT_RESIZE, 22, 0)                                                                      \
    ROW(OBJECT_DROP, 24, 0)                                                                        \
    ROW(OUTPUT, 26, 0)                                                                             \
    ROW(OUTPUT_DATA, 28, 0)                                                                        \
    ROW(SPAWN, 30, sizeof(struct tracefmt_registers))                                              \
    ROW(IMAGE, 32, 0)                                                                              \
    ROW(STACK_LIMIT, 34, 0)                                                                        \
    ROW(WATCH, 36, 0)                                                                              \
    ROW(VECTOR_CHECK, 38, 0)                                                                       \
    ROW(REBIND, 40, 0)                                                                             \
    ROW(OBJECT_CLEAR, 42, 0)                                                                       \
    ROW(ARGUMENT, 1, 0)                                                                            \
    ROW(SIGINFO, 3, 0)                                                                             \
    ROW(NOTE, 5, 0)                                                                                \
    ROW(TIMING, 7, 0)                                                                              \
    ROW(CHAOS, 11, 0)                                                                              \
    ROW(ORIGIN, 13, 0)                                                                             \
    ROW(AUXV, 15, 0)                                                                               \
    ROW(RESUME, 17, 0)                                                                             \
    ROW(CPU_NEEDS, 19, 0)

enum { FINGERPRINTS_TAG = 9, PATCHES_TAG = 44, PAGES_TAG = 46 }; /* No kind has these. */

#define ROW_NAME(name, tag, size) ROW_##name,
enum { EFFECTS(ROW_NAME) ROW_COUNT };
_Static_assert((int)ROW_COUNT == (int)TRACEFMT_EFFECT_KINDS, "each effect kind needs a row above");

#define ROW_BY_KIND(name, tag, size) [TRACEFMT_EFFECT_##name] = {tag, size},
static const struct { uint32_t tag, data_size; } by_kind[] = {EFFECTS(ROW_BY_KIND)};

#define ROW_BY_TAG(name, tag, size) [tag] = {true, TRACEFMT_EFFECT_##name},
static const struct {
    bool known;
    enum tracefmt_effect_kind kind;
} by_tag[] = {EFFECTS(ROW_BY_TAG)};

_Static_assert(sizeof(struct tracefmt_registers) == 160, "registers are stored as in memory");

/* The presence bits. A field that is zero is left out. The first NUMBER_FIELDS are varints. */
enum field {
    FIELD_TICKS,
    FIELD_PC,
    FIELD_CODE,
    FIELD_RESULT,
    FIELD_ARGUMENTS,
    FIELD_ARRIVALS = FIELD_ARGUMENTS + 6,
    NUMBER_FIELDS,
    FIELD_WALL = NUMBER_FIELDS,
    FIELD_HASH,
    FIELD_EFFECTS,
    FIELD_REGISTERS,
    FIELDS
};

#define BIT(index) ((uint64_t)1 << (index))

/* Bits from 32 up are for later fields that a reader may skip. */
#define UNKNOWN_REQUIRED_FIELDS (BIT(32) - BIT(FIELDS))

/* An effect's shape has a bit for each word that is not zero, and then this one. */
#define SHAPE_DATA BIT(TRACEFMT_EFFECT_WORDS)

#define FIXED_PART_MAX ((FIELDS + 5) * TF_VARINT_MAX + sizeof(struct tracefmt_registers))
#define EFFECT_OVERHEAD_MAX (2 + (TRACEFMT_EFFECT_WORDS + 1) * TF_VARINT_MAX)

static bool has_valid_size(const struct tracefmt_effect *effect) {
    size_t required = by_kind[effect->kind].data_size;
    return required == 0 || effect->size == required;
}

static bool is_bulk(uint64_t tag) {
    return tag == by_kind[TRACEFMT_EFFECT_WRITE].tag ||
           tag == by_kind[TRACEFMT_EFFECT_OBJECT_WRITE].tag ||
           tag == by_kind[TRACEFMT_EFFECT_OUTPUT_DATA].tag;
}

static inline uint64_t nonzero_mask(const uint64_t *numbers, unsigned count) {
    uint64_t mask = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < count; i++)
        mask |= (uint64_t)(numbers[i] != 0) << i;
    return mask;
}

static inline uint8_t *put_numbers(uint8_t *out, const uint64_t *numbers, uint64_t mask) {
    for (; mask; mask &= mask - 1)
        out = tf_put_varint(out, numbers[__builtin_ctzll(mask)]);
    return out;
}

static inline void take_numbers(struct tf_cursor *record, uint64_t *numbers, uint64_t mask) {
    for (; mask; mask &= mask - 1)
        numbers[__builtin_ctzll(mask)] = tf_take_varint(record);
}

static uint64_t rest_of(const struct tracefmt_effect *effect, const struct tf_extras *extras) {
    return extras->has_staged ? effect->rest.size : 0;
}

static size_t count_extras(const struct tf_extras *extras) {
    return (size_t)(extras->fingerprints.size > 0) + extras->has_patches + (extras->pages != NULL);
}

/* Refuses what a reader would refuse, and finds the most room that the record and its cuts take. */
static int measure(const struct tracefmt_event *event, const struct tf_extras *extras, size_t *room,
                   size_t *cuts_room, struct tracefmt_error *error) {
    if (event->kind >= TRACEFMT_EVENT_KINDS || event->reach >= TRACEFMT_REACHES ||
        (event->kind == TRACEFMT_EVENT_INSTRUCTION && event->code >= TRACEFMT_INSTRUCTIONS))
        return tf_fail(error, EINVAL, "an event has an unknown kind, reach or instruction");
    if (event->effect_count > TF_EFFECTS_MAX - count_extras(extras))
        return tf_fail(error, E2BIG, "an event has %zu effects, and a trace allows %zu",
                       event->effect_count, TF_EFFECTS_MAX);
    *room = FIXED_PART_MAX + count_extras(extras) * EFFECT_OVERHEAD_MAX +
            extras->fingerprints.size + (extras->pages ? sizeof *extras->pages : 0);
    uint64_t rests = 0;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        uint64_t rest = rest_of(effect, extras);
        if (effect->kind >= TRACEFMT_EFFECT_KINDS || !has_valid_size(effect) ||
            (rest && !is_bulk(by_kind[effect->kind].tag)))
            return tf_fail(error, EINVAL, "an effect of kind %u cannot hold %zu bytes",
                           (unsigned)effect->kind, effect->size);
        *room += EFFECT_OVERHEAD_MAX + effect->size;
        *cuts_room += rest ? sizeof(struct tf_cut) : 0;
        rests += rest;
        if (effect->size > TF_RECORD_MAX || rest > TF_RECORD_MAX || *room + rests > TF_RECORD_MAX)
            return tf_fail(error, E2BIG,
                           "an event needs more than the %zu bytes that a trace allows",
                           TF_RECORD_MAX);
    }
    return 0;
}

__attribute__((flatten)) bool tf_record_is_valid(const struct tracefmt_event *event) {
    size_t room, cuts_room = 0;
    struct tracefmt_error ignored;
    return measure(event, &(struct tf_extras){0}, &room, &cuts_room, &ignored) == 0;
}

static uint8_t *put_effect(uint8_t *out, uint32_t tag, const struct tracefmt_effect *effect,
                           uint64_t rest) {
    uint64_t words = nonzero_mask(effect->words, TRACEFMT_EFFECT_WORDS);
    out = tf_put_varint(out, tag);
    uint64_t size = effect->size + rest;
    out = tf_put_varint(out, words | (size ? SHAPE_DATA : 0));
    out = put_numbers(out, effect->words, words);
    if (size)
        out = tf_put_varint(out, size);
    return effect->size ? tf_put_bytes(out, effect->data, effect->size) : out;
}

/* Puts all but the length. Adds to `*rests` the bytes that it leaves out. */
static uint8_t *put_event(const struct tf_buffer *frame, struct tf_buffer *cuts, uint64_t *rests,
                          uint64_t *last_wall_ns, const struct tracefmt_event *event,
                          const struct tf_extras *extras) {
    uint8_t *out = frame->bytes + frame->size + sizeof(uint32_t);
    const struct tf_buffer *fingerprints = &extras->fingerprints;
    size_t effect_count = event->effect_count + count_extras(extras);
    uint64_t numbers[NUMBER_FIELDS];
    numbers[FIELD_TICKS] = event->ticks;
    numbers[FIELD_PC] = event->pc;
    numbers[FIELD_CODE] = event->code;
    numbers[FIELD_RESULT] = tf_zigzag((uint64_t)event->result);
    memcpy(&numbers[FIELD_ARGUMENTS], event->arguments, sizeof event->arguments);
    numbers[FIELD_ARRIVALS] = event->arrivals;
    uint64_t present = nonzero_mask(numbers, NUMBER_FIELDS);

    out = tf_put_varint(out, event->kind);
    out = tf_put_varint(out, event->reach);
    out = tf_put_varint(out, event->task);
    out = tf_put_varint(out, present | (event->wall_ns ? BIT(FIELD_WALL) : 0) |
                                 (event->register_hash ? BIT(FIELD_HASH) : 0) |
                                 (effect_count ? BIT(FIELD_EFFECTS) : 0) |
                                 (event->registers ? BIT(FIELD_REGISTERS) : 0));
    out = put_numbers(out, numbers, present);
    if (event->wall_ns) {
        out = tf_put_varint(out, tf_zigzag(event->wall_ns - *last_wall_ns));
        *last_wall_ns = event->wall_ns;
    }
    if (event->register_hash)
        out = tf_put_bytes(out, &event->register_hash, sizeof event->register_hash);
    if (effect_count)
        out = tf_put_varint(out, effect_count);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        out = put_effect(out, by_kind[effect->kind].tag, effect, rest_of(effect, extras));
        if (rest_of(effect, extras)) {
            struct tf_cut cut = {out - frame->bytes, effect->rest.size, effect->rest.position};
            tf_buffer_add(cuts, &cut, sizeof cut);
            *rests += cut.size;
        }
    }
    if (fingerprints->size > 0)
        out = put_effect(
            out, FINGERPRINTS_TAG,
            &(struct tracefmt_effect){.data = fingerprints->bytes, .size = fingerprints->size}, 0);
    if (extras->has_patches)
        out = put_effect(out, PATCHES_TAG, &(struct tracefmt_effect){0}, 0);
    if (extras->pages)
        out = put_effect(
            out, PAGES_TAG,
            &(struct tracefmt_effect){.data = extras->pages, .size = sizeof *extras->pages}, 0);
    if (event->registers)
        out = tf_put_bytes(out, event->registers, sizeof *event->registers);
    return out;
}

int tf_record_encode(struct tf_buffer *frame, struct tf_buffer *cuts, uint64_t *last_wall_ns,
                     const struct tracefmt_event *event, const struct tf_extras *extras,
                     struct tracefmt_error *error) {
    size_t room = 0, cuts_room = 0;
    int status = measure(event, extras, &room, &cuts_room, error);
    if (status < 0)
        return status;
    if (!tf_buffer_reserve(frame, room) || (cuts_room && !tf_buffer_reserve(cuts, cuts_room)))
        return tf_fail_memory(error);
    uint64_t rests = 0;
    uint8_t *start = frame->bytes + frame->size;
    size_t size = put_event(frame, cuts, &rests, last_wall_ns, event, extras) - start;
    uint32_t length = (uint32_t)(size - sizeof length + rests);
    tf_put_bytes(start, &length, sizeof length);
    frame->size += size;
    return 0;
}

static void abridge_effect(struct tf_inflow *inflow, size_t budget, struct tf_buffer *frame,
                           struct tf_buffer *cuts) {
    enum { HEAD_SIZE = 64 }; /* Enough to display. */
    uint64_t tag = tf_inflow_varint(inflow, frame), shape = tf_inflow_varint(inflow, frame);
    for (uint64_t words = shape % SHAPE_DATA; words; words &= words - 1)
        tf_inflow_varint(inflow, frame);
    size_t size_offset = frame->size;
    uint64_t size = shape & SHAPE_DATA ? tf_inflow_varint(inflow, frame) : 0;
    if (inflow->status < 0 || !is_bulk(tag) || size <= HEAD_SIZE || frame->size + size <= budget) {
        tf_inflow_move(inflow, size, frame);
        return;
    }
    frame->size = tf_put_varint(frame->bytes + size_offset, HEAD_SIZE) - frame->bytes;
    tf_inflow_move(inflow, HEAD_SIZE, frame);
    struct tf_cut cut = {frame->size, size - HEAD_SIZE, inflow->position};
    tf_inflow_move(inflow, cut.size, NULL);
    if (!tf_buffer_add(cuts, &cut, sizeof cut))
        inflow->status = -ENOMEM;
}

int tf_record_abridge(struct tf_inflow *inflow, size_t budget, struct tf_buffer *frame,
                      struct tf_buffer *cuts) {
    enum { KIND_REACH_AND_TASK = 3 };
    uint32_t length;
    size_t start = frame->size;
    tf_inflow_move(inflow, sizeof length, frame);
    if (inflow->status < 0)
        return inflow->status;
    memcpy(&length, frame->bytes + start, sizeof length);
    uint64_t end = inflow->position + length;
    for (int i = 0; i < KIND_REACH_AND_TASK; i++)
        tf_inflow_varint(inflow, frame);
    uint64_t present = tf_inflow_varint(inflow, frame);
    for (uint64_t varints = present % BIT(FIELD_HASH); varints; varints &= varints - 1)
        tf_inflow_varint(inflow, frame);
    tf_inflow_move(inflow, present & BIT(FIELD_HASH) ? sizeof(uint64_t) : 0, frame);
    uint64_t effects = present & BIT(FIELD_EFFECTS) ? tf_inflow_varint(inflow, frame) : 0;
    if (effects > TF_EFFECTS_MAX)
        return -EBADMSG;
    for (; effects > 0 && inflow->status == 0; effects--)
        abridge_effect(inflow, budget, frame, cuts);
    if (inflow->position > end)
        return -EBADMSG;
    tf_inflow_move(inflow, end - inflow->position, frame);
    length = (uint32_t)(frame->size - start - sizeof length);
    tf_put_bytes(frame->bytes + start, &length, sizeof length);
    return inflow->status;
}

static int unknown(struct tf_decoder *decoder, const char *what, uint64_t value) {
    decoder->unknown.what = what;
    decoder->unknown.value = value;
    return -EPROTONOSUPPORT;
}

static int take_effects(struct tf_decoder *decoder, struct tf_cursor *record) {
    size_t count = tf_take_at_most(record, TF_EFFECTS_MAX);
    if (count > tf_cursor_left(record) / 2)
        return -EBADMSG;
    if (count > decoder->effect_capacity) {
        struct tracefmt_effect *effects = realloc(decoder->effects, count * sizeof *effects);
        if (!effects)
            return -ENOMEM;
        decoder->effects = effects;
        decoder->effect_capacity = count;
    }
    for (size_t i = 0; i < count; i++) {
        struct tracefmt_effect *effect = &decoder->effects[decoder->event.effect_count];
        uint64_t tag = tf_take_varint(record);
        uint64_t shape = tf_take_at_most(record, 2 * SHAPE_DATA - 1);
        memset(effect->words, 0, sizeof effect->words);
        memset(&effect->rest, 0, sizeof effect->rest);
        take_numbers(record, effect->words, shape & ~SHAPE_DATA);
        effect->size = shape & SHAPE_DATA ? tf_take_varint(record) : 0;
        effect->data = tf_take_bytes(record, effect->size);
        if (record->failed)
            return -EBADMSG;
        if (tag < sizeof by_tag / sizeof *by_tag && by_tag[tag].known) {
            effect->kind = by_tag[tag].kind;
            if (!has_valid_size(effect))
                return -EBADMSG;
            decoder->event.effect_count++;
        } else if (tag == FINGERPRINTS_TAG) {
            decoder->fingerprints = (struct tf_cursor){.next = effect->data, .end = record->next};
        } else if (tag == PAGES_TAG && decoder->takes_pages) {
            decoder->pages = (struct tf_cursor){.next = effect->data, .end = record->next};
        } else if (tag % 2 == 0 && tag != PATCHES_TAG) {
            return unknown(decoder, "effect", tag);
        }
    }
    return 0;
}

int tf_record_decode(struct tf_decoder *decoder, struct tf_cursor *frame) {
    uint32_t length;
    tf_take_copy(frame, &length, sizeof length);
    const uint8_t *body = tf_take_bytes(frame, length);
    if (frame->failed)
        return -EBADMSG;
    struct tf_cursor record = {.next = body, .end = body + length};
    struct tracefmt_event *event = &decoder->event;

    uint64_t kind = tf_take_varint(&record);
    uint64_t reach = tf_take_varint(&record);
    event->task = (uint32_t)tf_take_at_most(&record, UINT32_MAX);
    uint64_t present = tf_take_varint(&record);
    if (kind >= TRACEFMT_EVENT_KINDS)
        return unknown(decoder, "event kind", kind);
    if (reach >= TRACEFMT_REACHES)
        return unknown(decoder, "reach", reach);
    if (present & UNKNOWN_REQUIRED_FIELDS)
        return unknown(decoder, "event field", __builtin_ctzll(present & UNKNOWN_REQUIRED_FIELDS));
    event->kind = (enum tracefmt_event_kind)kind;
    event->reach = (enum tracefmt_reach)reach;

    uint64_t numbers[NUMBER_FIELDS] = {0};
    take_numbers(&record, numbers, present & (BIT(NUMBER_FIELDS) - 1));
    event->ticks = numbers[FIELD_TICKS];
    event->pc = numbers[FIELD_PC];
    event->code = numbers[FIELD_CODE];
    event->result = (int64_t)tf_unzigzag(numbers[FIELD_RESULT]);
    memcpy(event->arguments, &numbers[FIELD_ARGUMENTS], sizeof event->arguments);
    event->arrivals = numbers[FIELD_ARRIVALS];
    if (kind == TRACEFMT_EVENT_INSTRUCTION && event->code >= TRACEFMT_INSTRUCTIONS)
        return unknown(decoder, "instruction", event->code);

    event->wall_ns = 0;
    event->register_hash = 0;
    event->effect_count = 0;
    event->registers = NULL;
    decoder->fingerprints = (struct tf_cursor){0};
    if (present & BIT(FIELD_WALL))
        event->wall_ns = decoder->last_wall_ns += tf_unzigzag(tf_take_varint(&record));
    if (present & BIT(FIELD_HASH))
        tf_take_copy(&record, &event->register_hash, sizeof event->register_hash);
    if (present & BIT(FIELD_EFFECTS)) {
        int status = take_effects(decoder, &record);
        if (status < 0)
            return status;
    }
    event->effects = decoder->effects;
    if (present & BIT(FIELD_REGISTERS)) {
        tf_take_copy(&record, &decoder->registers, sizeof decoder->registers);
        event->registers = &decoder->registers;
    }
    bool has_later_fields = present >= BIT(32);
    return record.failed || (tf_cursor_left(&record) > 0 && !has_later_fields) ? -EBADMSG : 0;
}

void tf_decoder_free(struct tf_decoder *decoder) {
    free(decoder->effects);
}
