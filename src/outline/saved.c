#include "outline/saved.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "tracee/space.h"

/* Raise it when the bytes change, or what outline_add makes of any event. */
enum { LAYOUT = 2 };
enum { MOST_TIME_SHIFT = 51 };

#define CODE_EVENT(codec, field) CODE_UP_TO(codec, field, outline->events)

/* ---- Files and programs ---- */

static void code_file(struct codec *codec, struct outline_images *images, size_t index) {
    struct outline_file loaded = {0};
    struct outline_file *file = codec->is_loading ? &loaded : images->files.items[index];
    const char *name = codec_text(codec, file->name);
    CODE(codec, file->content.low);
    CODE(codec, file->content.high);
    if (codec->is_loading)
        file = images_add_file(images, name, strlen(name), file->content);
    CODE(codec, file->size);
    CODE(codec, file->has_code);
}

static void code_image(struct codec *codec, struct outline *outline, size_t index) {
    struct outline_images *images = &outline->images;
    struct outline_image *image = codec->is_loading ? NULL : images->all.items[index];
    size_t size = image ? image->size : 0;
    const char *strings = codec_bytes(codec, image ? image->path : NULL, &size);
    image = image ?: images_add_command(images, strings, size);
    CODE_EVENT(codec, image->event);
    CODE(codec, image->is_unrecorded);
    CODE(codec, image->is_inherited);
    CODE_LINK(codec, image->executable, &images->files, images->files.count);
    CODE_LINK(codec, image->loader, &images->files, images->files.count);
    image->auxv_count = codec_count(codec, image->auxv_count);
    if (!image->auxv && image->auxv_count > 0)
        image->auxv = alloc_zeroed(image->auxv_count * sizeof *image->auxv);
    for (size_t i = 0; i < image->auxv_count; i++) {
        CODE(codec, image->auxv[i].type);
        CODE(codec, image->auxv[i].value);
    }
}

/* ---- Families ---- */

static void code_ranges(struct codec *codec, const struct outline *outline, struct family *family) {
    uint64_t done = 0;
    CODE_UP_TO(codec, family->widest_bridge, INT64_MAX);
    CODE_EACH (codec, range, &family->ranges) {
        range->first = done + codec_number(codec, range->first - done, outline->events - done);
        done = range->first;
        range->last = done + codec_number(codec, range->last - done, outline->events - done);
        done = range->last;
    }
    if (family->ranges.count == 0)
        codec_fail(codec);
}

static void code_shared(struct codec *codec, struct outline_space *space) {
    const struct space *saved = space->shared; /* None is there yet when loading. */
    size_t count = codec_count(codec, saved ? saved->mappings.count : 0);
    struct mapping mapping = {0};
    for (size_t i = 0; i < count && !codec->has_failed; i++) {
        if (saved)
            mapping = *mapping_set_above(&saved->mappings, mapping.end);
        CODE(codec, mapping.start);
        CODE(codec, mapping.end);
        CODE(codec, mapping.not_inherited);
        if (codec->is_loading)
            families_restore_shared(space, mapping.start, mapping.end - mapping.start,
                                    mapping.not_inherited ? MADV_DONTFORK : MADV_DOFORK);
    }
}

/* A family goes by its eldest space, which is one of the first `known`. */
static struct family *code_family(struct codec *codec, const struct outline *outline,
                                  const struct family *family, size_t known) {
    const struct outline_space *eldest = family ? family->eldest : NULL;
    return CODE_LINK(codec, eldest, &outline->families.spaces, known) ? eldest->family : NULL;
}

static void code_space(struct codec *codec, struct outline *outline, size_t index) {
    struct families *families = &outline->families;
    struct outline_space *space = codec->is_loading ? NULL : families->spaces.items[index];
    bool is_younger = space && space->family->eldest != space;
    struct family *family = code_family(codec, outline, is_younger ? space->family : NULL, index);
    space = space ?: families_restore_space(families, family);
    if (!family)
        code_ranges(codec, outline, space->family);
    CODE_EVENT(codec, space->first_event);
    CODE_EVENT(codec, space->last_event);
    CODE_LINK(codec, space->parent, &families->spaces, index);
    CODE(codec, space->first_ticks);
    code_shared(codec, space);
}

static void code_object(struct codec *codec, struct outline *outline, size_t index) {
    struct outline_images *images = &outline->images;
    struct outline_object *object = codec->is_loading ? NULL : images->objects.items[index];
    uint64_t id = codec_number(codec, object ? object->id : 0, UINT64_MAX);
    object = object ?: images_add_object(images, id);
    CODE(codec, object->size);
    CODE(codec, object->flags);
    if (!CODE_LINK(codec, object->file, &images->files, images->files.count))
        codec_fail(codec);
    CODE_EVENT(codec, object->first_event);
    CODE_EVENT(codec, object->last_event);
    struct family *family =
        code_family(codec, outline, object->family, outline->families.spaces.count);
    if (codec->is_loading && family)
        family_add_object(family, object);
}

/* ---- Processes and threads ---- */

static void code_name(struct codec *codec, const struct outline *outline,
                      struct outline_name *name) {
    CODE_EVENT(codec, name->event);
    CODE(codec, name->was_given);
    const char *text = codec_text(codec, name->text);
    if (codec->is_loading)
        memcpy(name->text, text, strnlen(text, sizeof name->text - 1));
}

static void code_activity(struct codec *codec, struct map *tables,
                          struct outline_activity *activity) {
    open_files_code(codec, tables, &activity->files);
    CODE(codec, activity->is_waiting);
    CODE_EACH (codec, effect, &activity->arguments) {
        effect->kind = TRACEFMT_EFFECT_ARGUMENT;
        CODE(codec, effect->argument.index);
        const void *data = codec_bytes(codec, effect->data, &effect->size);
        if (codec->is_loading && effect->size > 0)
            effect->data = alloc_copy(data, effect->size);
    }
}

