#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/shelf.h"
#include "base/trace_error.h"
#include "report/extract/extraction.h"
#include "syscall/effects.h"

/* Gives the declaration its size and content. */
static int store(struct extraction *extraction, int fd, struct tracefmt_effect *declaration) {
    struct tracefmt_error error;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno("cannot examine a mapped file");
    declaration->object.size = status.st_size;
    return tracefmt_writer_add_version(extraction->writer,
                                       XXH3_64bits(declaration->data, declaration->size), fd,
                                       status.st_size, &declaration->object.content, &error) < 0
               ? error_from_trace(&error)
               : 0;
}

int draft_declare(struct extraction *extraction, const struct outline_object *object) {
    struct tracefmt_effect declaration = object_declaration(object);
    struct tracefmt_content content = declaration.object.content;
    struct tracefmt_error error;
    vec_push(&extraction->effects, declaration);
    map_put(&extraction->objects, object->id, true);
    if ((!content.low && !content.high) || map_get(&extraction->stored, object->file->index))
        return 0;
    map_put(&extraction->stored, object->file->index, true);
    AUTO_CLOSE int fd = tracefmt_reader_open_file(extraction->reader, content, &error);
    return fd < 0 ? error_from_trace(&error) : store(extraction, fd, &declaration);
}

int draft_declare_present(struct extraction *extraction, uint64_t id, int shelved) {
    const struct outline_object *known = images_object(&extraction->outline->images, id);
    const char *name = known ? known->file->name : "";
    struct tracefmt_effect declaration = {TRACEFMT_EFFECT_OBJECT,
                                          .object = {id, .flags = TRACEFMT_OBJECT_MUTABLE},
                                          .data = name, .size = strlen(name)};
    AUTO_CLOSE int fd = shelf_open(shelved, O_RDONLY);
    TRY(fd);
    TRY(store(extraction, fd, &declaration));
    vec_push(&extraction->effects, declaration);
    map_put(&extraction->objects, id, true);
    return 0;
}

/* The reader holds only the start of large data, and so does the writer. */
static int stage(struct extraction *extraction, struct tracefmt_effect *effect,
                 uint64_t *position) {
    struct tracefmt_piece piece = {0};
    struct tracefmt_error error;
    int more;
    while ((more = effect_next_piece(effect, &piece)) > 0)
        if (piece.size && tracefmt_writer_stage(extraction->writer, *position + piece.offset,
                                                piece.bytes, piece.size, &error) < 0)
            return error_from_trace(&error);
    effect->rest.size += effect->size;
    effect->rest.position = *position;
    effect->size = 0;
    *position += effect->rest.size;
    return more;
}

static void follow_effect(struct extraction *extraction, const struct tracefmt_event *event,
                          struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_SPAWN) {
        map_put(&extraction->threads, effect->spawn.task, true);
    } else if (effect->kind == TRACEFMT_EFFECT_IMAGE) {
        map_remove(&extraction->threads, event->task);
        map_put(&extraction->threads, effect->image.task, true);
    } else if (effect->kind == TRACEFMT_EFFECT_OBJECT_DROP) {
        map_remove(&extraction->objects, effect->change.object);
    } else if (effect->kind == TRACEFMT_EFFECT_TIMING) {
        for (size_t i = 0; i < TRACEFMT_EFFECT_WORDS; i++)
            effect->words[i] = MIN(effect->words[i], event->wall_ns);
    }
}

int draft_write(struct extraction *extraction, struct tracefmt_event event) {
    struct tracefmt_error error;
    uint64_t staged = 0;
    if (*extraction->options->is_cancelled)
        return error_set(EINTR, "interrupted");
    if (event.wall_ns)
        event.wall_ns = MAX(event.wall_ns, extraction->start_ns + 1) - extraction->start_ns;
    if (event.kind == TRACEFMT_EVENT_START) {
        vec_each (effect, &extraction->first_effects)
            vec_push(&extraction->effects, *effect);
    }
    vec_each (effect, &extraction->effects) {
        follow_effect(extraction, &event, effect);
        if (effect->rest.size)
            TRY(stage(extraction, effect, &staged));
    }
    if (event.kind == TRACEFMT_EVENT_EXIT)
        map_remove(&extraction->threads, event.task);
    event.effects = extraction->effects.items;
    event.effect_count = extraction->effects.count;
    extraction->effects.count = 0;
    return tracefmt_writer_append(extraction->writer, &event, &error) < 0 ? error_from_trace(&error)
                                                                          : 0;
}

int draft_write_for(struct extraction *extraction, uint32_t thread, uint64_t wall_ns) {
    return draft_write(extraction, (struct tracefmt_event){.kind = TRACEFMT_EVENT_PREEMPTION,
                                                           .task = thread,
                                                           .wall_ns = wall_ns});
}
