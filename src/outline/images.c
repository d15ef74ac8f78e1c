#include "outline/images.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/address.h"
#include "base/alloc.h"
#include "syscall/effects.h"
#include "tracee/registers.h"

enum { AUXV_ROOM = 64 };

const struct outline_image no_image = {.path = ""};

static uint64_t hash_file(const char *name, size_t length, struct tracefmt_content content) {
    return XXH3_64bits_withSeed(name, length, content.low ^ content.high);
}

struct outline_file *images_add_file(struct outline_images *images, const char *name, size_t length,
                                     struct tracefmt_content content) {
    struct outline_file *file = alloc_zeroed(sizeof *file + length + 1);
    *file = (struct outline_file){images->files.count, .content = content};
    memcpy(file->name, name, length);
    map_put_pointer(&images->by_hash, hash_file(name, length, content), file);
    return vec_push(&images->files, file);
}

struct outline_object *images_add_object(struct outline_images *images, uint64_t id) {
    struct outline_object *object = alloc_zeroed(sizeof *object);
    *object = (struct outline_object){images->objects.count, .id = id};
    map_put_pointer(&images->by_id, id, object);
    return vec_push(&images->objects, object);
}

struct outline_object *images_declare(struct outline_images *images,
                                      const struct tracefmt_effect *effect, uint64_t event) {
    struct tracefmt_content content = effect->object.content;
    const char *name = effect->size ? effect->data : "";
    size_t length = strnlen(name, effect->size);
    struct outline_object *object = images_add_object(images, effect->object.id);
    object->size = effect->object.size;
    object->flags = effect->object.flags;
    object->first_event = event;
    /* In a ring's head, shared anonymous memory ties its users, but is in no snapshot's label. */
    object->last_event = object->id >= TRACEFMT_SNAPSHOT_OBJECTS ? event : 0;
    object->file = map_get_pointer(&images->by_hash, hash_file(name, length, content));
    if (!object->file) {
        object->file = images_add_file(images, name, length, content);
        object->file->size = object->size;
    }
    return object;
}

struct tracefmt_effect object_declaration(const struct outline_object *object) {
    return (struct tracefmt_effect){
        TRACEFMT_EFFECT_OBJECT,
        .object = {object->id, object->size, object->flags, object->file->content},
        .data = object->file->name,
        .size = strlen(object->file->name),
    };
}

static const struct tracefmt_effect *find_stack(const struct tracefmt_event *event) {
    struct tracefmt_registers registers = {0};
    effect_registers(effect_find(event, TRACEFMT_EFFECT_REGISTERS), &registers);
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == TRACEFMT_EFFECT_WRITE &&
            event->effects[i].write.address == registers.general[RSP])
            return &event->effects[i];
    return NULL;
}

static uint64_t stack_word(const struct tracefmt_effect *stack, uint64_t index) {
    uint64_t word = 0;
    if (index < stack->size / sizeof word)
        memcpy(&word, (const char *)stack->data + index * sizeof word, sizeof word);
    return word;
}

/* The stack holds the count of arguments, their pointers, those of the environment, then this. */
static void read_auxv(struct outline_image *image, const struct tracefmt_effect *stack) {
    struct auxv_entry auxv[AUXV_ROOM];
    uint64_t index = stack_word(stack, 0) + 2;
    while (stack_word(stack, index++))
        continue;
    for (uint64_t type = AT_IGNORE; type != AT_NULL && image->auxv_count < AUXV_ROOM; index += 2) {
        type = stack_word(stack, index);
        auxv[image->auxv_count++] = (struct auxv_entry){type, stack_word(stack, index + 1)};
    }
    image->auxv = alloc_copy(auxv, image->auxv_count * sizeof *auxv);
}

static const struct outline_file *file_mapped_at(const struct outline_images *images,
                                                 const struct tracefmt_event *event,
                                                 tracee_address address) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind != TRACEFMT_EFFECT_MAP ||
            address - effect->map.address >= effect->map.length)
            continue;
        const struct outline_object *object = images_object(images, effect->map.object);
        return object ? object->file : NULL;
    }
    return NULL;
}

struct outline_image *images_add_command(struct outline_images *images, const char *strings,
                                         size_t size) {
    struct outline_image *image = alloc_zeroed(sizeof *image + size + 1);
    char *copy = (char *)(image + 1);
    if (size > 0)
        memcpy(copy, strings, size);
    *image = (struct outline_image){images->all.count, .path = copy, .size = strlen(copy) + 1};
    for (; image->size < size; image->size += strlen(copy + image->size) + 1)
        vec_push(&image->command, copy + image->size);
    return vec_push(&images->all, image);
}

const struct outline_image *images_add(struct outline_images *images,
                                       const struct tracefmt_event *event,
                                       const struct tracefmt_effect *effect) {
    struct outline_image *image = images_add_command(images, effect->data, effect->size);
    image->event = event->number;
    image->is_unrecorded = effect->image.flags & TRACEFMT_IMAGE_UNRECORDED;
    image->is_inherited = effect->image.flags & TRACEFMT_IMAGE_INHERITED;
    const struct tracefmt_effect *stack = find_stack(event);
    const struct tracefmt_effect *auxv = effect_find(event, TRACEFMT_EFFECT_AUXV);
    if (stack) {
        read_auxv(image, stack);
    } else if (auxv && auxv->size >= sizeof *image->auxv) {
        image->auxv_count = MIN(auxv->size / sizeof *image->auxv, AUXV_ROOM);
        image->auxv = alloc_copy(auxv->data, image->auxv_count * sizeof *image->auxv);
    }
    image->executable = file_mapped_at(images, event, image_auxv_value(image, AT_ENTRY));
    image->loader = file_mapped_at(images, event, image_auxv_value(image, AT_BASE));
    return image;
}

void images_free(struct outline_images *images) {
    vec_each (image, &images->all) {
        vec_free(&(*image)->command);
        free((*image)->auxv);
        free(*image);
    }
    vec_each (file, &images->files)
        free(*file);
    vec_each (object, &images->objects)
        free(*object);
    vec_free(&images->objects);
    vec_free(&images->all);
    vec_free(&images->files);
    map_free(&images->by_id);
    map_free(&images->by_hash);
}

const struct outline_image *images_find(const struct outline_images *images, uint64_t event) {
    size_t index = vec_count_leading(image, &images->all, (*image)->event < event);
    return index < images->all.count && images->all.items[index]->event == event
               ? images->all.items[index]
               : &no_image;
}

uint64_t image_auxv_value(const struct outline_image *image, uint64_t type) {
    for (size_t i = 0; i < image->auxv_count; i++)
        if (image->auxv[i].type == type)
            return image->auxv[i].value;
    return 0;
}

char *image_given_path(const struct outline_image *image, const struct tracefmt_event *event) {
    const struct tracefmt_effect *stack = find_stack(event);
    uint64_t offset = stack ? image_auxv_value(image, AT_EXECFN) - stack->write.address : 0;
    return alloc_checked(stack && offset < stack->size
                             ? strndup((const char *)stack->data + offset, stack->size - offset)
                             : strdup(image->path));
}
