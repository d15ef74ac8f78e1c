/* holds.h: keeps threads from running for a while, and keeps the clock that measures it.
 *
 * That clock counts the program's work, so that a seed means the same on a busy machine, and
 * follows real time while nobody can run. A hold ends early if waiting could change nothing, so a
 * long one costs little unless it makes a difference. */
#pragma once

#include "record/chaos/alarms.h"
#include "record/chaos/temper.h"

/* What a thread is about to do to memory. */
struct access {
    tracee_address address; /* Or 0. */
    bool writes;
};

struct hold_terms {
    struct access access;
    uint64_t length_ns;
    double rank;       /* The lowest is the first to give way. */
    unsigned patience; /* How many of the program's timeouts it sits out. */
};

struct holds {
    struct recorder *recorder;
    const struct temper *temper;
    struct alarms alarms;
    uint64_t awaited_alarm_ns; /* Or 0. */
    VEC(struct hold) active;
    uint64_t clock_ns;
    uint64_t allowance_ns; /* How long threads may yet be held. Time without holds adds to it. */
    uint64_t real_ns, since_ns; /* With any hold active: in all, and when that last began. */
    /* Holds that follow a complaint are kept apart until it is clear that the program goes on. */
    uint64_t complaint_event;
    struct hold_report *after_complaint;
};

enum { NS_PER_TICK = 2 };

/* The thread must be at its last event. */
void holds_add(struct holds *holds, struct thread *thread, struct hold_terms terms);

/* Returns the terms of a hold whose thread is about to race with that access, or NULL. The rank
 * may be changed. */
struct hold_terms *holds_find_rival(struct holds *holds, struct access access);

/* Does nothing if the thread is not held. */
void holds_release(struct holds *holds, struct thread *thread);

/* Releases and returns a thread whose time is up, or returns NULL. */
struct thread *holds_release_due(struct holds *holds);

/* By the clock, or UINT64_MAX if there is no hold. */
uint64_t holds_work_to_first_end(const struct holds *holds);

void holds_count_work(struct holds *holds, uint64_t length_ns);
void holds_count_wait(struct holds *holds, uint64_t length_ns);

/* Call it when nobody can make progress. Makes a hold due, unless waiting could make a difference,
 * and returns whether it did. */
bool holds_give_way(struct holds *holds);

/* Passes some time while nobody can run. */
int holds_idle(struct holds *holds);

/* The program has written to its standard error. */
void holds_note_complaint(struct holds *holds);

/* The real time for which any thread has been held. */
uint64_t holds_real_time(const struct holds *holds);

/* Also completes the report. */
void holds_finish(struct holds *holds);
