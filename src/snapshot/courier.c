#include "snapshot/courier.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/failpoint.h"
#include "base/trace_error.h"
#include "snapshot/script.h"
#include "snapshot/spare_memory.h"
#include "tracee/layout.h"

enum { MOST_SLOTS = COURIER_POOL_BYTES / TRACEFMT_CHUNK_BYTES };
enum { SLOTS_PER_WAKING = 32 }; /* Waking another CPU takes half as long as filling one. */

/* Room in the pool for one parcel. */
struct slot {
    struct tracefmt_pages pages;
    bool keeps_zeros;
    uint8_t *bytes;
    struct slot *next;
};

struct courier {
    struct delivery delivery;
    uint8_t *pool;
    size_t pool_bytes, warm_bytes;
    struct slot slots[MOST_SLOTS];
    pthread_t thread;
    bool has_thread;
    atomic_bool is_busy;
    atomic_bool is_awaited; /* The caller has had to wait for this snapshot. */

    pthread_mutex_t lock; /* Guards this group. */
    pthread_cond_t changed;
    struct slot *free; /* The last to be used comes first, so that few are ever touched. */
    struct slot *queue, **queue_end;
    bool is_complete, is_given_up;
};

struct courier *courier_create(void) {
    struct courier *courier = alloc_zeroed(sizeof *courier);
    pthread_mutex_init(&courier->lock, NULL);
    pthread_cond_init(&courier->changed, NULL);
    return courier;
}

void courier_destroy(struct courier *courier) {
    if (courier->pool)
        munmap(courier->pool, courier->pool_bytes);
    free(courier);
}

/* Under a limit on memory it takes little, since the recording needs that more. */
static int make_pool(struct courier *courier) {
    enum { SHARE_OF_LIMIT = 64, SHARE_OF_SPARE = 16 };
    uint64_t spare = spare_memory();
    struct rlimit space, data;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    size_t allowed =
        MIN(MIN(space.rlim_cur, data.rlim_cur) / SHARE_OF_LIMIT, spare / SHARE_OF_SPARE);
    courier->pool_bytes =
        MIN(allowed / TRACEFMT_CHUNK_BYTES + 1, MOST_SLOTS) * TRACEFMT_CHUNK_BYTES;
    void *pool = mmap(NULL, courier->pool_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool == MAP_FAILED)
        return error_from_errno("cannot get memory for a snapshot");
    madvise(pool, courier->pool_bytes, MADV_HUGEPAGE);
    courier->pool = pool;
    return 0;
}

static void empty_pool(struct courier *courier) {
    courier->free = courier->queue = NULL;
    courier->queue_end = &courier->queue;
    courier->is_awaited = courier->is_complete = courier->is_given_up = false;
    for (size_t i = courier->pool_bytes / TRACEFMT_CHUNK_BYTES; i-- > 0;) {
        courier->slots[i] =
            (struct slot){.bytes = courier->pool + i * TRACEFMT_CHUNK_BYTES, .next = courier->free};
        courier->free = &courier->slots[i];
    }
}

static void announce(struct courier *courier, bool *flag) {
    pthread_mutex_lock(&courier->lock);
    *flag = true;
    pthread_cond_broadcast(&courier->changed);
    pthread_mutex_unlock(&courier->lock);
}

/* ---- The other thread ---- */

static void drop_zeros(struct slot *slot) {
    struct tracefmt_pages *pages = &slot->pages;
    size_t kept = 0;
    for (size_t index = 0, seen = 0; index < TRACEFMT_CHUNK_PAGES; index++) {
        if (!pages_have(pages, index))
            continue;
        size_t size = MIN(pages->size - seen, PAGE_BYTES);
        if (page_is_zeros(slot->bytes + seen, size)) {
            pages->mask[index / 64] &= ~(1UL << index % 64);
        } else {
            if (kept < seen)
                memcpy(slot->bytes + kept, slot->bytes + seen, size);
            kept += size;
        }
        seen += size;
    }
    pages->size = kept;
}

