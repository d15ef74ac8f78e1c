/* store.h: the folder of files that traces share through hard links.
 * A file is completed inside a trace and only then linked into the store, so the store never holds
 * part of one, and needs no lock. It is only a cache: any failure to use it means a copy.
 *
 * Each trace leaves a claim: a hard link to its header, which shows when the trace has gone, and a
 * list of the files to look at then. */
#pragma once

#include "bytes.h"
#include "folder.h"

struct tf_store {
    int fd;        /* -1 if there is none to use. */
    uint64_t boot; /* Differs each time that the machine starts. */
    int list;      /* Of the trace's claim, or -1. */
};

#define TF_NO_STORE ((struct tf_store){.fd = -1, .list = -1})

/* Creates the store and its parents, but nothing in another user's folder. The trace has its
 * header. */
struct tf_store tf_store_open(const char *path, const struct tf_folder *trace);

/* Sweeps it first. */
void tf_store_close(struct tf_store *store);

/* Stores the whole file. Returns 1, with its marks, if it is new to the trace. */
int tf_store_add(const struct tf_store *store, const struct tf_folder *trace, int fd, uint64_t size,
                 struct tracefmt_content *content, struct tf_buffer *marks,
                 struct tracefmt_error *error);
