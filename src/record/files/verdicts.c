#include "record/files/verdicts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/events/draft.h"
#include "record/files/excuses.h"
#include "record/files/strangers.h"
#include "tracee/layout.h"

/* A survey misses a stranger that is in the middle of opening or closing. */
enum { MOST_SURVEYS = 3 };

void verdicts_give_up(struct recorder *recorder, const char *deed, const char *name) {
    AUTO_FREE char *cause = alloc_printf(
        "a process outside the recording %s %s while the program was using it", deed, name);
    draft_cut_trace_short(recorder, cause);
}

/* Whether a fixed object's bytes are still the start of its file. */
static bool is_intact(const struct recorder *recorder, const struct file_object *file, int fd) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open(recorder->options->trace_path, &reader, &error) < 0)
        return false;
    AUTO_CLOSE int stored = tracefmt_reader_open_file(reader, file->object.content, &error);
    tracefmt_reader_close(reader);
    uint8_t old[PAGE_BYTES], new[PAGE_BYTES];
    for (uint64_t at = 0; at < file->object.size; at += PAGE_BYTES) {
        ssize_t size = MIN(file->object.size - at, PAGE_BYTES);
        if (pread(stored, old, size, (off_t)at) != size ||
            pread(fd, new, size, (off_t)at) != size || memcmp(old, new, size) != 0)
            return false;
    }
    return true;
}

enum change { CHANGE_NONE, CHANGE_GROWTH, CHANGE_ANY };

/* How the file differs from the object. `was_written` is what inotify suggests. */
static enum change find_change(struct recorder *recorder, const struct file_object *file,
                               bool was_written) {
    struct stat status;
    AUTO_CLOSE int fd =
        file->object.is_mutable ? -1 : objects_reopen(recorder, file, O_RDONLY, &status);
    if (fd < 0)
        return was_written ? CHANGE_ANY : CHANGE_NONE;
    if (!was_written && objects_time_matches(file, &status))
        return CHANGE_NONE;
    if (!is_intact(recorder, file, fd))
        return CHANGE_ANY;
    return (uint64_t)status.st_size > file->object.size ? CHANGE_GROWTH : CHANGE_NONE;
}

/* What the strangers that have opened a file can do. */
struct visit {
    bool may_have_stored, may_store;
    bool goes_on; /* More have opened it since the survey began. */
    int grips;
};

/* An opening is harmless if a reader is found for it, or a reader's close. Any other is that of a
 * writer who has left, or of someone whom /proc hides. */
static struct visit examine_visit(struct recorder *recorder, const struct lookout *lookout,
                                  int own_openings) {
    const struct news *news = &lookout->news;
    struct grips grips;
    int surveys = 0, surveyed_openings, unexplained;
    do {
        surveyed_openings = news->openings;
        strangers_survey(recorder);
        grips = strangers_grips(recorder, lookout->device, lookout->inode);
        lookouts_read_news(recorder);
        unexplained = news->openings - own_openings - news->reader_closes -
                      MAX(grips.count - lookout->known_grips, 0);
    } while (unexplained > 0 && grips.most < GRIP_CAN_WRITE && ++surveys < MOST_SURVEYS);
    int own_closes = MIN(lookout->own_readers, news->reader_closes); /* At most. */
    bool has_left = news->has_writer_close && unexplained + own_closes > 0;
    bool is_hidden = grips.most == GRIP_NONE && unexplained > 0;
    return (struct visit){
        .may_have_stored = has_left || grips.most == GRIP_CAN_STORE,
        .may_store = has_left || is_hidden || grips.most >= GRIP_CAN_WRITE,
        .goes_on = news->openings > surveyed_openings,
        .grips = grips.count,
    };
}

/* A change that nothing but a close gives away was made through a mapping, at any time. */
static void judge_objects(struct recorder *recorder, struct lookout *lookout, bool was_written) {
    uint64_t late = lookout->news.late_object;
    /* Only where our own deeds are all excused can news be held against what is unmapped. */
    uint64_t unmapped = was_written && (lookout->interest & IN_OPEN) ? late : 0;
    bool is_too_late = unmapped && !objects_find(recorder, unmapped);
    objects_each_of (file, recorder, lookout->device, lookout->inode) {
        const struct object *object = &file->object;
        if (object->is_outside)
            continue;
        if (!object->views && was_written)
            objects_outdate(recorder, file);
        if (!object->views && object->id != unmapped)
            continue;
        enum change change = find_change(recorder, file, was_written);
        lookout->has_changed |= change != CHANGE_NONE && object->views;
        is_too_late |= change == CHANGE_ANY && (late || !was_written);
    }
    if (is_too_late)
        verdicts_give_up(recorder, lookout->news.has_write || !was_written ? "changed" : "opened",
                         lookout->name);
}

static void judge(struct recorder *recorder, struct lookout *lookout, enum moment moment) {
    struct news *news = &lookout->news;
    bool may_have_opened = moment == MOMENT_MAY_HAVE_OPENED;
    struct visit visit = {.grips = lookout->known_grips};
    if (news->openings > may_have_opened && !lookout->is_exposed)
        visit = examine_visit(recorder, lookout, may_have_opened);
    bool was_written = visit.may_have_stored || (news->has_write && !may_have_opened);
    if (was_written || (news->has_writer_close && !may_have_opened))
        judge_objects(recorder, lookout, was_written);
    if (may_have_opened || (moment == MOMENT_RUNS_ON && (visit.may_store || lookout->has_changed)))
        return;
    lookout->is_exposed |= visit.may_store;
    if (visit.goes_on && !lookout->is_exposed)
        return;
    lookout->known_grips = MAX(visit.grips - news->reader_closes, 0);
    lookout->own_readers -= MIN(lookout->own_readers, MAX(news->reader_closes - news->openings, 0));
    *news = (struct news){0};
}

void verdicts_judge_news(struct recorder *recorder, enum moment moment) {
    struct lookouts *lookouts = recorder->lookouts;
    for (size_t i = 0; recorder->writer && i < lookouts->pending.count; i++)
        if (lookout_has_news(lookouts->pending.items[i]) && !excuses_are_due(recorder))
            judge(recorder, lookouts->pending.items[i], moment);
}

void verdicts_settle_doubts(struct recorder *recorder) {
    struct lookouts *lookouts = recorder->lookouts;
    strangers_survey(recorder);
    lookouts_read_news(recorder);
    lookouts->has_doubts = false;
    for (size_t i = 0; i < lookouts->by_inode.capacity; i++) {
        struct lookout *lookout = (void *)lookouts->by_inode.slots[i].value;
        if (!lookout || !lookout->is_in_doubt || lookout->is_exposed)
            continue;
        /* Whoever is found may have come just now, and in time. */
        lookout->is_in_doubt = lookout->news.openings > 0;
        lookouts->has_doubts |= lookout->is_in_doubt;
        enum grip grip = strangers_grips(recorder, lookout->device, lookout->inode).most;
        if (lookout->is_in_doubt || grip < GRIP_CAN_WRITE)
            continue;
        if (grip == GRIP_CAN_STORE)
            verdicts_give_up(recorder, "opened", lookout->name);
        lookout->is_exposed = true;
        lookouts_make_pending(recorder, lookout);
    }
}
