/* manifest.h: the files in a trace's folder `snapshots`. A manifest is one snapshot. It names the
 * chunks that hold its memory, which other manifests may name too. */
#pragma once

#include "envelope.h"

#define TF_SNAPSHOTS_FOLDER "snapshots"
#define TF_RING_FOLDER "ring" /* It has those that the recorder of a ring takes. */

struct tf_snapshot_name {
    char text[48];
};

/* A manifest's row for some pages, as it is stored. */
struct tf_chunk_row {
    struct tracefmt_content hash; /* Of the plain bytes. It names the chunk. */
    uint64_t checksum;            /* Of the chunk's file. */
    uint64_t object, start, mask[TRACEFMT_CHUNK_PAGES / 64];
    uint32_t task, size;
};

struct tf_manifest {
    uint8_t *file;
    struct tracefmt_snapshot_label label; /* Its arrays are allocated. */
    struct tf_cursor records, rows;
};

struct tf_snapshot_name tf_manifest_name(uint64_t event, uint32_t thread);
struct tf_snapshot_name tf_chunk_name(struct tracefmt_content hash);
bool tf_is_spelled(const char *name, const char *prefix, const char *letters);
bool tf_has_sound_rows(struct tf_cursor rows);
bool tf_is_manifest_name(const char *name);
bool tf_names_snapshots(const char *name); /* A manifest, a chunk or their folder. */

/* Opens one of those two folders, with the trace's identity, and returns 1. Returns 0 if there is
 * none. It needs tf_folder_close in any case. */
int tf_subfolder_open(const struct tf_folder *trace, const char *name, struct tf_folder *folder,
                      struct tracefmt_error *error);

/* Reads the header, for its checksum. */
int tf_learn_identity(struct tf_folder *trace, struct tracefmt_error *error);

/* Removes the files that the format names, and the folder if it is then empty. */
int tf_snapshots_remove(const struct tf_folder *trace, const char *name,
                        struct tracefmt_error *error);

/* Returns false if memory ran out. */
bool tf_label_encode(struct tf_buffer *body, const struct tracefmt_snapshot_label *label,
                     bool is_ring);
void tf_label_free(struct tracefmt_snapshot_label *label);

/* `body` starts with the label, and gets the rest. */
int tf_manifest_write(const struct tf_folder *folder, const char *name, struct tf_buffer *body,
                      const struct tf_buffer *records, const struct tf_buffer *rows,
                      struct tracefmt_error *error);

/* The manifest needs tf_manifest_free even on failure. */
int tf_manifest_read(const struct tf_folder *folder, const char *name, struct tf_manifest *manifest,
                     struct tracefmt_error *error);
void tf_manifest_free(struct tf_manifest *manifest);
