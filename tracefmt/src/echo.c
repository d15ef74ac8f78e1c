#include "echo.h"

enum {
    MOST_SITES = 256 - TF_LEAD_FIRST_SITE,
    MOST_EFFECTS = 6,
    MOST_DATA = 1 << 20, /* That the writer puts in one effect of an echo. */
    REGISTER_WORDS = sizeof(struct tracefmt_registers) / sizeof(uint64_t),
    ARGUMENTS = 6,
    PLACE_WORDS = 3,
    ECHO_MAX = (MOST_EFFECTS + 2) * (REGISTER_WORDS + TRACEFMT_EFFECT_WORDS + 3) * TF_VARINT_MAX,
    REPEAT_MAX = 5 * TF_VARINT_MAX,
    LOOKUP_BITS = 10,
    TRENDS = 4096,
    MEMO_BITS = 12,
    ORDERS = 3, /* A hash, its step from the last, and the change in that step. */
    UNSEEN_HASH = 0xff,
};

enum flag {
    OTHER_HASH = 1,
    OTHER_TICKS = 2,
    OTHER_RESULT = 4,
    OTHER_ARGUMENTS = 8,
    OTHER_PLACE = 16,
    HAS_WALL = 32,
    HAS_REGISTERS = 64,
    OTHER_HEADS = 128,
};

#define SCATTER 0x9e3779b97f4a7c15

/* A word of an effect's data, which may be unaligned. */
typedef uint64_t __attribute__((aligned(1), may_alias)) word;

/* The last event of one sort. */
struct site {
    uint64_t shape, pc; /* By which the writer finds it. */
    struct tracefmt_event event;
    struct tracefmt_effect effects[MOST_EFFECTS];
    uint64_t data[MOST_EFFECTS][REGISTER_WORDS];
    struct tracefmt_registers registers;
};

/* Of the hashes of one task at one site. */
struct trend {
    uint64_t last, step;
};

struct tf_echoes {
    struct tf_buffer noise;      /* The writer's. */
    struct tf_cursor noise_left; /* The reader's. */
    size_t site_count;
    uint8_t lookup[1 << LOOKUP_BITS]; /* Leads, by the hash of their sites' keys. */
    struct trend trends[TRENDS];
    uint64_t memos[ORDERS][1 << MEMO_BITS];
    struct site sites[MOST_SITES]; /* Each is cleared when it is added. */
};

struct tf_echoes *tf_echoes_create(void) {
    return calloc(1, sizeof(struct tf_echoes));
}

void tf_echoes_free(struct tf_echoes *echoes) {
    if (echoes)
        tf_buffer_free(&echoes->noise);
    free(echoes);
}

/* ---- What both sides do alike ---- */

static void forget_sites(struct tf_echoes *echoes) {
    if (echoes->site_count > 0)
        memset(&echoes->site_count, 0,
               offsetof(struct tf_echoes, sites) - offsetof(struct tf_echoes, site_count));
}

static inline bool has_fixed_size(const struct tracefmt_effect *effect) {
    return effect->kind == TRACEFMT_EFFECT_REGISTERS || effect->kind == TRACEFMT_EFFECT_SPAWN;
}

/* How many words its data is, if it is likely to be numbers that change little, as a time is. */
static inline size_t count_numbers(const struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_WRITE)
        return effect->size == 16 ? 2 : effect->size == 8;
    return effect->kind == TRACEFMT_EFFECT_REGISTERS ? REGISTER_WORDS : 0;
}

bool tracefmt_event_can_repeat(const struct tracefmt_event *event) {
    return event->kind == TRACEFMT_EVENT_SYSCALL && !event->wall_ns && !event->registers &&
           (event->effect_count == 0 ||
            (event->effect_count == 1 && event->effects->kind == TRACEFMT_EFFECT_WRITE &&
             count_numbers(event->effects)));
}

/* All that an echo cannot change, or 0 for an event that can have no site. */
static inline uint64_t shape_of(const struct tracefmt_event *event) {
    if (event->effect_count > MOST_EFFECTS || event->code >> 16 ||
        event->kind >= TRACEFMT_EVENT_KINDS || event->reach >= TRACEFMT_REACHES)
        return 0;
    uint64_t shape = 1 << 24 | event->code << 8 | event->kind << 4 | event->reach;
    for (size_t i = 0; i < event->effect_count; i++) {
        /* A reader that skips a later kind would not know its place in an echo. */
        if (event->effects[i].kind > TRACEFMT_EFFECT_CPU_NEEDS)
            return 0;
        shape = shape << 5 | event->effects[i].kind;
    }
    return shape;
}