static void code_space_link(struct codec *codec, const struct outline *outline,
                            const struct outline_process *process, struct outline_space **space) {
    if (!CODE_LINK(codec, *space, &outline->families.spaces, outline->families.spaces.count))
        codec_fail(codec);
    else if (!(*space)->process)
        (*space)->process = process;
}

/* Threads are loaded by process, and not quite in the order of their birth. */
static void enrol(struct outline *outline, struct outline_thread *thread) {
    const struct outline_thread *latest = map_get_pointer(&outline->threads, thread->id);
    const struct outline_thread **link = &latest;
    while (*link && (*link)->first_event > thread->first_event)
        link = &((struct outline_thread *)*link)->earlier;
    thread->earlier = *link;
    *link = thread;
    map_put_pointer(&outline->threads, thread->id, (void *)latest);
    thread->process->living_threads += !thread->last_event;
    thread->space->users += !thread->last_event;
}

static void code_thread(struct codec *codec, struct outline *outline, struct map *tables,
                        struct outline_thread *thread) {
    CODE(codec, thread->id);
    CODE_EVENT(codec, thread->first_event);
    CODE_EVENT(codec, thread->last_event);
    CODE(codec, thread->ticks);
    code_space_link(codec, outline, thread->process, &thread->space);
    CODE_EACH (codec, name, &thread->names)
        code_name(codec, outline, name);
    if (!thread->last_event)
        code_activity(codec, tables, &thread->activity);
    if (thread->names.count == 0)
        codec_fail(codec);
    if (codec->is_loading && !codec->has_failed)
        enrol(outline, thread);
}

static void code_code(struct codec *codec, const struct outline_images *images, struct map *code) {
    size_t count = codec_count(codec, code->count);
    for (size_t done = 0, slot = 0; done < count; done++) {
        struct outline_file *file = NULL;
        while (!codec->is_loading && !file)
            file = (void *)code->slots[slot++].value;
        if (CODE_LINK(codec, file, &images->files, images->files.count) && codec->is_loading)
            map_put_pointer(code, file->index, file);
    }
}

static void code_symptoms(struct codec *codec, const struct outline *outline,
                          struct outline_process *process) {
    CODE_EVENT(codec, process->wait_event);
    CODE_EVENT(codec, process->prior_wait);
    CODE_EVENT(codec, process->report_event);
    CODE(codec, process->reporter_start);
    CODE(codec, process->reporter_end);
    CODE(codec, process->busy_thread);
    CODE(codec, process->ended_waiting);
    CODE(codec, process->signal_from_parent);
}

static void code_process(struct codec *codec, struct outline *outline, struct map *tables,
                         size_t index) {
    if (codec->is_loading)
        vec_push(&outline->processes, alloc_zeroed(sizeof(struct outline_process)))->index = index;
    struct outline_process *process = outline->processes.items[index];
    const struct outline_image *image = process->image == &no_image ? NULL : process->image;
    CODE(codec, process->id);
    CODE_LINK(codec, process->parent, &outline->processes, index);
    CODE_LINK(codec, image, &outline->images.all, outline->images.all.count);
    process->image = image ?: &no_image;
    CODE_EVENT(codec, process->first_event);
    CODE_EVENT(codec, process->last_event);
    CODE_EVENT(codec, process->fatal_event);
    process->status = (int64_t)(codec_number(codec, process->status + 1UL, UINT64_MAX) - 1);
    code_symptoms(codec, outline, process);
    code_code(codec, &outline->images, &process->code);
    CODE_EACH (codec, space, &process->spaces)
        code_space_link(codec, outline, process, space);
    CODE_EACH (codec, thread, &process->threads) {
        *thread = *thread ?: alloc_zeroed(sizeof **thread);
        (*thread)->process = process;
        code_thread(codec, outline, tables, *thread);
    }
    if (process->spaces.count == 0 || process->threads.count == 0)
        codec_fail(codec);
}

/* ---- The whole ---- */

static void code_times(struct codec *codec, struct times *times) {
    uint64_t before = 0;
    CODE(codec, times->latest_ns);
    CODE_UP_TO(codec, times->shift, MOST_TIME_SHIFT);
    CODE_EACH (codec, mark, &times->marks)
        before = *mark = before + codec_number(codec, *mark - before, times->latest_ns - before);
}

#define CODE_ALL(index, vec)                                                                       \
    for (size_t count = codec_count(codec, (vec)->count), (index) = 0;                             \
         (index) < count && !codec->has_failed; (index)++)

bool saved_code_outline(struct codec *codec, struct outline *outline) {
    if (codec_number(codec, LAYOUT, UINT64_MAX) != LAYOUT)
        return false;
    struct map tables = {0};
    CODE_EVENT(codec, outline->head_end);
    code_times(codec, &outline->times);
    CODE_ALL (i, &outline->images.files)
        code_file(codec, &outline->images, i);
    CODE_ALL (i, &outline->images.all)
        code_image(codec, outline, i);
    CODE_ALL (i, &outline->families.spaces)
        code_space(codec, outline, i);
    CODE_ALL (i, &outline->images.objects)
        code_object(codec, outline, i);
    CODE_ALL (i, &outline->processes)
        code_process(codec, outline, &tables, i);
    map_free(&tables);
    vec_each (space, &outline->families.spaces)
        if (!(*space)->process)
            codec_fail(codec);
    return true;
}
