/* ledger.h: the counts of every thread of one run, ended or not, and the groups of the live ones.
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

struct ledger_thread {
    pid_t pid, tid;
    pid_t parent; /* The process that started it. 0 if it was there from the start. */
    char name[16];
    enum coverage coverage; /* It keeps the last one when it ends. */
    struct counter *group;
    uint64_t ticks; /* Set by whoever runs an engine. */
    uint64_t counts[];
};

enum ledger_change { LEDGER_FORK, LEDGER_ATTACH, LEDGER_DETACH, LEDGER_MISS };

/* Set `events`, perhaps the observer, and zero the rest. */
struct ledger {
    const struct event_list *events;
    /* For a miss, error_message() has the reason. */
    void (*observe)(const struct ledger *ledger, enum ledger_change change,
                    const struct ledger_thread *thread);
    void *observer;
    VEC(struct ledger_thread *) threads; /* In order of arrival. */
    struct map live;                     /* By tid. */
    size_t misses;                       /* The totals are incomplete unless this is 0. */
};

struct ledger_thread *ledger_find(const struct ledger *ledger, pid_t tid);

/* The thread then waits for ledger_attach. */
struct ledger_thread *ledger_add(struct ledger *ledger, pid_t tid, pid_t parent);

/* The same for a caller that knows the thread's process. */
struct ledger_thread *ledger_add_to_process(struct ledger *ledger, pid_t pid, pid_t tid,
                                            pid_t parent);

/* Opens the group of a thread that is not running. One that has just died needs none. */
int ledger_attach(struct ledger *ledger, struct ledger_thread *thread);

/* Gives up on a thread whose group could not be opened, and says so with error_message(). */
void ledger_miss(struct ledger *ledger, struct ledger_thread *thread);

/* In the exec stop of a thread that now has the id `tid`, and has ended any other that had it. */
int ledger_exec(struct ledger *ledger, struct ledger_thread *thread, pid_t tid);

int ledger_read(struct ledger_thread *thread);
int ledger_read_all(struct ledger *ledger);

/* Take the last reading and close the group, which happens even if the reading fails. */
int ledger_end(struct ledger *ledger, struct ledger_thread *thread);
int ledger_end_all(struct ledger *ledger);

/* Ends every thread without a last reading. */
void ledger_abandon(struct ledger *ledger);

/* Leaves it empty, with the same events and observer. */
void ledger_clear(struct ledger *ledger);

uint64_t ledger_value(const struct ledger *ledger, const struct ledger_thread *thread,
                      const struct column *column);
uint64_t ledger_total(const struct ledger *ledger, const struct column *column);
