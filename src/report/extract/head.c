/* The head is a snapshot's events, with a START for each address space. To them it adds what a
 * trace otherwise tells on the way: commands, auxiliary vectors, parents and the threads' names. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "report/extract/extraction.h"
#include "snapshot/script.h"

struct head {
    struct extraction *extraction;
    struct survey survey;
    struct map new_ids; /* Of shared anonymous memory, by its ids in the survey. */
};

static bool poll_replay(void *context, uint64_t event) {
    struct extraction *extraction = context;
    progress_show(&extraction->progress, "replaying: at event %lu of %lu", event,
                  extraction->outline->events);
    return *extraction->options->is_cancelled;
}

static int open_session(struct extraction *extraction) {
    struct session_options *options = &extraction->session_options;
    *options = (struct session_options){
        .replay = extraction->options->replay, .context = extraction, .poll = poll_replay};
    options->replay.quiet = true;
    options->replay.outline = extraction->outline;
    TRY(setup_for_replay(&options->replay.setup, NULL, extraction->reader));
    options->replay.setup.cache_folder = extraction->options->replay.setup.cache_folder;
    return session_open(options, &extraction->session);
}

static int find_state(struct extraction *extraction, const struct outline_process *process,
                      uint64_t event, struct snapshot_state *state) {
    struct session_stop stop;
    if (!extraction->session)
        TRY(open_session(extraction));
    session_choose_process(extraction->session, process->id);
    TRY(session_go_to_event(extraction->session, event + 1, false, &stop));
    if (stop.reason == SESSION_INTERRUPTED)
        return error_set(EINTR, "interrupted");
    state->event = event;
    return session_gather(extraction->session, extraction->outline, state);
}

static int declare_from(struct extraction *extraction, const struct snapshot_state *state,
                        uint64_t id) {
    vec_each (present, &state->objects)
        if (present->object->id == id)
            return draft_declare_present(extraction, id, present->shelved);
    return error_set(EBADMSG, "object %lu does not exist at event %lu", id, state->event);
}

int head_declare_late(struct extraction *extraction, uint64_t id,
                      const struct outline_process *process, uint64_t event) {
    struct snapshot_state state = {0};
    int status = find_state(extraction, process, event, &state);
    if (status == 0)
        status = declare_from(extraction, &state, id);
    snapshot_state_free(&state);
    return status;
}

static const struct outline_thread *outline_of(const struct extraction *extraction, uint32_t id) {
    return outline_thread_at(extraction->outline, id, extraction->options->from);
}

/* Shared anonymous memory has an id only within one survey, so it gets another. */
static int declare(struct head *head, uint64_t *id) {
    struct extraction *extraction = head->extraction;
    const struct survey *survey = &head->survey;
    const struct surveyed_object *object =
        survey->objects.items[vec_count_leading(each, &survey->objects, (*each)->object.id < *id)];
    if (object->is_anonymous && !map_get(&head->new_ids, *id))
        map_put(&head->new_ids, *id, ++extraction->last_object_id);
    *id = map_get(&head->new_ids, *id) ?: *id;
    if (map_get(&extraction->objects, *id))
        return 0;
    return object->object.is_mutable
               ? draft_declare_present(extraction, *id, object->shelved)
               : draft_declare(extraction, images_object(&extraction->outline->images, *id));
}

static void draft_image(struct extraction *extraction, uint32_t id) {
    const struct outline_thread *thread = outline_of(extraction, id);
    const struct outline_space *root =
        space_of_exec(outline_thread_space(thread, extraction->options->from));
    const struct outline_image *image =
        images_find(&extraction->outline->images, root->first_event);
    bool is_inherited = image->is_inherited || root->process != thread->process;
    DRAFT_EFFECT(extraction, IMAGE,
                 .image = {id, (image->is_unrecorded ? TRACEFMT_IMAGE_UNRECORDED : 0) |
                                   (is_inherited ? TRACEFMT_IMAGE_INHERITED : 0)},
                 .data = image->path, .size = image->size);
    DRAFT_EFFECT(extraction, AUXV, .data = image->auxv,
                 .size = image->auxv_count * sizeof *image->auxv);
}

