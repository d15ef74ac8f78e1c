/* trace.h: tells a trace's folder, and its own files, from anything else. */
#pragma once

#include "folder.h"

/* Fails with ENOENT unless `path` is a trace, be it damaged or newer.
 * The folder needs tf_folder_close even on failure. */
int tf_trace_open(struct tf_folder *folder, const char *path, struct tracefmt_error *error);

/* Whether it has no summary yet, and another descriptor has its lock. */
bool tf_trace_is_recording(const struct tf_folder *folder);

/* Removes the files that the format names, and no others. */
int tf_trace_empty(const struct tf_folder *folder, struct tracefmt_error *error);

/* As tf_trace_open, but fails with EBUSY while another process changes the trace. Unless `*lock` is
 * negative, the caller closes it, even on failure. */
int tf_trace_open_locked(struct tf_folder *folder, const char *path, int *lock,
                         struct tracefmt_error *error);
