#include "outline/images.h"

#include <string.h>
#include <xxhash.h>

#include "base/address.h"
#include "base/alloc.h"
#include "syscall/effects.h"
#include "tracee/registers.h"

enum { AUXV_ROOM = 64 };

const struct outline_image no_image = {.path = ""};

void images_declare(struct outline_images *images, const struct tracefmt_effect *effect) {
    struct tracefmt_content content = effect->object.content;
    uint64_t hash = XXH3_64bits_withSeed(effect->data, effect->size, content.low ^ content.high);
    struct outline_file *file = map_get_pointer(&images->by_hash, hash);
    if (!file) {
        file = alloc_zeroed(sizeof *file + effect->size + 1);
        *file = (struct outline_file){images->files.count, content, .size = effect->object.size};
        if (effect->size > 0)
            memcpy(file->name, effect->data, effect->size);
        vec_push(&images->files, file);
        map_put_pointer(&images->by_hash, hash, file);
    }
    map_put_pointer(&images->by_object, effect->object.id, file);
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
    Elf64_auxv_t auxv[AUXV_ROOM];
    uint64_t index = stack_word(stack, 0) + 2;
    while (stack_word(stack, index++))
        continue;
    for (uint64_t type = AT_IGNORE; type != AT_NULL && image->auxv_count < AUXV_ROOM; index += 2) {
        type = stack_word(stack, index);
        auxv[image->auxv_count++] = (Elf64_auxv_t){type, {stack_word(stack, index + 1)}};
    }
    image->auxv = alloc_copy(auxv, image->auxv_count * sizeof *auxv);
}

static const struct outline_file *file_mapped_at(const struct outline_images *images,
                                                 const struct tracefmt_event *event,
                                                 tracee_address address) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_MAP &&
            address - effect->map.address < effect->map.length)
            return map_get_pointer(&images->by_object, effect->map.object);
    }
    return NULL;
}

const struct outline_image *images_add(struct outline_images *images,
                                       const struct tracefmt_event *event,
                                       const struct tracefmt_effect *effect) {
    struct outline_image *image = alloc_zeroed(sizeof *image + effect->size + 1);
    char *strings = (char *)(image + 1);
    if (effect->size > 0)
        memcpy(strings, effect->data, effect->size);
    *image = (struct outline_image){event->number, strings, .size = strlen(strings) + 1};
    image->is_unrecorded = effect->image.flags & TRACEFMT_IMAGE_UNRECORDED;
    for (; image->size < effect->size; image->size += strlen(strings + image->size) + 1)
        vec_push(&image->command, strings + image->size);

    const struct tracefmt_effect *stack = find_stack(event);
    if (stack)
        read_auxv(image, stack);
    image->executable = file_mapped_at(images, event, image_auxv_value(image, AT_ENTRY));
    image->loader = file_mapped_at(images, event, image_auxv_value(image, AT_BASE));
    vec_push(&images->all, image);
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
    vec_free(&images->all);
    vec_free(&images->files);
    map_free(&images->by_object);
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
        if (image->auxv[i].a_type == type)
            return image->auxv[i].a_un.a_val;
    return 0;
}

char *image_given_path(const struct outline_image *image, const struct tracefmt_event *event) {
    const struct tracefmt_effect *stack = find_stack(event);
    uint64_t offset = stack ? image_auxv_value(image, AT_EXECFN) - stack->write.address : 0;
    return alloc_checked(stack && offset < stack->size
                             ? strndup((const char *)stack->data + offset, stack->size - offset)
                             : strdup(image->path));
}