/* A signal or a preemption can land anywhere. */
static inline uint64_t site_pc(const struct tracefmt_event *event) {
    return event->reach <= TRACEFMT_REACH_STOP ? event->pc : 0;
}

static inline struct site *site_at(struct tf_echoes *echoes, unsigned lead) {
    return &echoes->sites[lead - TF_LEAD_FIRST_SITE];
}

/* Returns where the lead of that site is, or else a free place for it. */
static inline uint8_t *look_up(struct tf_echoes *echoes, uint64_t shape, uint64_t pc) {
    for (size_t at = (shape + pc) * SCATTER >> (64 - LOOKUP_BITS);; at++) {
        uint8_t *lead = &echoes->lookup[at % sizeof echoes->lookup];
        if (!*lead || (site_at(echoes, *lead)->shape == shape && site_at(echoes, *lead)->pc == pc))
            return lead;
    }
}

bool tf_echoes_add_site(struct tf_echoes *echoes, const struct tracefmt_event *event) {
    uint64_t shape = shape_of(event);
    if (!shape || echoes->site_count == MOST_SITES)
        return false;
    unsigned lead = TF_LEAD_FIRST_SITE + echoes->site_count++;
    struct site *site = site_at(echoes, lead);
    *site = (struct site){.shape = shape, .pc = site_pc(event), .event = *event};
    *look_up(echoes, shape, site->pc) = lead;
    site->event.effects = site->effects;
    if (event->registers)
        site->registers = *event->registers;
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        site->effects[i] = (struct tracefmt_effect){.kind = effect->kind, .size = effect->size};
        memcpy(site->effects[i].words, effect->words, sizeof effect->words);
        if (count_numbers(effect))
            memcpy(site->data[i], effect->data, effect->size);
    }
    return true;
}

static inline struct trend *trend_of(struct tf_echoes *echoes, unsigned lead, uint32_t task) {
    return &echoes->trends[(lead + 257 * task) % TRENDS];
}

static inline void follow(struct trend *trend, uint64_t hash) {
    *trend = (struct trend){hash, hash - trend->last};
}

/* What a memo of this order is added to. */
static inline uint64_t base_of(const struct trend *trend, unsigned order) {
    return (order > 0 ? trend->last : 0) + (order > 1 ? trend->step : 0);
}

static inline size_t memo_index(uint64_t value) {
    return value * SCATTER >> (64 - MEMO_BITS);
}

static void memorise(struct tf_echoes *echoes, struct trend trend, uint64_t hash) {
    for (unsigned order = 0; order < ORDERS; order++) {
        uint64_t value = hash - base_of(&trend, order);
        echoes->memos[order][memo_index(value)] = value;
    }
}

/* ---- Writing ---- */

static inline uint64_t differ(const uint64_t *last, const uint64_t *now, size_t count) {
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        bits |= last[i] ^ now[i];
    return bits;
}

static inline uint64_t find_changes(const word *last, const word *now, size_t count) {
    uint64_t mask = 0;
    for (size_t i = 0; i < count; i++)
        mask |= (uint64_t)(last[i] != now[i]) << i;
    return mask;
}

static inline uint8_t *put_steps(uint8_t *out, word *last, const word *now, uint64_t mask) {
    for (; mask; mask &= mask - 1) {
        int i = __builtin_ctzll(mask);
        uint64_t step = now[i] - last[i];
        last[i] = now[i];
        out = tf_put_varint(out, tf_zigzag(step));
    }
    return out;
}

/* Puts which words have changed, and by how much. */
static uint8_t *put_changes(uint8_t *out, word *last, const word *now, size_t count) {
    uint64_t mask = find_changes(last, now, count);
    return put_steps(tf_put_varint(out, mask), last, now, mask);
}

static inline uint8_t *put_hash(uint8_t *out, struct tf_echoes *echoes, const struct trend *trend,
                                uint64_t hash) {
#pragma GCC unroll 3
    for (int order = ORDERS - 1; order >= 0; order--) {
        uint64_t value = hash - base_of(trend, order);
        size_t index = memo_index(value);
        if (echoes->memos[order][index] == value) {
            *out++ = order << 4 | index >> 8;
            *out++ = (uint8_t)index;
            return out;
        }
    }
    memorise(echoes, *trend, hash);
    *out++ = UNSEEN_HASH;
    return tf_put_bytes(out, &hash, sizeof hash);
}

