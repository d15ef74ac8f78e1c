/* traces.h: where the user's traces are, and which one a command means.
 * Where HOME or an XDG variable leads to another user's folder, the account's own home stands in.
 * Every path that comes back is the caller's to free. Failures follow error.h. */
#pragma once

#include <tracefmt.h>

/* $REPRISE_TRACE_DIR, else $XDG_DATA_HOME/reprise, else ~/.local/share/reprise. It need not exist.
 * Names in it that start with a dot are never traces. */
int traces_folder(char **folder);

/* The files that traces share, inside the traces folder. NULL where there is no such folder. */
char *traces_store_folder(void);

/* Frees the stored files of traces that have been deleted by hand. */
void traces_sweep_store(void);

/* $XDG_CACHE_HOME/reprise, else ~/.cache/reprise, else NULL. It need not exist. */
char *traces_cache_folder(void);

/* Makes the empty folder PROGRAM-N in the traces folder, with an N above those in use. Callers at
 * the same time get different ones. */
int traces_claim(const char *program, char **path);

/* Removes that folder when no recording started, and makes `previous`, if any, the latest again. */
void traces_unclaim(const char *path, const char *previous);

/* Makes the trace at `path`, wherever that is, the default of later commands. */
int traces_set_latest(const char *path);

/* The absolute path last given to traces_set_latest, or NULL. The trace may be gone. */
char *traces_latest(void);

/* Finds the folder that a TRACE operand means: a path, else a name in the traces folder. NULL means
 * the latest trace, whose name is then logged. */
int traces_resolve(const char *operand, char **path);

/* Resolves the operand and opens the trace. `path` may be NULL. */
int traces_open(const char *operand, struct tracefmt_reader **reader, char **path);
