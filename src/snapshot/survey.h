/* survey.h: works out what a snapshot of a state holds, and reads its pages.
 * Equal states give equal threads, spaces and objects, whether recorded or replayed. */
#pragma once

#include "snapshot/state.h"

struct surveyed_space {
    /* By process, and then with the leader first. */
    VEC(const struct snapshot_thread *) threads;
    VEC(struct mapping) mappings; /* Shared anonymous memory has an object here. */
    bool shares_pages;            /* With a fork, until either writes to them. */
};

struct surveyed_object {
    struct object object; /* With its present size. Its name is borrowed. */
    int shelved;          /* Or -1. */
    bool is_anonymous;
};

/* Pages to copy, and where from: an object's file, or else a task's memory. */
struct parcel {
    struct tracefmt_pages pages;
    const struct surveyed_object *object; /* Whose pages they are, or NULL. */
    const struct surveyed_space *space;   /* Or NULL. */
    uint64_t source;                      /* The offset or address there of `pages.start`. */
    bool covers_file;                     /* So a page of zeros must be kept too. */
};

struct survey {
    uint64_t event;
    VEC(struct surveyed_space) spaces;
    VEC(struct surveyed_object *) objects; /* By their ids. */
    VEC(struct parcel) parcels;
    uint64_t bytes; /* In the parcels. */

    const void *open_source; /* The object or space that `fd` is for. */
    int fd;
};

/* Where no recording waits, this only ends a search for pages that has no hope. */
#define SURVEY_PATIENCE_NS 3000000000UL

/* The state outlives the survey. Call survey_free afterwards, even if this fails. */
int survey_take(struct survey *survey, const struct snapshot_state *state, uint64_t deadline_ns);
void survey_free(struct survey *survey);

/* Puts the parcel's pages one after the other in `bytes`. */
int survey_read(struct survey *survey, const struct parcel *parcel, uint8_t *bytes);

static inline struct task *surveyed_task(const struct surveyed_space *space) {
    return space->threads.items[0]->task;
}

static inline bool pages_have(const struct tracefmt_pages *pages, size_t index) {
    return pages->mask[index / 64] >> index % 64 & 1;
}

bool page_is_zeros(const uint8_t *bytes, size_t size);

/* With the event, it names the snapshot. */
static inline uint32_t survey_first_thread(const struct survey *survey) {
    return survey->spaces.items[0].threads.items[0]->id;
}
