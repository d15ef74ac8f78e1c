/* working_folder.h: a process's working folder, worked out from the calls of it and its ancestors.
 * Symbolic links stay as the program named them. */
#pragma once

#include "outline/outline.h"

/* As of `event`, up to which it reads the trace. NULL if the trace does not tell. The caller frees
 * it. */
char *working_folder_find(struct tracefmt_reader *reader, const struct outline *outline,
                          const struct outline_process *process, uint64_t event);