static uint8_t *put_place(uint8_t *out, struct tracefmt_event *last,
                          const struct tracefmt_event *event) {
    out = put_changes(out, (uint64_t[]){last->task, last->pc, last->arrivals},
                      (uint64_t[]){event->task, event->pc, event->arrivals}, PLACE_WORDS);
    last->task = event->task;
    last->pc = event->pc;
    last->arrivals = event->arrivals;
    return out;
}

static uint8_t *put_head(uint8_t *out, struct tracefmt_effect *last,
                         const struct tracefmt_effect *effect) {
    out = put_changes(out, last->words, effect->words, TRACEFMT_EFFECT_WORDS);
    return tf_put_varint(out, last->size = effect->size);
}

static inline uint8_t *put_fields(uint8_t *out, unsigned *flags, struct site *site,
                                  const struct tracefmt_event *event) {
    struct tracefmt_event *last = &site->event;
    if (last->ticks != event->ticks) {
        *flags |= OTHER_TICKS;
        out = tf_put_varint(out, last->ticks = event->ticks);
    }
    if (last->result != event->result) {
        *flags |= OTHER_RESULT;
        out = tf_put_varint(out, tf_zigzag(last->result = event->result));
    }
    if (differ(last->arguments, event->arguments, ARGUMENTS)) {
        *flags |= OTHER_ARGUMENTS;
        out = put_changes(out, last->arguments, event->arguments, ARGUMENTS);
    }
    if (last->task != event->task || last->pc != event->pc || last->arrivals != event->arrivals) {
        *flags |= OTHER_PLACE;
        out = put_place(out, last, event);
    }
    if (event->registers) {
        *flags |= HAS_REGISTERS;
        out = put_changes(out, (word *)&site->registers, (const word *)event->registers,
                          REGISTER_WORDS);
    }
    return out;
}

size_t tf_echoes_room(const struct tf_echoes *echoes) {
    return 1 + TF_VARINT_MAX + echoes->noise.size;
}

unsigned tf_echo_encode(struct tf_echoes *echoes, struct tf_buffer *frame, uint64_t *last_wall_ns,
                        const struct tracefmt_event *event) {
    uint64_t shape = shape_of(event), hash = event->register_hash;
    if (!shape || (event->registers && tracefmt_linear_hash(event->registers) != hash))
        return TF_LEAD_RECORD;
    unsigned lead = *look_up(echoes, shape, site_pc(event)), flags = 0;
    if (!lead)
        return echoes->site_count < MOST_SITES ? TF_LEAD_NEW_SITE : TF_LEAD_RECORD;
    struct site *site = site_at(echoes, lead);
    const struct tracefmt_effect *effects = event->effects;
    size_t count = event->effect_count, room = ECHO_MAX + tf_echoes_room(echoes);
    for (size_t i = 0; i < count; i++) {
        bool is_resized = site->effects[i].size != effects[i].size;
        if (effects[i].size > MOST_DATA || (is_resized && has_fixed_size(&effects[i])))
            return TF_LEAD_RECORD;
        room += effects[i].size;
        if (is_resized || differ(site->effects[i].words, effects[i].words, TRACEFMT_EFFECT_WORDS))
            flags = OTHER_HEADS;
    }
    if (!tf_buffer_reserve(frame, room) || !tf_buffer_reserve(&echoes->noise, ECHO_MAX))
        return TF_LEAD_RECORD;

    uint8_t *start = frame->bytes + frame->size;
    uint8_t *out = put_fields(start + 2, &flags, site, event);
    uint8_t *noise = echoes->noise.bytes + echoes->noise.size;
    if (event->wall_ns) {
        flags |= HAS_WALL;
        noise = tf_put_varint(noise, tf_zigzag(event->wall_ns - *last_wall_ns));
        *last_wall_ns = event->wall_ns;
    }
    struct trend *trend = trend_of(echoes, lead, event->task);
    if (!(flags & HAS_REGISTERS) && hash != trend->last + trend->step) {
        flags |= OTHER_HASH;
        noise = put_hash(noise, echoes, trend, hash);
    }
    follow(trend, hash);
    for (size_t i = 0; i < count; i++) {
        if (flags & OTHER_HEADS)
            out = put_head(out, &site->effects[i], &effects[i]);
        size_t numbers = count_numbers(&effects[i]);
        if (numbers) {
            uint64_t mask = find_changes(site->data[i], effects[i].data, numbers);
            out = tf_put_varint(out, mask);
            noise = put_steps(noise, site->data[i], effects[i].data, mask);
        } else if (effects[i].size) {
            out = tf_put_bytes(out, effects[i].data, effects[i].size);
        }
    }
    start[0] = lead;
    start[1] = flags;
    frame->size += out - start;
    echoes->noise.size = noise - echoes->noise.bytes;
    return lead;
}

