/* courier.h: carries one snapshot at a time to the disk. The caller's thread only copies pages into
 * a bounded pool. Another leaves out the zeros, and hashes, compresses and writes the rest. */
#pragma once

#include <sched.h>

#include "snapshot/survey.h"

enum { COURIER_POOL_BYTES = 208 << 20 };

struct delivery {
    struct tracefmt_snapshot_writer *writer; /* The courier's until courier_wait has returned. */
    cpu_set_t cpus;                          /* For the other thread. */
    uint64_t deadline_ns;                    /* For the copying. */
    uint64_t most_bytes;                     /* For all the writer's snapshots. */
    uint64_t ring_bytes; /* The same, by a ring's size. Beyond it the failure is ENOBUFS. */
    /* It is called last, on the other thread, with 0 or the failure that error.h then has. */
    void (*done)(void *context, int status);
    void *context;
};

struct courier;

struct courier *courier_create(void);
void courier_destroy(struct courier *courier);

/* The first use of memory costs several times as much as a copy. Unless the pool is ready for the
 * survey, this has the other thread see to that, and returns true. Then call courier_wait. */
bool courier_warm_up(struct courier *courier, const struct survey *survey, const cpu_set_t *cpus);

/* Returns when it is done with the survey. Call courier_wait before the next, even if this fails.
 */
int courier_send(struct courier *courier, struct survey *survey, const struct delivery *delivery);

bool courier_is_busy(const struct courier *courier);

/* A snapshot that is not written by the deadline is given up. */
void courier_wait(struct courier *courier, uint64_t deadline_ns);
