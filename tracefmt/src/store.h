/* store.h: the folder of files that traces share through hard links.
 * A file is completed inside a trace and only then linked into the store, so the store never holds
 * part of one, and needs no lock. It is only a cache: any failure to use it means a copy. */
#pragma once

#include "folder.h"

/* Creates the store and its parents. Returns its descriptor, or -1 if there is none to use. */
int tf_store_open(const char *path);

/* As tracefmt_writer_add_file. */
int tf_store_add(int store, const struct tf_folder *trace, int fd, uint64_t size,
                 struct tracefmt_content *content, struct tracefmt_error *error);
