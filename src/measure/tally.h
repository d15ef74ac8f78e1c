/* tally.h: the counts of every thread of one run, ended or not, and the groups of the live ones.
 * A thread has its whole group or none of it, and no count ever goes down. Whoever traces the
 * threads reports here what happens to them. A failure with -EIO is a lost counter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/map.h"
#include "base/vec.h"
#include "measure/event_list.h"

enum coverage { COVERAGE_PENDING, COVERAGE_WHOLE, COVERAGE_MISSED };

struct tally_thread {
    pid_t pid, tid;
    pid_t parent; /* The process that started it. 0 if it was there from the start. */
    char name[16];
    enum coverage coverage; /* It keeps the last one when it ends. */
    struct counter *group;
    uint64_t ticks; /* Set by whoever runs an engine. */
    uint64_t counts[];
};

enum tally_change { TALLY_FORK, TALLY_ATTACH, TALLY_DETACH, TALLY_MISS };

/* Set `events`, perhaps the observer, and zero the rest. */
struct tally {
    const struct event_list *events;
    /* For a miss, error_message() has the reason. */
    void (*observe)(const struct tally *tally, enum tally_change change,
                    const struct tally_thread *thread);
    void *observer;
    VEC(struct tally_thread *) threads; /* In order of arrival. */
    struct map live;                    /* By tid. */
    size_t misses;                      /* The totals are incomplete unless this is 0. */
};

struct tally_thread *tally_find(const struct tally *tally, pid_t tid);

/* The thread then waits for tally_attach. */
struct tally_thread *tally_add(struct tally *tally, pid_t tid, pid_t parent);

/* The same for a caller that knows the thread's process. */
struct tally_thread *tally_add_to_process(struct tally *tally, pid_t pid, pid_t tid, pid_t parent);

/* Opens the group of a thread that is not running. One that has just died needs none. */
int tally_attach(struct tally *tally, struct tally_thread *thread);

/* Gives up on a thread whose group could not be opened, and says so with error_message(). */
void tally_miss(struct tally *tally, struct tally_thread *thread);

/* In the exec stop of a thread that now has the id `tid`, and has ended any other that had it. */
int tally_exec(struct tally *tally, struct tally_thread *thread, pid_t tid);

int tally_read(struct tally_thread *thread);
int tally_read_all(struct tally *tally);

/* Take the last reading and close the group, which happens even if the reading fails. */
int tally_end(struct tally *tally, struct tally_thread *thread);
int tally_end_all(struct tally *tally);

/* Ends every thread without a last reading. */
void tally_abandon(struct tally *tally);

/* Leaves it empty, with the same events and observer. */
void tally_clear(struct tally *tally);

uint64_t tally_value(const struct tally *tally, const struct tally_thread *thread,
                     const struct column *column);
uint64_t tally_total(const struct tally *tally, const struct column *column);
