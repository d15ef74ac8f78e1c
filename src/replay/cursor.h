/* cursor.h: the replay loop. It goes forwards in moves, and knows its moment after each.
 *
 * An event is read, reached, checked and applied, in that order and only here. replay.c moves a
 * one-way cursor to the end, and history.c moves one for a debugger. Between moves:
 *
 * 1. Every event of the scope before `moment.event` has been checked and applied, or is in the
 *    snapshot that the cursor started from. No later one has.
 * 2. `event` is number `moment.event`, and `thread` is its thread if the scope has that: the only
 *    one that may have run since its last event. All tasks are stopped. The next move ends any that
 *    are out of the scope.
 * 3. A thread's `ticks` are those of its last event, or of `event` if the moment has `arrived`.
 * 4. The engine has no accepted event left, and the model of each space is true of its tasks.
 * 5. `moment.work` is the sum of all ticks and passes in the epoch so far, EVENT_WORK for each
 * event of the scope and 1 for any other. It does not depend on the moves that led here.
 *
 * A cursor that is not one-way can stop anywhere, and its moment names that point. One that is
 * has no traps and no goal, and is never interrupted. It reads each event once, and its moment
 * names a point only on arrival at an event and just after it.
 *
 * After a move has failed, the cursor can only be cleared or finished. */
#pragma once

#include "replay/moment.h"
#include "replay/replayer.h"
#include "replay/session.h"

struct start;

struct epoch {
    uint64_t last_event;
    struct start *next;  /* The snapshot after that. */
    uint64_t final_work; /* Just before the leap. */
    bool is_measured;    /* The cursor has been there, so that is known. */
};

struct cursor {
    struct replayer replayer;
    const struct session_options *options; /* NULL if it is one-way. */
    uint32_t process;                      /* The chosen one, or 0. */
    struct traps *traps;                   /* For its threads. */
    struct traps no_traps;
    bool is_catching;            /* Whether the options' `catches` counts. */
    const struct family *family; /* A debugger's scope is this, and the way to its first event. */
    VEC(struct epoch) epochs;    /* All but the last. */

    bool is_somewhere; /* Otherwise its tasks and its moment mean nothing. */
    struct moment moment;
    const struct tracefmt_event *event; /* The next, or NULL at the end of the trace. */
    struct replayed_thread *thread;     /* That event's, or NULL. */
    uint64_t passes;                    /* Of the event's pc, since its last tick. */
    bool is_counting_passes;
    unsigned batch;         /* How many events to offer the engine next. */
    unsigned switches;      /* How many of the latest batches ended for a change of thread. */
    VEC(struct leg *) legs; /* All that a moment may point to. */

    uint64_t number_read, number_shown; /* The latest: from the reader, and to the observer. */
    bool is_observed;                   /* Its answer. */
    bool is_damaged;                    /* `event` is NULL because of `damage`. */
    struct tracefmt_error damage;
};

/* What one move did. A step is an instruction, a system call or the entry into a handler. */
struct move {
    uint32_t thread; /* That moved, if it is of the chosen process; else 0. */
    bool began_step, ended_step, execed;
    unsigned caught; /* It came to an event that is caught before, or left one caught after. */
    struct watchpoint watched; /* Unless its length is 0, one of the traps that it touched. */
    struct range touched;      /* The part of that, or zeros if only its contents have told. */
    bool watched_by_cpu;       /* In the move's last instruction, rather than somewhere in it. */
};

/* It is nowhere at first. Call cursor_finish afterwards, even if this fails. */
int cursor_start(struct cursor *cursor, const struct replay_options *options);
void cursor_finish(struct cursor *cursor);

/* Ends all tasks, and leaves it nowhere. */
void cursor_clear(struct cursor *cursor);

/* Tells it where the tasks are that the caller has made. */
int cursor_set_moment(struct cursor *cursor, struct moment moment);

/* Ends the tasks that are out of the scope now, rather than at the next move. */
void cursor_remove_strays(struct cursor *cursor);

/* The one with this work, or NULL for the last. */
struct epoch *cursor_epoch(const struct cursor *cursor, uint64_t work);

/* The source of every event: sets `event` to the one that the moment has as its next. A batch reads
 * ahead of the program, so damage is only noted, to be reported when the program gets there. */
void cursor_read_event(struct cursor *cursor);

/* The same, but it fails on damage, and finds the thread too. */
int cursor_load_event(struct cursor *cursor);

/* Whether the observer wants the next event. It is asked once. */
bool cursor_is_observed(struct cursor *cursor);

bool cursor_is_chosen(const struct cursor *cursor, const struct replayed_thread *thread);

/* What the options' `catches` says of the next event, if that counts. */
unsigned cursor_catches(const struct cursor *cursor);

/* Whether the next move runs an instruction of the chosen process that has a breakpoint. */
bool cursor_is_at_breakpoint(struct cursor *cursor);

/* If so: whether the options' `accepts` does. */
bool cursor_accepts_breakpoint(const struct cursor *cursor);

/* The least move: one instruction, the arrival at an event, or its effects. */
int cursor_step(struct cursor *cursor, struct move *move);

/* A move at full speed, to a trap or to the goal at most. The tracer's timer can cut it short.
 * If the goal's event is the next already, it goes no further than to the arrival there. */
int cursor_run(struct cursor *cursor, struct goal goal, struct move *move);

/* After STOP_BEFORE_SYSCALL: an engine steps up to a system call, and only runs into it. */
int cursor_enter_call(struct cursor *cursor, struct task *task, struct stop *stop);

/* batch.c: lets the engine take a thread through events without a stop. */

enum batch_outcome {
    BATCH_EMPTY,    /* The next event needs a stop. Nothing has run. */
    BATCH_FINISHED, /* The thread is just past an event. */
    BATCH_STOPPED,  /* `stop` came on its way to the next. */
};

/* Returns the outcome. It brings the cursor's event up to date, but not its work. */
int batch_run(struct cursor *cursor, struct goal goal, struct stop *stop);

/* watcher.c: sees changes to watched memory that no instruction of the chosen process makes. */

struct watcher {
    VEC(uint64_t) hashes; /* One for each watchpoint, or none. Its owner frees them. */
};

/* Returns the watchpoint that the event's effects write to, and says where, or returns NULL. */
const struct watchpoint *watcher_find_write(const struct cursor *cursor, struct range *touched);

/* Call these before and after the cursor moves. The second gives NULL if nothing has changed. */
void watcher_begin(struct watcher *watcher, const struct cursor *cursor);
const struct watchpoint *watcher_end(const struct watcher *watcher, const struct cursor *cursor);
