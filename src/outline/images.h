/* images.h: the programs that a trace's processes ran, and the files that they mapped. */
#pragma once

#include <elf.h>
#include <tracefmt.h>

#include "base/map.h"
#include "base/vec.h"

/* It stands for all objects with this name and content. */
struct outline_file {
    size_t index;
    struct tracefmt_content content;
    uint64_t size;
    bool has_code; /* A process mapped it to run. */
    char name[];
};

/* What an exec started. */
struct outline_image {
    uint64_t event;
    const char *path; /* The executable's. The arguments follow it, each with a zero byte. */
    size_t size;      /* Of all those strings. */
    VEC(const char *) command;
    const struct outline_file *executable, *loader; /* Either may be NULL. */
    Elf64_auxv_t *auxv;
    size_t auxv_count;  /* With its AT_NULL. */
    bool is_unrecorded; /* It ran outside the recording. */
};

/* All zeros is an empty one. */
struct outline_images {
    VEC(struct outline_image *) all;  /* In the order of their events. */
    VEC(struct outline_file *) files; /* In the order of their first use. */
    struct map by_object, by_hash;    /* Files, by the ids of present objects and by identity. */
};

/* Stands in where a trace has no image. */
extern const struct outline_image no_image;

/* For an OBJECT effect. */
void images_declare(struct outline_images *images, const struct tracefmt_effect *effect);

/* Adds the image of the event's IMAGE effect. */
const struct outline_image *images_add(struct outline_images *images,
                                       const struct tracefmt_event *event,
                                       const struct tracefmt_effect *effect);
void images_free(struct outline_images *images);

/* The one that began in that event, or no_image. */
const struct outline_image *images_find(const struct outline_images *images, uint64_t event);

/* Or 0. */
uint64_t image_auxv_value(const struct outline_image *image, uint64_t type);

/* The path that exec was given, which only the image's own event holds. The caller frees it. */
char *image_given_path(const struct outline_image *image, const struct tracefmt_event *event);
