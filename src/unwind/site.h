/* site.h: where a stopped task is in its user's own code, and what else its stack and symbols tell.
 * `files` and `trace` are as in crash.h. */
#pragma once

#include "tracee/task.h"

/* Keeps files open, for as long as the same code is mapped. */
struct sites;
struct sites *sites_create(struct tracefmt_reader *files, const char *trace);
void sites_free(struct sites *sites);

/* The innermost function that is no library's. Without one, the innermost of all. The strings are
 * as the program has them, and not safe to show. */
struct site {
    char *function; /* With no name, its file and the offset of its start. */
    char *path;     /* NULL without line information. */
    bool is_library;
    int line;     /* Or 0. */
    char *callee; /* The library, or its function, that this has called. Or NULL. */
};

struct site sites_locate(struct sites *sites, struct task *task);
void site_free(struct site *site);

struct module;
struct source_place;
/* Whether that is a line of the user's own. */
bool site_is_own(const struct module *module, const struct source_place *place);

/* One call of a function. */
struct activation {
    tracee_address pc;   /* In the instruction that it is at. */
    tracee_address base; /* Just above its return address. */
};

/* The innermost with at least that base, apart from the first `skipped`. False if there is none. */
bool sites_find_activation(struct sites *sites, struct task *task, unsigned skipped,
                           tracee_address least_base, struct activation *activation);

/* As cfi_find_function. */
bool sites_find_function(struct sites *sites, struct task *task, tracee_address pc,
                         struct range *code);

/* Whether a program or a library is mapped there. */
bool sites_is_in_binary(struct sites *sites, struct task *task, tracee_address address);

/* The static variable that is there, as "name" or "name+8", or NULL. The caller frees it. */
char *sites_name_variable(struct sites *sites, struct task *task, tracee_address address);
