/* session.h: a replay that a debugger moves forwards and backwards.
 *
 * Only one process, the chosen one, stops, and only its family is replayed. Its history runs from
 * its latest exec or its fork to its end. Threads and processes have their ids in the trace.
 * Moving invalidates every task pointer. A replay that diverges is reported, and fails the move. */
#pragma once

#include "engine/traps.h"
#include "outline/place.h"
#include "replay/replay.h"

enum { SESSION_CATCH_BEFORE = 1, SESSION_CATCH_AFTER = 2 };

struct session_options {
    struct replay_options replay; /* With an outline, and without an observer. */
    uint64_t checkpoint_bytes;    /* The budget for automatic checkpoints. */
    void *context;
    /* Optional. Is called every few milliseconds of a move, and returns true to interrupt it. */
    bool (*poll)(void *context, uint64_t event);
    /* Optional. Says whether session_run stops before or after the effects of an event of the
     * chosen process: before a signal, say, or after a fork. It is asked ahead, and repeatedly. */
    unsigned (*catches)(void *context, const struct tracefmt_event *event);
    /* Optional. Says whether the breakpoint that a thread is at counts. It may only look. */
    bool (*accepts)(void *context, uint32_t thread, struct task *task);
};

enum session_reason {
    SESSION_ARRIVED, /* The step is done, or the place reached. */
    SESSION_BREAKPOINT,
    SESSION_WATCHPOINT, /* Forwards, just after the access; backwards, just before it. */
    SESSION_BEFORE_EVENT,
    SESSION_AFTER_EVENT,
    SESSION_EXEC,         /* Forwards only: the process has a new image. */
    SESSION_THREAD_ENDED, /* The one being stepped. The stop names another. */
    SESSION_START,        /* Of the process's history. */
    SESSION_END,          /* Its threads are still there to look at. `event` is an exit, or 0. */
    SESSION_INTERRUPTED,
    SESSION_FAULT, /* On a detour only. */
};

struct session_stop {
    enum session_reason reason;
    uint32_t thread; /* Of the chosen process, or 0 if that does not exist at this point. */
    uint64_t event;  /* For the reasons that have one. */
    struct watchpoint watchpoint;
    struct range touched; /* Forwards: the part of it, or zeros if that is not known. */
    int signal;           /* For SESSION_FAULT. */
};

enum session_direction { SESSION_FORWARDS, SESSION_BACKWARDS };

struct session;

/* Chooses the first process, and is nowhere until it is sent to some place. `options` must outlive
 * it. */
int session_open(const struct session_options *options, struct session **session);
void session_close(struct session *session);

/* Does not move. The process need not exist at this point, but must for session_run. */
void session_choose_process(struct session *session, uint32_t process);
uint32_t session_process(const struct session *session);

/* Brings the chosen process to the present if it is in another family. Only then has it tasks. */
int session_attend(struct session *session);

/* Of any thread that exists at this point; else 0. */
uint32_t session_process_of(const struct session *session, uint32_t thread);

/* The program's output is shown by moves that only go forwards, unless this has turned it off. */
void session_set_quiet(struct session *session, bool quiet);

/* Nor is that of the events before this one, until it is set to 0 again. */
void session_set_quiet_before(struct session *session, uint64_t event);

/* ---- Looking ---- */

/* The number of the next event: the first whose effects are still to come. */
uint64_t session_event(const struct session *session);

/* Reads any event of the trace. It lives until the next call of this function, or move. */
int session_read_event(struct session *session, uint64_t number,
                       const struct tracefmt_event **event);

/* The event that began the chosen process's present image, in it or in an ancestor. */
uint64_t session_image_event(const struct session *session);

/* Returns how many threads the chosen process has, with their ids, in order, for the caller to
 * free. */
size_t session_threads(const struct session *session, uint32_t **ids);

/* For its registers, ticks, vector state, memory and mappings. NULL if there is no such thread. */
struct task *session_task(const struct session *session, uint32_t thread);

/* Adds the chosen process's family to a state whose event the session has just passed. */
struct outline;
struct snapshot_state;
int session_gather(const struct session *session, const struct outline *outline,
                   struct snapshot_state *state);

/* ---- Moving ---- */

/* What session_run stops at. Change it with the functions of traps.h. */
struct traps *session_traps(struct session *session);

/* Runs to the next stop in that direction. A breakpoint at the present place is none. With a
 * `stepping` thread, it also stops once that has done or undone one instruction, whole system call
 * or entry into a signal handler, for which other threads may have to run. */
int session_run(struct session *session, enum session_direction direction, uint32_t stepping,
                struct session_stop *stop);

/* `counts` is asked ahead of each step, and may only look. `event` is that which is about to stand
 * in for the step, such as a signal, or NULL. The steps come in no particular order. */
struct step_filter {
    bool (*counts)(void *context, struct task *task, const struct tracefmt_event *event);
    void *context;
};

/* As session_run with a stepping thread, back to its last step that counts. It costs a single step
 * for each that does not. */
int session_step_back_to(struct session *session, uint32_t stepping,
                         const struct step_filter *filter, struct session_stop *stop);

/* These pass over traps and caught events, and turn to the family that the process has there. */

/* Goes to where event `number` becomes the next, or if `arrived` on to just before its effects.
 * The number after the last event's stands for the end of the trace. */
int session_go_to_event(struct session *session, uint64_t number, bool arrived,
                        struct session_stop *stop);
int session_go_to_ticks(struct session *session, uint32_t thread, uint64_t ticks,
                        struct session_stop *stop);
int session_go_to_start(struct session *session, struct session_stop *stop);

/* Chooses the process too. */
int session_go_to_end(struct session *session, const struct outline_process *process,
                      struct session_stop *stop);

/* ---- Places and bookmarks ---- */

/* The exact place of the present. It may have to come here again, so it counts as a move. */
int session_find_place(struct session *session, uint32_t thread, struct place *place);

/* The same with no move. After a trap it has the longer form, with a pc and a hash. */
struct place session_name_place(const struct session *session, uint32_t thread);

/* For an exact one. If the next event comes first, it fails with ERANGE, and may have moved. */
int session_go_to_place(struct session *session, const struct place *place,
                        struct session_stop *stop);

struct bookmark;

/* Remembers the present place and the chosen process, until it is removed or the session ends. */
int session_add_bookmark(struct session *session, struct bookmark **bookmark);
int session_go_to_bookmark(struct session *session, const struct bookmark *bookmark,
                           struct session_stop *stop);
void session_remove_bookmark(struct session *session, struct bookmark *bookmark);

/* ---- A detour from the trace, for calling functions ---- */

/* From now on the tasks are copies, whose registers and memory the caller may change. */
int session_begin_detour(struct session *session);
bool session_is_on_detour(const struct session *session);

/* Runs one thread alone, with no regard to the trace, to a trap or a fault or for one step. Its
 * system calls fail, but for those of detour_calls.c. */
int session_run_detour(struct session *session, uint32_t thread, bool step,
                       struct session_stop *stop);

/* Throws the copies away. Every move, and making a bookmark, does so first. */
int session_end_detour(struct session *session);
