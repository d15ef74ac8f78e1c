#include "snapshot/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/map.h"
#include "base/shelf.h"
#include "snapshot/pages.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void snapshot_state_free(struct snapshot_state *state) {
    vec_each (thread, &state->threads)
        free(thread->vector_state);
    vec_free(&state->threads);
    vec_free(&state->objects);
}

bool page_is_zeros(const uint8_t *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* ---- Threads, mappings and objects ---- */

static int compare_threads(const void *left, const void *right) {
    const struct snapshot_thread *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(a->process, b->process)
               ?: COMPARE(a->id != a->process, b->id != b->process) ?: COMPARE(a->id, b->id);
}

static void group_threads(struct survey *survey, const struct snapshot_state *state) {
    VEC(const struct snapshot_thread *) threads = {0};
    vec_each (thread, &state->threads)
        vec_push(&threads, thread);
    vec_sort(&threads, compare_threads);
    struct map places = {0}; /* Counted from 1, by space. */
    vec_each (thread, &threads) {
        uintptr_t space = (uintptr_t)(*thread)->task->space;
        if (!map_get(&places, space)) {
            vec_push(&survey->spaces, (struct surveyed_space){0});
            map_put(&places, space, survey->spaces.count);
        }
        vec_push(&survey->spaces.items[map_get(&places, space) - 1].threads, *thread);
    }
    map_free(&places);
    vec_free(&threads);
}

/* The survey's objects so far. */
struct catalogue {
    struct survey *survey;
    struct map by_id, by_origin;
    struct map stand_ins; /* The state's anonymous objects, by id. */
    uint64_t next_id;     /* For shared anonymous memory. */
};

static struct surveyed_object *add_object(struct catalogue *catalogue, struct object object,
                                          int shelved) {
    if (object.is_mutable)
        object.content = (struct tracefmt_content){0};
    if (object.id >= catalogue->next_id)
        catalogue->next_id = object.id + 1;
    struct surveyed_object *added =
        alloc_copy(&(struct surveyed_object){object, shelved, false}, sizeof *added);
    vec_push(&catalogue->survey->objects, added);
    map_put_pointer(&catalogue->by_id, object.id, added);
    return added;
}

/* Points the mapping to the survey's own object. */
static int adopt_object(struct catalogue *catalogue, struct mapping *mapping) {
    static char anonymous_name[] = "[shared memory]";
    struct surveyed_object *object;
    const struct snapshot_object *stand_in =
        mapping->object ? map_get_pointer(&catalogue->stand_ins, mapping->object->id) : NULL;
    uint64_t origin = stand_in ? mapping->object->id : mapping->origin;
    if (mapping->object && !stand_in) {
        object = map_get_pointer(&catalogue->by_id, mapping->object->id);
        if (!object && mapping->object->is_mutable)
            return error_set(EINVAL, "the content of %s is not at hand", mapping->object->name);
        object = object ?: add_object(catalogue, *mapping->object, -1);
    } else if (!(object = map_get_pointer(&catalogue->by_origin, origin))) {
        struct object memory = {catalogue->next_id, mapping->origin_bytes, .is_mutable = true,
                                .name = anonymous_name};
        object = add_object(catalogue, memory, stand_in ? stand_in->shelved : -1);
        object->is_anonymous = true;
        map_put_pointer(&catalogue->by_origin, origin, object);
    }
    mapping->object = &object->object;
    return 0;
}

static bool continues(const struct mapping *lower, const struct mapping *upper) {
    return lower->end == upper->start && lower->object == upper->object &&
           (!lower->object || lower->offset + (lower->end - lower->start) == upper->offset) &&
           lower->protection == upper->protection && lower->withheld == upper->withheld &&
           lower->shared == upper->shared && lower->grows_down == upper->grows_down &&
           lower->not_inherited == upper->not_inherited &&
           lower->wiped_on_fork == upper->wiped_on_fork;
}

/* A stack grows with no system call, so only the kernel knows how far. */
static int follow_growth(struct task *task, struct mapping *mapping, tracee_address lowest) {
    struct procfs_mapping real;
    if (!procfs_find_mapping(task->tid, mapping->end - 1, &real))
        return error_set(ESRCH, "cannot find the stack of thread %d", task->tid);
    tracee_address start = mapping->start = MAX(MIN(real.start, mapping->start), lowest);
    if (start > lowest && !space_is_reserved(task->space, start - 1, start) &&
        procfs_find_mapping(task->tid, start - 1, &real) && real.start < start)
        return error_set(ENODATA, "the stack at %#lx has been split where it has grown", start);
    return 0;
}

static int list_mappings(struct catalogue *catalogue, struct surveyed_space *space) {
    struct task *task = surveyed_task(space);
    space_each (modelled, task->space) {
        struct mapping mapping = *modelled;
        struct mapping *last =
            space->mappings.count ? &space->mappings.items[space->mappings.count - 1] : NULL;
        if (mapping.object || mapping.shared)
            TRY(adopt_object(catalogue, &mapping));
        else
            mapping.offset = 0;
        if (mapping.grows_down && !(last && last->end == mapping.start))
            TRY(follow_growth(task, &mapping, last ? last->end : 0));
        if (last && continues(last, &mapping)) {
            last->end = mapping.end;
            last->altered |= mapping.altered;
        } else {
            vec_push(&space->mappings, mapping);
        }
    }
    return 0;
}

static int compare_objects(const void *left, const void *right) {
    const struct surveyed_object *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(a->object.id, b->object.id);
}

static int list_objects_and_mappings(struct survey *survey, const struct snapshot_state *state) {
    struct catalogue catalogue = {survey, .next_id = TRACEFMT_SNAPSHOT_OBJECTS};
    vec_each (given, &state->objects)
        if (given->is_anonymous)
            map_put_pointer(&catalogue.stand_ins, given->object->id, given);
        else
            add_object(&catalogue, *given->object, given->shelved);
    int status = 0;
    for (size_t i = 0; status == 0 && i < survey->spaces.count; i++)
        status = list_mappings(&catalogue, &survey->spaces.items[i]);
    map_free(&catalogue.by_id);
    map_free(&catalogue.stand_ins);
    map_free(&catalogue.by_origin);
    vec_sort(&survey->objects, compare_objects);
    return status;
}

/* ---- Pages ---- */

/* Turns ranges of a source into parcels like `pattern`. */
struct packer {
    struct survey *survey;
    struct parcel pattern;
    uint64_t shift; /* From a place in the source to the same in the snapshot. */
};

static void pack(void *context, uint64_t start, uint64_t end) {
    const struct packer *packer = context;
    const struct parcel *pattern = &packer->pattern;
    struct survey *survey = packer->survey;
    uint64_t limit = pattern->object ? pattern->object->object.size : UINT64_MAX;
    end = MIN(end + packer->shift, limit);
    for (uint64_t page = start + packer->shift; page < end; page += PAGE_BYTES) {
        uint64_t first = page - page % TRACEFMT_CHUNK_BYTES, index = (page - first) / PAGE_BYTES;
        struct parcel *last =
            survey->parcels.count ? &survey->parcels.items[survey->parcels.count - 1] : NULL;
        if (!last || last->pages.start != first || last->source != first - packer->shift ||
            last->object != pattern->object || last->space != pattern->space ||
            last->covers_file != pattern->covers_file) {
            *(last = vec_extend(&survey->parcels, 1)) = *pattern;
            last->pages.start = first;
            last->source = first - packer->shift;
        }
        last->pages.mask[index / 64] |= 1UL << index % 64;
        last->pages.size += MIN(end - page, PAGE_BYTES);
        survey->bytes += PAGE_BYTES;
    }
}

static int find_private_pages(struct survey *survey, struct surveyed_space *space,
                              uint64_t deadline_ns) {
    enum { NOTABLE_KIB = 4096 };
    AUTO_FREE char *usage = procfs_read(surveyed_task(space)->tid, "smaps_rollup", NULL);
    space->shares_pages =
        procfs_field(usage, "Anonymous:", 10) > procfs_field(usage, "Pss_Anon:", 10) + NOTABLE_KIB;
    struct packer packer = {survey, {.pages.task = space->threads.items[0]->id, .space = space}, 0};
    struct page_finder finder;
    int status = pages_open(&finder, surveyed_task(space), deadline_ns);
    for (size_t i = 0; status == 0 && i < space->mappings.count; i++) {
        const struct mapping *mapping = &space->mappings.items[i];
        packer.pattern.covers_file = mapping->object;
        if (!mapping->shared && (!mapping->object || mapping->altered))
            status = pages_find_private(&finder, mapping, (struct page_visitor){pack, &packer});
    }
    pages_close(&finder);
    return status;
}

static struct packer packer_for(struct survey *survey, const struct surveyed_object *object) {
    struct tracefmt_pages pages = {survey_first_thread(survey), .object = object->object.id};
    return (struct packer){survey, {pages, .object = object}, 0};
}

/* Through a mapping, since a read would raise inotify events, and not see past the file's end. */
static bool read_file(int fd, uint64_t offset, uint8_t *bytes, size_t size) {
    void *view = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, (off_t)offset);
    if (view == MAP_FAILED)
        return false;
    /* The kernel makes the copy, so a file that has shrunk raises no SIGBUS. */
    AUTO_CLOSE int memory = procfs_open(gettid(), O_RDONLY, "mem");
    bool is_read = pread(memory, bytes, size, (off_t)view) == (ssize_t)size;
    munmap(view, size);
    return is_read;
}