static int write_slot(const struct courier *courier, struct slot *slot) {
    const struct delivery *delivery = &courier->delivery;
    struct tracefmt_error error;
    if (!slot->keeps_zeros)
        drop_zeros(slot);
    if (slot->pages.size > 0 &&
        tracefmt_snapshot_add_pages(delivery->writer, &slot->pages, slot->bytes,
                                    courier->is_awaited, &error) < 0)
        return error_from_trace(&error);
    if (failpoint("snapshot_write"))
        return error_from_errno("cannot write a snapshot");
    if (tracefmt_snapshot_writer_bytes(delivery->writer) > delivery->most_bytes)
        return error_set(ENOSPC, "the disk has too little room left for a snapshot");
    if (tracefmt_snapshot_writer_bytes(delivery->writer) > delivery->ring_bytes)
        return error_set(ENOBUFS, "the ring has too little room left for a snapshot");
    return 0;
}

/* Frees `*slot` unless it is NULL, and replaces it. Returns 0 after the last. */
static int next_full_slot(struct courier *courier, struct slot **slot) {
    pthread_mutex_lock(&courier->lock);
    if (*slot) {
        (*slot)->next = courier->free;
        courier->free = *slot;
        pthread_cond_broadcast(&courier->changed);
    }
    while (!courier->queue && !courier->is_complete && !courier->is_given_up)
        pthread_cond_wait(&courier->changed, &courier->lock);
    if ((*slot = courier->queue) && !(courier->queue = (*slot)->next))
        courier->queue_end = &courier->queue;
    bool is_given_up = courier->is_given_up;
    pthread_mutex_unlock(&courier->lock);
    return is_given_up ? error_set(ECANCELED, "the snapshot was given up") : *slot != NULL;
}

static int write_all(struct courier *courier) {
    struct slot *slot = NULL;
    int more;
    while ((more = next_full_slot(courier, &slot)) > 0)
        TRY(write_slot(courier, slot));
    TRY(more);
    struct tracefmt_error error;
    return tracefmt_snapshot_commit(courier->delivery.writer, &error) < 0 ? error_from_trace(&error)
                                                                          : 0;
}

static void *deliver(void *argument) {
    struct courier *courier = argument;
    int status = write_all(courier);
    if (status < 0) {
        announce(courier, &courier->is_given_up);
        failpoint("snapshot_abandon");
        tracefmt_snapshot_abandon(courier->delivery.writer);
    }
    courier->delivery.done(courier->delivery.context, status);
    courier->is_busy = false;
    return NULL;
}

static void *warm_pool(void *argument) {
    struct courier *courier = argument;
    for (size_t offset = 0; offset < courier->warm_bytes; offset += PAGE_BYTES)
        courier->pool[offset] = 0;
    courier->is_busy = false;
    return NULL;
}

/* ---- The caller's thread ---- */

static int start_thread(struct courier *courier, void *(*job)(void *), const cpu_set_t *cpus) {
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu_set_t), cpus);
    courier->is_busy = true;
    errno = pthread_create(&courier->thread, &attributes, job, courier);
    courier->has_thread = errno == 0;
    int status = errno ? error_from_errno("cannot start a thread to write a snapshot") : 0;
    if (status < 0)
        courier->is_busy = false;
    pthread_attr_destroy(&attributes);
    return status;
}

static int add_event(void *writer, const struct tracefmt_event *event) {
    struct tracefmt_error error;
    return tracefmt_snapshot_add_event(writer, event, &error) < 0 ? error_from_trace(&error) : 0;
}

