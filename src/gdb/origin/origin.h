/* origin.h: what the files behind the command `origin` share. It follows a value back in hops, each
 * to just before the last write to the spot that holds it. If that was a copy, its source is next.
 *
 * Between hops, `spot` holds the followed bytes at the session's present. A function that makes a
 * hop returns 1 if the chain goes on, and 0 once it has an `ending`. EINTR is the user's Ctrl-C. */
#pragma once

#include "base/error.h"
#include "gdb/server.h"
#include "unwind/site.h"

/* The hops that follow each other on one line of the user's code. */
struct origin_step {
    struct place place;
    struct site site;
    uint32_t process;
    uint64_t first_byte, size; /* The part of the value that it moved. */
    struct spot destination;   /* Where it left that. */
};

struct origin {
    struct server *server;
    struct session *session;
    struct sites *sites;

    uint8_t *value; /* All of it, as the user sees it. */
    struct spot spot;
    uint64_t first_byte; /* The lowest of the value that the spot holds. */
    bool is_reversed;
    uint32_t thread;    /* Whose register it is, or that has made the last hop. */
    struct place place; /* Of the last hop. */
    unsigned hops;

    bool was_popped;
    unsigned pops;        /* Since the last hop that was shown. */
    tracee_address owner; /* See leap.c. */
    bool may_leap;
    struct leap *leap; /* While one is under way. */

    struct origin_step asked;      /* Only its thread, process and size. */
    VEC(struct origin_step) steps; /* From the latest. */
    byte_buffer lookup;            /* The index of the last load, if that was the user's own. */
    byte_buffer ending;
    char *next_question; /* An expression to ask about at the last step, or NULL. */
    uint64_t reply_due_ns;
    bool is_interrupted;
};

static inline struct task *origin_task(const struct origin *origin) {
    return session_task(origin->session, origin->thread);
}

/* spots.c */

/* Gives zeros for what it cannot read. */
void spot_read(void *task, struct spot spot, void *bytes);
void spot_read_register(const struct register_file *file, struct spot spot, void *bytes);

static inline struct machine machine_of(struct task *task) {
    return (struct machine){&task->registers, spot_read, task};
}

/* Whether the spot has the followed bytes at present. */
bool origin_is_held(const struct origin *origin);

/* Follows only that part of the spot from now on. */
void origin_narrow(struct origin *origin, struct spot part);

/* follow.c */

/* Makes hops until there is an ending. */
int origin_follow(struct origin *origin);

/* session_run, at whatever traps are set, which it then removes. */
int origin_run(struct origin *origin, enum session_direction direction, uint32_t stepping,
               struct session_stop *stop);

/* The session's `catches`. */
unsigned origin_catches(void *context, const struct tracefmt_event *event);

/* leap.c */

bool spot_is_callee_saved(struct spot spot);

/* Goes back over a stretch in which the register keeps its value, and returns 1, or else stays and
 * returns 0. With `is_restoring`, the next instruction gives it back to a caller. */
int origin_leap(struct origin *origin, bool is_restoring);

/* The session's `accepts`. */
bool origin_accepts(void *context, uint32_t thread, struct task *task);

/* endings.c: each says how the value came to be, at the present, and returns 0. */

int ending_say(struct origin *origin, const char *format, ...) ERROR_FORMAT(2);
int ending_at_instruction(struct origin *origin, const struct instruction *instruction,
                          enum derivation_kind kind);

/* For the event that wrote it, where it is `offset` bytes into what that wrote, or with `is_data`
 * into what it read from a descriptor. */
int ending_at_input(struct origin *origin, uint64_t number, uint64_t offset, bool is_data);

/* `sentence` is followed by the event's description. */
int ending_at_event(struct origin *origin, const char *sentence, uint64_t number);

/* For memory that is as it was mapped. */
int ending_in_file(struct origin *origin, const struct mapping *mapping);
int ending_at_start(struct origin *origin);

/* For a chain that is too long. It says how to go on. */
int ending_short(struct origin *origin);

/* Sets `lookup`, for an instruction that copies it. */
void ending_note_lookup(struct origin *origin, const struct instruction *instruction);

/* listing.c */

/* Adds a step for the present hop, unless it is on the line of the last. */
void listing_add(struct origin *origin);

/* Call it once the spot is the hop's source. A library that only puts a register back is no step.
 */
void listing_drop_round_trip(struct origin *origin);
void listing_drop_last(struct origin *origin);
void listing_write(const struct origin *origin, byte_buffer *text);
