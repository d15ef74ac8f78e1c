#include "belt.h"

#include "thread.h"

#include <sched.h>

enum {
    LOADS = 12,
    FULL_LOAD = 128 << 10,
    LARGEST_PARCEL = sizeof(struct tf_parcel) + sizeof(struct tracefmt_registers) + TF_PARCEL_DATA +
                     TF_PARCEL_EFFECTS * (sizeof(struct tracefmt_effect) + sizeof(uint64_t)) +
                     TF_PARCEL_REPEATS * sizeof(struct tracefmt_repeat),
    CACHE_LINE = 64,
    READ_AHEAD = 16 * CACHE_LINE,
};

/* One side's place in its load. Each has a cache line, since it changes with every event. */
struct hand {
    _Alignas(CACHE_LINE) uint8_t *next;
    uint8_t *end; /* NULL if it holds no load. */
};

struct tf_belt {
    struct hand packer, unpacker;
    pthread_t thread;
    pthread_mutex_t lock; /* Guards this group. */
    pthread_cond_t changed;
    uint64_t sent, returned;
    uint8_t *ends[LOADS];
    bool has_stopped;
    _Alignas(CACHE_LINE) uint8_t loads[LOADS][FULL_LOAD + LARGEST_PARCEL + READ_AHEAD];
};

void tf_belt_start(struct tf_belt **new_belt, void *(*run)(void *), void *context) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1)
        return;
    struct tf_belt *belt = *new_belt = aligned_alloc(CACHE_LINE, sizeof *belt);
    if (!belt)
        return;
    memset(belt, 0, offsetof(struct tf_belt, loads));
    pthread_mutex_init(&belt->lock, NULL);
    pthread_cond_init(&belt->changed, NULL);
    if (tf_thread_start(&belt->thread, run, context) != 0) {
        free(belt);
        *new_belt = NULL;
    }
}

void tf_belt_stop(struct tf_belt *belt) {
    pthread_mutex_lock(&belt->lock);
    belt->has_stopped = true;
    pthread_mutex_unlock(&belt->lock);
    pthread_cond_broadcast(&belt->changed);
}

void tf_belt_end(struct tf_belt **belt) {
    if (!*belt)
        return;
    tf_belt_stop(*belt);
    pthread_join((*belt)->thread, NULL);
    free(*belt);
    *belt = NULL;
}

/* ---- Packing ---- */

static uint8_t *open_load(struct tf_belt *belt) {
    return belt->loads[belt->sent % LOADS];
}

static void send_load(struct tf_belt *belt) {
    if (!belt->packer.end)
        return;
    pthread_mutex_lock(&belt->lock);
    belt->ends[belt->sent++ % LOADS] = belt->packer.next;
    pthread_mutex_unlock(&belt->lock);
    pthread_cond_broadcast(&belt->changed);
    belt->packer = (struct hand){0};
}

/* Until no more than `most` loads are on their way. */
static bool await_returns(struct tf_belt *belt, unsigned most) {
    pthread_mutex_lock(&belt->lock);
    while (!belt->has_stopped && belt->sent - belt->returned > most)
        pthread_cond_wait(&belt->changed, &belt->lock);
    bool goes_on = !belt->has_stopped;
    pthread_mutex_unlock(&belt->lock);
    return goes_on;
}

bool tf_belt_can_carry(const struct tracefmt_event *event) {
    size_t room = TF_PARCEL_DATA;
    if (event->effect_count > TF_PARCEL_EFFECTS)
        return false;
    for (size_t i = 0; i < event->effect_count; room -= event->effects[i++].size)
        if (event->effects[i].size > room)
            return false;
    return true;
}

static inline void *put(uint8_t **next, const void *bytes, size_t size) {
    void *copy = *next;
    *next += (size + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
    return size ? memcpy(copy, bytes, size) : copy;
}

struct tf_parcel *tf_belt_pack(struct tf_belt *belt, const struct tracefmt_event *event) {
    if (belt->packer.next >= belt->packer.end) {
        send_load(belt);
        if (!await_returns(belt, LOADS - 1))
            return NULL;
        belt->packer = (struct hand){open_load(belt), open_load(belt) + FULL_LOAD};
    }
    struct tf_parcel *parcel = (void *)belt->packer.next;
    struct tracefmt_effect *effects = (void *)(parcel + 1);
    uint8_t *next = (void *)(effects + event->effect_count);
    parcel->event = *event;
    parcel->event.effects = effects;
    for (size_t i = 0; i < event->effect_count; i++) {
        effects[i] = event->effects[i];
        effects[i].data = put(&next, event->effects[i].data, event->effects[i].size);
    }
    if (event->registers)
        parcel->event.registers = put(&next, event->registers, sizeof *event->registers);
    parcel->repeats = (void *)(belt->packer.next = next);
    parcel->repeat_count = 0;
    return parcel;
}

void tf_belt_add_repeats(struct tf_belt *belt, struct tf_parcel *last, size_t count) {
    last->repeat_count += count;
    belt->packer.next += count * sizeof *last->repeats;
}

bool tf_belt_drain(struct tf_belt *belt) {
    send_load(belt);
    return await_returns(belt, 0);
}

static struct tf_parcel *take_parcel(struct hand *hand) {
    struct tf_parcel *parcel = (void *)hand->next;
    hand->next = (void *)(parcel->repeats + parcel->repeat_count);
    return parcel;
}

void tf_belt_take_back(struct tf_belt *belt, void (*take)(void *, const struct tf_parcel *),
                       void *context) {
    await_returns(belt, 0);
    for (struct hand hand = {open_load(belt), belt->packer.next}; hand.end && hand.next < hand.end;)
        take(context, take_parcel(&hand));
    belt->packer = (struct hand){0};
}

/* ---- Unpacking ---- */

static bool change_load(struct tf_belt *belt) {
    pthread_mutex_lock(&belt->lock);
    belt->returned += belt->unpacker.end != NULL;
    /* Waking the packer costs more than a load's events, so it is given several at a time. */
    if (belt->sent - belt->returned <= LOADS / 2)
        pthread_cond_broadcast(&belt->changed);
    while (!belt->has_stopped && belt->sent == belt->returned)
        pthread_cond_wait(&belt->changed, &belt->lock);
    size_t slot = belt->returned % LOADS;
    belt->unpacker = belt->sent == belt->returned
                         ? (struct hand){0}
                         : (struct hand){belt->loads[slot], belt->ends[slot]};
    pthread_mutex_unlock(&belt->lock);
    return belt->unpacker.end;
}

struct tf_parcel *tf_belt_unpack(struct tf_belt *belt) {
    if (belt->unpacker.next == belt->unpacker.end && !change_load(belt))
        return NULL;
    struct tf_parcel *parcel = take_parcel(&belt->unpacker);
    /* The load is in the other CPU's cache. */
    for (uint8_t *line = (void *)parcel; line < belt->unpacker.next; line += CACHE_LINE)
        __builtin_prefetch(line + READ_AHEAD);
    return parcel;
}