static int begin(struct tracefmt_snapshot_writer *writer, const struct survey *survey) {
    VEC(struct tracefmt_snapshot_thread) threads = {0};
    VEC(uint64_t) objects = {0};
    vec_each (space, &survey->spaces)
        vec_each (thread, &space->threads)
            vec_push(&threads,
                     (struct tracefmt_snapshot_thread){(*thread)->id, (*thread)->process,
                                                       (*thread)->ticks, (*thread)->serial});
    vec_each (object, &survey->objects)
        if ((*object)->object.is_mutable && !(*object)->is_anonymous)
            vec_push(&objects, (*object)->object.id);
    struct tracefmt_snapshot_label label = {survey->event, survey_first_thread(survey),
                                            threads.items, threads.count,
                                            objects.items, objects.count};
    struct tracefmt_error error;
    int status = tracefmt_snapshot_begin(writer, &label, &error);
    vec_free(&threads);
    vec_free(&objects);
    return status < 0 ? error_from_trace(&error) : script_tell(survey, add_event, writer);
}

static int take_free_slot(struct courier *courier, struct slot **slot) {
    uint64_t deadline_ns = courier->delivery.deadline_ns;
    struct timespec deadline = clock_timespec(deadline_ns);
    bool is_late;
    pthread_mutex_lock(&courier->lock);
    if (!courier->free)
        courier->is_awaited = true;
    while (!(is_late = clock_now_ns() >= deadline_ns) && !courier->free && !courier->is_given_up)
        pthread_cond_clockwait(&courier->changed, &courier->lock, CLOCK_MONOTONIC, &deadline);
    *slot = is_late || courier->is_given_up ? NULL : courier->free;
    if (*slot)
        courier->free = (*slot)->next;
    pthread_mutex_unlock(&courier->lock);
    if (*slot)
        return 0;
    return is_late ? error_set(ETIMEDOUT, "copying the memory takes too long")
                   : error_set(ECANCELED, "the snapshot cannot be written");
}

static int copy_parcels(struct courier *courier, struct survey *survey) {
    vec_each (parcel, &survey->parcels) {
        struct slot *slot;
        TRY(take_free_slot(courier, &slot));
        *slot = (struct slot){parcel->pages, parcel->covers_file, slot->bytes, NULL};
        TRY(survey_read(survey, parcel, slot->bytes));
        pthread_mutex_lock(&courier->lock);
        *courier->queue_end = slot;
        courier->queue_end = &slot->next;
        if (!courier->free || (parcel - survey->parcels.items) % SLOTS_PER_WAKING == 0)
            pthread_cond_broadcast(&courier->changed);
        pthread_mutex_unlock(&courier->lock);
    }
    return 0;
}

bool courier_warm_up(struct courier *courier, const struct survey *survey, const cpu_set_t *cpus) {
    enum { SLIGHT_BYTES = 16 << 20 };
    uint64_t bytes = survey->parcels.count * TRACEFMT_CHUNK_BYTES;
    if ((!courier->pool && make_pool(courier) < 0) ||
        MIN(bytes, courier->pool_bytes) <= courier->warm_bytes + SLIGHT_BYTES)
        return false;
    courier->warm_bytes = MIN(bytes, courier->pool_bytes);
    return start_thread(courier, warm_pool, cpus) == 0;
}

int courier_send(struct courier *courier, struct survey *survey, const struct delivery *delivery) {
    courier->delivery = *delivery;
    if (!courier->pool)
        TRY(make_pool(courier));
    empty_pool(courier);
    int status = begin(delivery->writer, survey);
    if (status < 0 || (status = start_thread(courier, deliver, &delivery->cpus)) < 0) {
        tracefmt_snapshot_abandon(delivery->writer);
        return status;
    }
    status = copy_parcels(courier, survey);
    announce(courier, status < 0 ? &courier->is_given_up : &courier->is_complete);
    return status;
}

bool courier_is_busy(const struct courier *courier) {
    return courier->is_busy;
}

void courier_wait(struct courier *courier, uint64_t deadline_ns) {
    /* ThreadSanitizer does not know the join that takes a clock. */
    struct timespec deadline =
        clock_timespec(deadline_ns - clock_now_ns() + clock_read_ns(CLOCK_REALTIME));
    courier->is_awaited = true;
    if (courier->has_thread && pthread_timedjoin_np(courier->thread, NULL, &deadline) != 0) {
        announce(courier, &courier->is_given_up);
        pthread_join(courier->thread, NULL);
    }
    courier->has_thread = false;
}