static bool has_bytes_past_end(int fd, uint64_t size) {
    uint8_t page[PAGE_BYTES];
    size_t used = size % PAGE_BYTES;
    return used && read_file(fd, size - used, page, PAGE_BYTES) &&
           !page_is_zeros(page + used, PAGE_BYTES - used);
}

static int find_file_pages(struct survey *survey, struct surveyed_object *object) {
    AUTO_CLOSE int fd = shelf_open(object->shelved, O_RDONLY);
    TRY(fd);
    /* The offset may be the program's too, and opening the file anew would break a lease on it. */
    off_t position = lseek(fd, 0, SEEK_CUR), size = lseek(fd, 0, SEEK_END);
    if (size < 0)
        return error_from_errno("cannot examine %s", object->object.name);
    /* Replay may yet need the room that an outsider has cut off. */
    if (object->object.is_outside && (uint64_t)size < object->object.size)
        size = (off_t)page_floor(size);
    else
        object->object.size = size;
    struct packer packer = packer_for(survey, object);
    pages_find_in_file(fd, size, (struct page_visitor){pack, &packer});
    lseek(fd, position, SEEK_SET);
    if (has_bytes_past_end(fd, size))
        return error_set(ENODATA, "the program has stored past the end of %s", object->object.name);
    return 0;
}

