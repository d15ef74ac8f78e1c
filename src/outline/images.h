/* images.h: the programs that a trace's processes ran, and the files that they mapped. */
#pragma once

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

/* What an OBJECT effect declared. */
struct outline_object {
    size_t index; /* Among the outline's objects. */
    uint64_t id, size, flags;
    struct outline_file *file; /* Its name and content. */
    uint64_t first_event;
    uint64_t last_event;         /* The one that dropped it. Until then 0. */
    struct family *family;       /* For a mutable one that has been mapped, else NULL. */
    struct outline_object *next; /* In the family. */
};

/* The kernel's layout. The names in <elf.h> clash with those of the system call table. */
struct auxv_entry {
    uint64_t type, value;
};

/* What an exec started. */
struct outline_image {
    size_t index;
    uint64_t event;
    const char *path; /* The executable's. The arguments follow it, each with a zero byte. */
    size_t size;      /* Of all those strings. */
    VEC(const char *) command;
    const struct outline_file *executable, *loader; /* Either may be NULL. */
    struct auxv_entry *auxv;
    size_t auxv_count;  /* With its AT_NULL. */
    bool is_unrecorded; /* It ran outside the recording. */
    bool is_inherited;  /* A fork got it from a process that made the exec before this extract. */
};

/* All zeros is an empty one. */
struct outline_images {
    VEC(struct outline_image *) all;      /* In the order of their events. */
    VEC(struct outline_file *) files;     /* In the order of their first use. */
    struct map by_hash;                   /* Files, by their identity. */
    VEC(struct outline_object *) objects; /* In the order of their events. */
    struct map by_id;                     /* The latest object with each id. */
};

/* Stands in where a trace has no image. */
extern const struct outline_image no_image;

/* For an OBJECT effect. */
struct outline_object *images_declare(struct outline_images *images,
                                      const struct tracefmt_effect *effect, uint64_t event);

/* Also one that has been dropped. NULL if there is none. */
static inline struct outline_object *images_object(const struct outline_images *images,
                                                   uint64_t id) {
    return map_get_pointer(&images->by_id, id);
}

/* The effect that declared it. */
struct tracefmt_effect object_declaration(const struct outline_object *object);

/* Once the effects of that event are done. */
static inline bool object_is_alive(const struct outline_object *object, uint64_t event) {
    return object->first_event <= event && (!object->last_event || event < object->last_event);
}

/* Adds the image of the event's IMAGE effect. */
const struct outline_image *images_add(struct outline_images *images,
                                       const struct tracefmt_event *event,
                                       const struct tracefmt_effect *effect);

/* The bare parts of those two, for loading. */
struct outline_file *images_add_file(struct outline_images *images, const char *name, size_t length,
                                     struct tracefmt_content content);
struct outline_object *images_add_object(struct outline_images *images, uint64_t id);
struct outline_image *images_add_command(struct outline_images *images, const char *strings,
                                         size_t size);

void images_free(struct outline_images *images);

/* The one that began in that event, or no_image. */
const struct outline_image *images_find(const struct outline_images *images, uint64_t event);

/* Or 0. */
uint64_t image_auxv_value(const struct outline_image *image, uint64_t type);

/* The path that exec was given, which only the image's own event holds. The caller frees it. */
char *image_given_path(const struct outline_image *image, const struct tracefmt_event *event);
