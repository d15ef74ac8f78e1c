/* header.h: the file `header`. Writing or reading it gives the folder its identity. */
#pragma once

#include "folder.h"

#define TF_HEADER_MAGIC "REPRISE\n"

/* A header that was read, and the memory that it points into. */
struct tf_header {
    struct tracefmt_header fields;
    uint8_t *file;
    const char **command;
    struct tracefmt_cpuid *cpuid;
    struct tracefmt_reserved *reserved;
};

int tf_header_write(struct tf_folder *folder, const struct tracefmt_header *header,
                    struct tracefmt_error *error);

/* `header` starts as zeros, and needs tf_header_free even on failure. */
int tf_header_read(struct tf_folder *folder, struct tf_header *header,
                   struct tracefmt_error *error);
void tf_header_free(struct tf_header *header);