bool tf_echo_can_repeat(struct tf_echoes *echoes, unsigned lead,
                        const struct tracefmt_event *event) {
    return lead >= TF_LEAD_FIRST_SITE && site_at(echoes, lead)->shape == shape_of(event);
}

bool tf_echo_encode_repeats(struct tf_echoes *echoes, struct tf_buffer *frame, unsigned lead,
                            const struct tracefmt_repeat *repeats, size_t count) {
    size_t room = count * REPEAT_MAX;
    if (!tf_buffer_reserve(frame, room + tf_echoes_room(echoes)) ||
        !tf_buffer_reserve(&echoes->noise, room))
        return false;
    struct site *site = site_at(echoes, lead);
    struct trend *kept = trend_of(echoes, lead, site->event.task), trend = *kept;
    size_t numbers = site->event.effect_count ? count_numbers(site->effects) : 0;
    uint64_t ticks = site->event.ticks, *data = site->data[0];
    uint8_t *out = frame->bytes + frame->size, *noise = echoes->noise.bytes + echoes->noise.size;
    for (const struct tracefmt_repeat *repeat = repeats; repeat < repeats + count; repeat++) {
        uint64_t hash = repeat->register_hash;
        bool has_other_hash = hash != trend.last + trend.step;
        *out++ = lead;
        *out++ = has_other_hash * OTHER_HASH | (repeat->ticks != ticks) * OTHER_TICKS;
        if (repeat->ticks != ticks)
            out = tf_put_varint(out, ticks = repeat->ticks);
        if (has_other_hash)
            noise = put_hash(noise, echoes, &trend, hash);
        follow(&trend, hash);
        if (numbers == 0)
            continue;
        uint64_t mask = find_changes(data, repeat->words, 2) & ((1 << numbers) - 1);
        *out++ = mask;
        noise = put_steps(noise, data, repeat->words, mask);
    }
    *kept = trend;
    site->event.ticks = ticks;
    frame->size = out - frame->bytes;
    echoes->noise.size = noise - echoes->noise.bytes;
    return true;
}

void tf_echoes_end_frame(struct tf_echoes *echoes, struct tf_buffer *frame) {
    uint8_t head[1 + TF_VARINT_MAX] = {TF_LEAD_NOISE};
    size_t size = echoes->noise.size, head_size = tf_put_varint(head + 1, size) - head;
    forget_sites(echoes);
    echoes->noise.size = 0;
    if (size == 0)
        return;
    memmove(frame->bytes + head_size + size, frame->bytes, frame->size);
    tf_put_bytes(tf_put_bytes(frame->bytes, head, head_size), echoes->noise.bytes, size);
    frame->size += head_size + size;
}

/* ---- Reading ---- */

void tf_echoes_begin_frame(struct tf_echoes *echoes, struct tf_cursor *frame) {
    forget_sites(echoes);
    bool has_noise = tf_cursor_left(frame) > 0 && *frame->next == TF_LEAD_NOISE;
    frame->next += has_noise;
    uint64_t size = has_noise ? tf_take_at_most(frame, tf_cursor_left(frame)) : 0;
    echoes->noise_left.next = frame->next;
    tf_take_bytes(frame, size);
    echoes->noise_left = (struct tf_cursor){echoes->noise_left.next, frame->next, false};
}

static inline void take_changes(struct tf_cursor *frame, struct tf_cursor *steps, word *last,
                                size_t count) {
    for (uint64_t mask = tf_take_at_most(frame, (1 << count) - 1); mask; mask &= mask - 1)
        last[__builtin_ctzll(mask)] += tf_unzigzag(tf_take_varint(steps));
}

static inline uint64_t take_hash(struct tf_cursor *noise, struct tf_echoes *echoes,
                                 const struct trend *trend) {
    unsigned first = tf_take_byte(noise), order = first >> 4;
    if (order < ORDERS)
        return base_of(trend, order) + echoes->memos[order][first % 16 << 8 | tf_take_byte(noise)];
    uint64_t hash;
    if (first != UNSEEN_HASH)
        tf_cursor_fail(noise);
    tf_take_copy(noise, &hash, sizeof hash);
    memorise(echoes, *trend, hash);
    return hash;
}