/* A shared mapping of an object that has no file at hand. */
struct view {
    const struct mapping *mapping;
    const struct surveyed_space *space;
    const struct snapshot_thread *thread;
};

static bool needs_view(const struct object *object) {
    return object->is_mutable && !object->is_device &&
           ((const struct surveyed_object *)object)->shelved < 0;
}

static int compare_views(const void *left, const void *right) {
    const struct view *a = left, *b = right;
    return COMPARE(a->mapping->object->id, b->mapping->object->id)
               ?: COMPARE(a->mapping->offset, b->mapping->offset)
                      ?: COMPARE(b->thread->can_inject, a->thread->can_inject);
}

static int find_viewed_pages(struct survey *survey, uint64_t deadline_ns) {
    VEC(struct view) views = {0};
    vec_each (space, &survey->spaces) {
        const struct snapshot_thread *best = space->threads.items[0];
        vec_each (thread, &space->threads)
            best = best->can_inject ? best : *thread;
        vec_each (mapping, &space->mappings)
            if (mapping->shared && needs_view(mapping->object))
                vec_push(&views, (struct view){mapping, space, best});
    }
    vec_sort(&views, compare_views);
    size_t unseen = 0;
    vec_each (object, &survey->objects)
        unseen += needs_view(&(*object)->object);
    for (size_t i = 0; i < views.count; i++)
        unseen -= i == 0 || views.items[i - 1].mapping->object != views.items[i].mapping->object;
    int status = unseen ? error_set(ENODATA, "only a process that has ended maps a segment") : 0;
    for (uint64_t i = 0, done = 0; status == 0 && i < views.count; i++) {
        const struct view *view = &views.items[i];
        const struct mapping *mapping = view->mapping;
        if (i > 0 && view[-1].mapping->object != mapping->object)
            done = 0;
        struct packer packer = packer_for(survey, (struct surveyed_object *)mapping->object);
        packer.pattern.space = view->space;
        packer.shift = mapping->offset - mapping->start;
        bool has_gap = mapping->offset > done && done < mapping->object->size;
        uint64_t start = MAX(done, mapping->offset);
        done = MAX(done, MIN(mapping->end + packer.shift, page_ceiling(mapping->object->size)));
        /* mremap or shmat could show the rest again. */
        bool is_last = i + 1 == views.count || view[1].mapping->object != mapping->object;
        if (has_gap || (is_last && done < mapping->object->size))
            status = error_set(ENODATA, "some of %s is out of view", mapping->object->name);
        else if (start < done)
            status = pages_find_shared(view->thread,
                                       (struct range){start - packer.shift, done - packer.shift},
                                       deadline_ns, (struct page_visitor){pack, &packer});
    }
    vec_free(&views);
    return status;
}

