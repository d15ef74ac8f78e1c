/* seals.h: write-protects pages of generated code, so that their translation need check nothing.
 *
 * A seal is in force only while a task runs in the cache. So no system call that stops, signal
 * frame, fork or other process ever meets one, and each time it comes into force the page is
 * compared with what it was. That has a price, which only a long run without a stop repays.
 * All zeros is a space with no seals. */
#pragma once

#include "base/vec.h"
#include "engine/engine.h"
#include "tracee/space.h"

struct seal {
    tracee_address page;
    uint64_t hash;
    uint64_t exempt_until; /* By the clock. Each write makes a page wait twice as long. */
    unsigned writes;
    int protection;  /* The program's. */
    bool is_trusted; /* Unchecked code depends on it. */
    bool is_in_force;
    bool is_broken; /* The page's translation must be dropped, and then seals_forget called. */
};

struct seals {
    VEC(struct seal) pages; /* In address order. */
    uint64_t clock;         /* The ticks run in this space. */
    uint64_t since;         /* When the seals last came into force or were lifted. */
    uint64_t barred_until;
    bool are_wanted; /* Code that could be sealed has run. */
    bool are_used;   /* The task is to run the translation that depends on them. */
    bool are_in_force;
    bool are_broken; /* Some are. */
};

void seals_free(struct seals *seals);

/* Whether a mapping's pages could be sealed. */
bool seals_suit(struct task *task, const struct mapping *mapping);

/* How many ticks may run before seals_review. */
uint64_t seals_patience(const struct seals *seals);

/* Takes the task's pc as a sample of where it spends its time. */
void seals_review(struct seals *seals, struct task *task);

/* Before translating: decides whether seals can be used, and checks what they are trusted for. */
int seals_verify(struct seals *seals, struct task *task, bool allowed);

/* For the translator: seals the page unless it is written too often, and says whether it has. */
bool seals_trust(struct seals *seals, struct task *task, tracee_address page);

/* Call it with the seals lifted. `cost` is how many blocks were dropped. */
void seals_forget(struct seals *seals, size_t cost);

/* Brings the seals into force, if they are used. Returns 1 if it cannot, and they are not. */
int seals_enforce(struct seals *seals, struct task *task);

/* If the stop is for a write to a sealed page, breaks the seal and makes the stop a pause. */
bool seals_absorb(struct seals *seals, struct task *task, struct stop *stop);

/* Gives the program its protections back. A task that was about to make a call still is. */
int seals_lift(struct seals *seals, struct task *task);