static int copy_scripted(void *context, const struct tracefmt_event *scripted) {
    struct head *head = context;
    struct extraction *extraction = head->extraction;
    struct tracefmt_event event = *scripted;
    if (event.kind == TRACEFMT_EVENT_START) /* The next has the image again, with its mappings. */
        return 0;
    for (size_t i = 0; i < event.effect_count; i++) {
        struct tracefmt_effect effect = event.effects[i];
        if (effect.kind == TRACEFMT_EFFECT_MAP && effect.map.object)
            TRY(declare(head, &effect.map.object));
        if (effect.kind == TRACEFMT_EFFECT_IMAGE) {
            event.kind = TRACEFMT_EVENT_START;
            draft_image(extraction, event.task);
        } else {
            vec_push(&extraction->effects, effect);
        }
    }
    if (event.kind == TRACEFMT_EVENT_EXIT) /* A leader that has ended before the others. */
        event.result = outline_of(extraction, event.task)->process->status;
    event.wall_ns = extraction->start_ns + 1;
    return draft_write(extraction, event);
}

static int write_space(struct head *head, struct surveyed_space *space) {
    return script_tell(&(struct survey){.spaces = {space, 1, 1}}, copy_scripted, head);
}

static int write_pages(struct head *head, const struct parcel *parcel, uint8_t *bytes) {
    struct extraction *extraction = head->extraction;
    const struct tracefmt_pages *pages = &parcel->pages;
    if (parcel->object) /* A replay has a file for each, which has been stored whole. */
        return 0;
    TRY(survey_read(&head->survey, parcel, bytes));
    uint64_t end = 0; /* Of the last effect. */
    for (size_t i = 0, done = 0, size; done < pages->size; i++, done += size) {
        uint64_t start = pages->start + i * TRACEFMT_PAGE_BYTES;
        size = pages_have(pages, i) ? MIN(pages->size - done, TRACEFMT_PAGE_BYTES) : 0;
        if (!size || (!parcel->covers_file && page_is_zeros(bytes + done, size)))
            continue;
        if (extraction->effects.count && end == start)
            extraction->effects.items[extraction->effects.count - 1].size += size;
        else
            DRAFT_EFFECT(extraction, WRITE, .write.address = start, .data = bytes + done,
                         .size = size);
        end = start + size;
    }
    return extraction->effects.count ? draft_write_for(extraction, pages->task, 0) : 0;
}

static int write_resumption(struct extraction *extraction, uint32_t id) {
    const struct outline_thread *thread = outline_of(extraction, id);
    const struct outline_process *parent = thread->process->parent;
    const struct outline_name *name =
        outline_name_at(thread, extraction->options->from) ?: thread->names.items;
    DRAFT_EFFECT(extraction, RESUME, .resume.parent = parent ? parent->id : 0, .data = name->text,
                 .size = strlen(name->text));
    return draft_write_for(extraction, id, extraction->start_ns + 1);
}

static bool has_process(const struct surveyed_space *space, uint32_t id) {
    vec_each (thread, &space->threads)
        if ((*thread)->process == id)
            return true;
    return false;
}

static int write_survey(struct head *head, uint32_t first_process) {
    struct extraction *extraction = head->extraction;
    struct survey *survey = &head->survey;
    for (int is_first = 1; is_first >= 0; is_first--)
        vec_each (space, &survey->spaces)
            if (has_process(space, first_process) == is_first)
                TRY(write_space(head, space));
    AUTO_FREE uint8_t *bytes = alloc_zeroed(TRACEFMT_CHUNK_BYTES);
    vec_each (parcel, &survey->parcels) {
        progress_show_share(&extraction->progress, "copying memory", parcel - survey->parcels.items,
                            survey->parcels.count);
        TRY(write_pages(head, parcel, bytes));
    }
    vec_each (space, &survey->spaces)
        vec_each (thread, &space->threads)
            TRY(write_resumption(extraction, (*thread)->id));
    return 0;
}

int head_write(struct extraction *extraction, const struct outline_process *process) {
    struct head head = {extraction, .survey.fd = -1};
    struct snapshot_state state = {0};
    int status = find_state(extraction, process, extraction->options->from, &state);
    if (status == 0)
        status = survey_take(&head.survey, &state, UINT64_MAX);
    if (status == 0)
        status = write_survey(&head, process->id);
    survey_free(&head.survey);
    snapshot_state_free(&state);
    map_free(&head.new_ids);
    return status;
}