int survey_take(struct survey *survey, const struct snapshot_state *state, uint64_t deadline_ns) {
    *survey = (struct survey){.event = state->event, .fd = -1};
    if (state->threads.count == 0)
        return error_set(ESRCH, "no thread is left");
    group_threads(survey, state);
    TRY(list_objects_and_mappings(survey, state));
    vec_each (object, &survey->objects)
        if ((*object)->shelved >= 0)
            TRY(find_file_pages(survey, *object));
    TRY(find_viewed_pages(survey, deadline_ns));
    vec_each (space, &survey->spaces)
        TRY(find_private_pages(survey, space, deadline_ns));
    return 0;
}

void survey_free(struct survey *survey) {
    vec_each (space, &survey->spaces) {
        vec_free(&space->threads);
        vec_free(&space->mappings);
    }
    vec_each (object, &survey->objects)
        free(*object);
    vec_free(&survey->spaces);
    vec_free(&survey->objects);
    vec_free(&survey->parcels);
    release_descriptor(&survey->fd);
}

/* ---- Reading ---- */

static int read_run(struct survey *survey, const struct parcel *parcel, uint64_t place,
                    uint8_t *bytes, size_t size) {
    const struct surveyed_space *space = parcel->space;
    /* This is the quicker way, but it pins the pages, which gives a fork copies of its own. */
    if (space && !space->shares_pages)
        return memory_read_all(surveyed_task(space), place, bytes, size);
    const void *source = space ? (const void *)space : parcel->object;
    if (survey->open_source != source) {
        release_descriptor(&survey->fd);
        TRY(survey->fd = space ? procfs_open(surveyed_task(space)->tid, O_RDONLY, "mem")
                               : shelf_open(parcel->object->shelved, O_RDONLY));
        survey->open_source = source;
    }
    if (space ? TEMP_FAILURE_RETRY(pread(survey->fd, bytes, size, (off_t)place)) != (ssize_t)size
              : !read_file(survey->fd, place, bytes, size))
        return error_set(EIO, "cannot read %s at %#lx",
                         space ? "memory" : parcel->object->object.name, place);
    return 0;
}

int survey_read(struct survey *survey, const struct parcel *parcel, uint8_t *bytes) {
    for (size_t first = 0, end, done = 0; done < parcel->pages.size; first = end + 1) {
        for (end = first; end < TRACEFMT_CHUNK_PAGES && pages_have(&parcel->pages, end);)
            end++;
        size_t size = MIN((end - first) * PAGE_BYTES, parcel->pages.size - done);
        if (size > 0)
            TRY(read_run(survey, parcel, parcel->source + first * PAGE_BYTES, bytes + done, size));
        done += size;
    }
    return 0;
}
