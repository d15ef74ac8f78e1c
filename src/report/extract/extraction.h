/* extraction.h: what the parts of an extraction share. */
#pragma once

#include "base/progress.h"
#include "outline/scope.h"
#include "replay/session.h"
#include "report/extract/extract.h"

struct extraction {
    const struct extract_options *options;
    const struct outline *outline;
    struct tracefmt_reader *reader; /* Not the session's. */
    struct progress progress;

    /* draft.c */
    struct tracefmt_writer *writer;
    VEC(struct tracefmt_effect) effects;       /* Of the next event. */
    VEC(struct tracefmt_effect) first_effects; /* What the source's first event says of the run. */
    uint64_t start_ns;                         /* In the source's time. */
    struct map threads, objects;               /* The ids that the new trace has at this point. */
    struct map stored;                         /* Outline files, by their indexes. */

    /* head.c */
    struct session_options session_options;
    struct session *session; /* Or NULL. */
    uint64_t last_object_id;
};

/* That which an exec made, of which this one is a fork or the like. */
static inline const struct outline_space *space_of_exec(const struct outline_space *space) {
    while (space->parent)
        space = space->parent;
    return space;
}

#define DRAFT_EFFECT(extraction, name, ...)                                                        \
    vec_push(&(extraction)->effects, (struct tracefmt_effect){TRACEFMT_EFFECT_##name, __VA_ARGS__})

/* draft.c: gathers an event's effects, and writes it. */

/* Declares an object that the trace has not had, with the content that the source stores. */
int draft_declare(struct extraction *extraction, const struct outline_object *object);

/* The same for a mutable one, with what its file on the shelf holds in a replay. */
int draft_declare_present(struct extraction *extraction, uint64_t id, int shelved);

/* Writes the event with the gathered effects. Its time is the source's. */
int draft_write(struct extraction *extraction, struct tracefmt_event event);

/* The same for an event that is only there for its effects. */
int draft_write_for(struct extraction *extraction, uint32_t thread, uint64_t wall_ns);

/* events.c: copies the source's events from `first` on, as far as they concern the scope. */
int events_copy(struct extraction *extraction, const struct scope *scope, uint64_t first);

/* It lives until the next is read. */
int events_read(struct extraction *extraction, uint64_t number,
                const struct tracefmt_event **event);

/* head.c: what only a replay knows. */

/* Writes the state of the process's family at the start. The process comes first. */
int head_write(struct extraction *extraction, const struct outline_process *process);

/* Declares a mutable object with what it holds after that event, in which the process maps it. */
int head_declare_late(struct extraction *extraction, uint64_t id,
                      const struct outline_process *process, uint64_t event);
