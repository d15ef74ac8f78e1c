/* open_files.h: what a process's descriptors refer to, worked out from its recorded calls.
 * One that came some other way, such as over a socket, is unknown. */
#pragma once

#include <tracefmt.h>

#include "base/map.h"
#include "outline/codec.h"

struct open_file {
    char *name; /* The path as the program gave it, or a phrase such as "pipe from event 12". */
    bool closes_on_exec;
    bool is_read_end;      /* Of a pipe. */
    uint32_t named_thread; /* The one that a write to it renames, or 0. */
};

struct open_files;

/* Holds the recording's three standard streams. */
struct open_files *open_files_create(void);

/* Another reference to the table, or a copy of it. */
struct open_files *open_files_inherit(struct open_files *files, bool shared);

/* Accepts NULL. */
void open_files_release(struct open_files *files);

/* Saves or loads a reference. `tables` starts empty, and notes those that have been met. */
void open_files_code(struct codec *codec, struct map *tables, struct open_files **files);

/* NULL if it is unknown. The entry lasts until the table changes. */
const struct open_file *open_files_find(const struct open_files *files, uint64_t fd);

uint32_t open_files_named_thread(const struct open_files *files, uint64_t fd);

/* For a call that has returned, with the arguments that its entry showed. */
void open_files_follow_call(struct open_files *files, const struct tracefmt_event *event);
void open_files_follow_exec(struct open_files *files);

/* For a process whose earlier calls are not in the trace. */
void open_files_forget(struct open_files *files);