static inline void take_fields(struct tf_cursor *frame, unsigned flags, struct site *site) {
    struct tracefmt_event *event = &site->event;
    if (flags & OTHER_TICKS)
        event->ticks = tf_take_varint(frame);
    if (flags & OTHER_RESULT)
        event->result = (int64_t)tf_unzigzag(tf_take_varint(frame));
    if (flags & OTHER_ARGUMENTS)
        take_changes(frame, frame, event->arguments, ARGUMENTS);
    if (flags & OTHER_PLACE) {
        uint64_t place[PLACE_WORDS] = {event->task, event->pc, event->arrivals};
        take_changes(frame, frame, place, PLACE_WORDS);
        event->task = (uint32_t)place[0];
        event->pc = place[1];
        event->arrivals = place[2];
        if (place[0] > UINT32_MAX)
            tf_cursor_fail(frame);
    }
    if (flags & HAS_REGISTERS) {
        take_changes(frame, frame, (word *)&site->registers, REGISTER_WORDS);
        event->registers = &site->registers;
    }
}

static inline void take_head(struct tf_cursor *frame, struct tracefmt_effect *effect) {
    take_changes(frame, frame, effect->words, TRACEFMT_EFFECT_WORDS);
    effect->size = tf_take_varint(frame);
    if (has_fixed_size(effect) && effect->size != sizeof(struct tracefmt_registers))
        tf_cursor_fail(frame);
}

__attribute__((flatten)) struct tracefmt_event *tf_echo_decode(struct tf_echoes *echoes,
                                                               unsigned lead,
                                                               struct tf_cursor *frame,
                                                               uint64_t *last_wall_ns) {
    if (lead - TF_LEAD_FIRST_SITE >= echoes->site_count)
        return NULL;
    struct tf_cursor rest = *frame, noise = echoes->noise_left; /* Copies stay in registers. */
    struct site *site = site_at(echoes, lead);
    struct tracefmt_event *event = &site->event;
    unsigned flags = tf_take_byte(&rest);
    event->wall_ns = flags &HAS_WALL ? *last_wall_ns += tf_unzigzag(tf_take_varint(&noise)) : 0;
    event->registers = NULL;
    if (flags & ~OTHER_HASH)
        take_fields(&rest, flags, site);
    struct trend *trend = trend_of(echoes, lead, event->task);
    event->register_hash = flags & OTHER_HASH      ? take_hash(&noise, echoes, trend)
                           : flags & HAS_REGISTERS ? tracefmt_linear_hash(&site->registers)
                                                   : trend->last + trend->step;
    follow(trend, event->register_hash);
    for (size_t i = 0; i < event->effect_count; i++) {
        struct tracefmt_effect *effect = &site->effects[i];
        if (flags & OTHER_HEADS)
            take_head(&rest, effect);
        size_t numbers = count_numbers(effect);
        if (numbers)
            take_changes(&rest, &noise, site->data[i], numbers);
        effect->data = numbers ? (void *)site->data[i] : tf_take_bytes(&rest, effect->size);
    }
    frame->next = rest.next;
    echoes->noise_left.next = noise.next;
    return rest.failed || noise.failed ? NULL : event;
}

__attribute__((flatten)) size_t tf_echo_decode_repeats(struct tf_echoes *echoes, unsigned lead,
                                                       struct tf_cursor *frame,
                                                       struct tracefmt_repeat *repeats, size_t most,
                                                       uint64_t most_ticks) {
    struct site *site = site_at(echoes, lead);
    if (!tracefmt_event_can_repeat(&site->event))
        return 0;
    struct tf_cursor rest = *frame, noise = echoes->noise_left;
    struct trend *kept = trend_of(echoes, lead, site->event.task), trend = *kept;
    size_t numbers = site->event.effect_count ? count_numbers(site->effects) : 0, count = 0;
    for (; count < most && tf_take_byte(&rest) == lead; count++) {
        struct tracefmt_repeat *repeat = &repeats[count];
        unsigned flags = tf_take_byte(&rest);
        repeat->ticks = flags & OTHER_TICKS ? tf_take_varint(&rest) : site->event.ticks;
        if (flags > (OTHER_HASH | OTHER_TICKS) || repeat->ticks > most_ticks)
            break;
        uint64_t hash =
            flags & OTHER_HASH ? take_hash(&noise, echoes, &trend) : trend.last + trend.step;
        if (numbers)
            take_changes(&rest, &noise, site->data[0], numbers);
        if (rest.failed || noise.failed)
            break; /* tf_echo_decode will fail there too. */
        follow(&trend, repeat->register_hash = hash);
        site->event.ticks = repeat->ticks;
        memcpy(repeat->words, site->data[0], sizeof repeat->words);
        frame->next = rest.next;
        echoes->noise_left.next = noise.next;
    }
    *kept = trend;
    return count;
}
