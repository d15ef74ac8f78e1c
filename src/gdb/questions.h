/* questions.h: what the commands that ask about the whole run have in common. */
#pragma once

#include "gdb/server.h"

/* What the user has typed for a place. `here` is the present. A time becomes an event. */
int questions_read_place(struct server *server, const char *text, struct place *place);

/* The stack of a thread at present, in up to `frames` lines and the user's own, or all for 0. The
 * caller frees it. */
struct backtrace_cache;
char *questions_describe_stack(struct server *server, uint32_t thread,
                               struct backtrace_cache *modules, bool is_past, uint64_t frames);

/* A line that says how to get there, now and in another session. */
void questions_add_next_step(const struct server *server, const struct place *place,
                             const char *what, byte_buffer *text);

/* The events that begin and end the chosen process's life in its present program. */
struct range questions_history(const struct server *server);

/* Goes back to where a question began, removes that bookmark, and lets output show again. */
int questions_return(struct server *server, struct bookmark *origin);

/* block.c: tells of the block that holds `address`, from what `reprise calls --block` has printed.
 * It comes back to the present. */
int block_describe(struct server *server, uint64_t address, char *lines, byte_buffer *text);
