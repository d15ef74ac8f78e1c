/* replayer.h: the state that the parts of the replayer share.
 *
 * Each recorded thread is a process of its own here, a child of the supervisor, and those of one
 * address space share memory. So each can end alone, and no recorded id need be real. A new image
 * is a fork of the blank: a process with nothing mapped but the low range. All share its
 * descriptors, so a file of the trace is opened once. */
#pragma once

#include <errno.h>

#include "engine/shortcut.h"
#include "outline/scope.h"
#include "replay/replay.h"
#include "tracee/space.h"
#include "tracee/tracer.h"

/* What the replay fails with when it differs from the trace. The message says how. */
#define EDIVERGED EBADE

struct replayed_thread {
    struct task *task;
    uint32_t id, process; /* As in the trace. */
    uint64_t ticks;       /* At its latest event. */
    /* The events that began its image, its process and itself. An exec begins all three anew. */
    uint64_t image_event, process_event, thread_event;
    uint64_t first_ticks;   /* At the last of those. */
    uint64_t resumed_ticks; /* In a trace with no ticks: the engine's own, at its latest event. */
};

struct replayed_object {
    struct object object;
    int fd;              /* The shelf's handle for a mutable one; else -1. */
    int remote_fd;       /* The tasks', or -1 if they have none to spare. */
    unsigned references; /* The replay, while it has the object, and each checkpoint that has. */
    unsigned truncations;
    bool is_anonymous; /* It is not in the trace, but stands in for shared anonymous memory. */
};

struct replayer {
    const struct replay_options *options;
    struct tracer tracer;
    struct engine *engine;
    struct task *blank;
    struct scope scope;
    struct map threads, objects; /* By id. */
    struct unviewed unviewed;    /* Of the anonymous objects. */
    /* Tasks whose threads have ended, and the space that they are still in. See threads.c. */
    VEC(struct task *) retired;
    const struct space *retired_in;
    bool has_strays;      /* Some of those may be out of the scope. */
    bool wants_any_child; /* The event's SPAWN counts, even if that makes a stray. */
    uint32_t first_process;
    bool has_ticks;
    bool is_one_way;            /* It never goes back. */
    bool surveys;               /* It makes or checks snapshots. */
    uint64_t anonymous_objects; /* How many there have been. */
    uint64_t event_number;      /* The latest whose effects have been applied. */
    struct echo echo;
    uint64_t output_stops;       /* How many times output has been read at a stop. */
    uint64_t wrong_output_event; /* The first accepted event whose output differed, or 0. */
    struct injected_call
        calls[MOST_INJECTED_CALLS]; /* For the event's effects, still to be made. */
    size_t call_count;
};

/* threads.c */

int threads_make_blank(struct replayer *replayer);

/* Fails unless the trace has introduced the thread. */
int threads_find(const struct replayer *replayer, uint64_t id, struct replayed_thread **thread);
int threads_add(struct replayer *replayer, uint64_t id, uint64_t process,
                struct replayed_thread **thread);

/* For an event that has an IMAGE, and no thread here: the first, or an exec into the scope. */
int threads_add_newcomer(struct replayer *replayer, const struct tracefmt_event *event,
                         struct replayed_thread **thread);
int threads_check_image(const struct replayed_thread *thread);

/* The leader if it is there, else the thread with the lowest id, else NULL. */
struct replayed_thread *threads_first_of(const struct replayer *replayer, uint32_t process);
int threads_spawn(struct replayer *replayer, struct replayed_thread *parent,
                  const struct tracefmt_effect *effect);
int threads_start_image(struct replayer *replayer, struct replayed_thread *thread,
                        const struct tracefmt_effect *effect);
void threads_end_task(struct replayer *replayer, struct replayed_thread *thread);
void threads_remove(struct replayer *replayer, struct replayed_thread *thread);
void threads_remove_all(struct replayer *replayer);

/* Removes those that the scope does not have at that event. */
void threads_remove_strays(struct replayer *replayer, uint64_t event);
void threads_free(struct replayer *replayer);

/* backings.c */

int backings_lookup(const struct replayer *replayer, uint64_t id, struct replayed_object **object);

/* Declares an object that cannot change, if a scope has passed over that. */
int backings_need(struct replayer *replayer, uint64_t id);
int backings_apply(struct replayer *replayer, struct replayed_thread *thread,
                   const struct tracefmt_effect *effect);

/* Gives the tasks a descriptor for the object, and takes it back if they have few left. */
int backings_lend(struct replayer *replayer, struct replayed_object *replayed);
int backings_take_back(struct replayer *replayer, struct replayed_object *replayed);

void backings_release(struct replayer *replayer);

/* Makes an anonymous object, and drops those that nothing maps any more. */
int backings_add_anonymous(struct replayer *replayer, uint64_t size, uint64_t *id);

/* Shelves a memory file with what a mutable object now holds, which takes `*bytes`. */
int backings_save_content(const struct replayed_object *replayed, uint64_t *bytes);

/* Makes the object the replay's again, with the content of `saved_fd` unless that is -1. */
int backings_restore(struct replayer *replayer, struct replayed_object *replayed, int saved_fd);
void backings_let_go(struct replayer *replayer, struct replayed_object *replayed);
void backings_drop_all(struct replayer *replayer);
void backings_drop_strays(struct replayer *replayer, uint64_t event);

/* effects.c */

bool effect_changes_mappings(const struct tracefmt_effect *effect);

/* The replayer's shortcut_output_sink. A difference sets `wrong_output_event`, and ends output. */
int effects_show_accepted(void *context, uint32_t thread, uint64_t number,
                          const struct tracefmt_effect *effect, const void *bytes);

/* Offers the event to the engine, if it has no effect that the engine could not apply. */
bool effects_offer(struct replayer *replayer, struct replayed_thread *thread,
                   const struct tracefmt_event *event);

/* Applies those that the scope has. `thread` is NULL if none is on the event's own. An exec out of
 * the scope leaves it with no task. */
int effects_apply(struct replayer *replayer, struct replayed_thread *thread,
                  const struct tracefmt_event *event);

/* divergence.c */

/* Fails with EDIVERGED unless the thread has come to the event as recorded. */
int divergence_check_arrival(struct replayer *replayer, struct replayed_thread *thread,
                             const struct tracefmt_event *event, const struct stop *stop);

/* Prints the message of the failure at event `number`, and all that may help to find its cause. */
void divergence_report(struct replayer *replayer, struct replayed_thread *thread, uint64_t number);
