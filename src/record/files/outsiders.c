#include "record/files/outsiders.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/events/draft.h"
#include "record/files/attachers.h"
#include "record/files/excuses.h"
#include "record/files/handovers.h"
#include "record/files/strangers.h"
#include "record/files/verdicts.h"

/* A short recording should not use up a user's inotify instances for files that nobody writes in
 * place. */
enum { SYSTEM_FILES_WAIT_NS = 500000000 };

void outsiders_start(struct recorder *recorder) {
    lookouts_start(recorder);
    attachers_start(recorder);
}

void outsiders_finish(struct recorder *recorder) {
    lookouts_finish(recorder);
    attachers_finish(recorder);
}

/* ---- New mappings ---- */

static bool is_system_file(const char *name) {
    static const char *const folders[] = {"/usr/bin/", "/usr/sbin/", "/usr/lib", "/usr/share/",
                                          "/bin/",     "/sbin/",     "/lib",     "/etc/"};
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        if (strncmp(name, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

static void watch_system_files(struct recorder *recorder) {
    recorder->lookouts->watches_system_files = true;
    vec_each (file, &recorder->objects) {
        struct stat status;
        if ((*file)->object.is_mutable || !is_system_file((*file)->object.name))
            continue;
        AUTO_CLOSE int fd = objects_reopen(recorder, *file, O_PATH, &status);
        if (fd < 0)
            continue;
        struct lookout *lookout = lookouts_for(recorder, (*file)->device, (*file)->inode);
        lookouts_watch(recorder, lookout, fd, OF_WRITES);
        if (lookout->watch && !objects_time_matches(*file, &status)) {
            lookout->news.has_write = true;
            if ((*file)->object.views)
                lookout->news.late_object = (*file)->object.id;
            lookouts_make_pending(recorder, lookout);
        }
    }
}

void outsiders_adopt(struct recorder *recorder, struct file_object *file) {
    struct lookout *lookout = lookouts_find(recorder, file->device, file->inode);
    if (lookout && lookout->is_exposed)
        lookouts_make_pending(recorder, lookout);
}

/* How long ago, which is negative for the future. */
static int64_t age_ns(struct timespec time) {
    return (int64_t)(clock_read_ns(CLOCK_REALTIME) - (time.tv_sec * 1000000000ULL + time.tv_nsec));
}

/* Strangers get such a file only if it changes hands. */
static bool is_new_and_nameless(const struct recorder *recorder, int fd) {
    struct statx file;
    return statx(fd, "", AT_EMPTY_PATH, STATX_NLINK | STATX_BTIME, &file) == 0 && !file.stx_nlink &&
           (file.stx_mask & STATX_BTIME) &&
           age_ns((struct timespec){file.stx_btime.tv_sec, file.stx_btime.tv_nsec}) <
               (int64_t)(clock_now_ns() - recorder->start_ns);
}

void outsiders_check_file(struct thread *thread, struct object *object, int fd, bool is_shared) {
    struct recorder *recorder = thread->recorder;
    struct stat status;
    if (!recorder->writer || thread->call.fetch || fstat(fd, &status) != 0)
        return;
    bool is_system = !object->is_mutable && is_system_file(object->name);
    if (is_system && !recorder->lookouts->watches_system_files)
        return;
    if (!lookouts_find(recorder, status.st_dev, status.st_ino) && is_new_and_nameless(recorder, fd))
        return;
    struct lookout *lookout = lookouts_for(recorder, status.st_dev, status.st_ino);
    is_shared &= !is_system;
    if (!is_system)
        shortcut_avoid_fifos(recorder->engine);
    lookouts_watch(recorder, lookout, fd, OF_WRITES | (is_shared ? OF_OPENINGS : 0));
    if (!is_shared)
        return;
    bool is_at_rest =
        !object->is_mutable && age_ns(status.st_mtim) > (int64_t)clock_read_ns(CLOCK_BOOTTIME);
    if (!lookout->is_exposed && !lookout->was_surveyed && !is_at_rest &&
        strangers_may_have(recorder, status.st_ino)) {
        strangers_survey(recorder);
        struct grips grips = strangers_grips(recorder, status.st_dev, status.st_ino);
        lookout->was_surveyed = true;
        lookout->is_exposed = grips.most >= GRIP_CAN_WRITE;
        lookouts_read_news(recorder);
        lookout->known_grips = lookout->news.openings ? 0 : grips.count;
    }
    if (lookout->is_exposed)
        lookouts_make_pending(recorder, lookout);
}

/* ---- Calls and runs ---- */

void outsiders_note_call(struct thread *thread) {
    if (thread->recorder->writer)
        handovers_note_call(thread);
}

void outsiders_follow_call(struct thread *thread) {
    if (!thread->recorder->writer || !thread->call.plan.row || call_failed(thread))
        return;
    handovers_follow_call(thread);
    excuses_follow_call(thread);
    attachers_follow_call(thread);
}

void outsiders_listen(struct recorder *recorder) {
    lookouts_read_news(recorder);
}

bool outsiders_await_review(const struct recorder *recorder) {
    if (!recorder->writer)
        return false;
    vec_each (lookout, &recorder->lookouts->pending)
        if (lookout_has_news(*lookout) || (*lookout)->has_changed || (*lookout)->is_exposed)
            return true;
    return false;
}

bool outsiders_have_news(struct recorder *recorder) {
    lookouts_read_news(recorder);
    return outsiders_await_review(recorder);
}

/* Or any other that has had a turn in the same run. */
static bool has_in_view(const struct thread *thread, const struct object *object) {
    object_each_view (view, object)
        if (view->protection && (view->space == thread->task->space ||
                                 view->space->shared_run_ns == thread->task->reported_ns))
            return true;
    return false;
}

static void note_late_news(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    for (struct object *segment; (segment = attachers_find_visited(recorder));) {
        if (has_in_view(thread, segment) || lane_shares_object(thread->lane, segment, true))
            verdicts_give_up(recorder, "attached", segment->name);
        objects_expose(recorder, segment);
    }
    lookouts_read_news(recorder);
    vec_each (lookout, &recorder->lookouts->pending)
        objects_each_of (file, recorder, (*lookout)->device, (*lookout)->inode)
            if (lookout_has_news(*lookout) && has_in_view(thread, &file->object))
                (*lookout)->news.late_object = file->object.id;
}

/* One stop brings it here for each buffered event, and then for the stop itself. */
void outsiders_follow_run(struct thread *thread, bool may_have_opened, bool runs_on) {
    struct recorder *recorder = thread->recorder;
    struct lookouts *lookouts = recorder->lookouts;
    if (!recorder->writer)
        return;
    if (lookouts->last_stop_ns != thread->task->reported_ns) {
        lookouts->last_stop_ns = thread->task->reported_ns;
        lookouts->has_judged_stop = false;
        note_late_news(thread);
        if (may_have_opened && lane_is_alone(thread->lane))
            verdicts_judge_news(recorder, MOMENT_MAY_HAVE_OPENED);
    }
    if (!may_have_opened && !lookouts->has_judged_stop && lane_is_alone(thread->lane))
        verdicts_judge_news(recorder, runs_on ? MOMENT_RUNS_ON : MOMENT_AT_REST);
    lookouts->has_judged_stop |= !may_have_opened;
}

/* ---- Reviews ---- */

struct use {
    bool is_shared, is_code;
};

static struct use use_of(const struct object *object) {
    struct use use = {0};
    object_each_view (view, object) {
        use.is_shared |= view->shared;
        use.is_code |= (view->protection & PROT_EXEC) != 0;
    }
    return use;
}

/* Guards need a mutable object, and code a true copy. */
static int follow_file(struct thread *thread, const struct lookout *lookout,
                       struct file_object *file) {
    struct recorder *recorder = thread->recorder;
    struct object *object = &file->object;
    struct use use = use_of(object);
    if (!lookout->has_changed && !use.is_shared)
        return 0;
    if (use.is_code ? lookout->has_changed : !object->is_mutable) {
        struct stat status;
        AUTO_CLOSE int fd = objects_reopen(recorder, file, O_RDONLY, &status);
        if (fd < 0) {
            verdicts_give_up(recorder, "could write to", object->name);
            return 0;
        }
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
        TRY(objects_renew(recorder, file, fd, &object));
        TRY(draft_commit(recorder));
    }
    if (!use.is_code || use.is_shared)
        objects_expose(recorder, object);
    return 0;
}

static int follow(struct thread *thread, struct lookout *lookout) {
    struct recorder *recorder = thread->recorder;
    VEC(uint64_t) ids = {0};
    objects_each_of (file, recorder, lookout->device, lookout->inode)
        if (!file->object.is_outside)
            vec_push(&ids, file->object.id);
    int status = 0;
    vec_each (id, &ids) {
        struct object *object = objects_find(recorder, *id);
        if (status == 0 && object && object->views)
            status = follow_file(thread, lookout, (struct file_object *)object);
    }
    vec_free(&ids);
    lookout->has_changed = false;
    return status;
}

int outsiders_review(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct lookouts *lookouts = recorder->lookouts;
    if (!recorder->writer)
        return 0;
    if (!lookouts->watches_system_files &&
        clock_now_ns() - recorder->start_ns > SYSTEM_FILES_WAIT_NS)
        watch_system_files(recorder);
    if (lookouts->has_doubts && strangers_survey_is_cheap(recorder))
        verdicts_settle_doubts(recorder);
    for (struct object *segment; (segment = attachers_find_visited(recorder));) {
        if (lane_shares_object(thread->lane, segment, true))
            verdicts_give_up(recorder, "attached", segment->name);
        objects_expose(recorder, segment);
    }
    lookouts_read_news(recorder);
    /* The news may be of another lane's call, which is still to be excused. */
    if (!lane_is_alone(thread->lane))
        return 0;
    verdicts_judge_news(recorder, MOMENT_AT_REST);
    for (size_t i = lookouts->pending.count; recorder->writer && i-- > 0;) {
        struct lookout *lookout = lookouts->pending.items[i];
        if (lookout->has_changed || lookout->is_exposed)
            TRY(follow(thread, lookout));
        if (!lookout_has_news(lookout))
            vec_remove(&lookouts->pending, i, 1);
    }
    lookouts_drop_idle(recorder);
    return 0;
}

void outsiders_review_end(struct recorder *recorder) {
    if (!recorder->writer || !recorder->lookouts->has_doubts)
        return;
    verdicts_settle_doubts(recorder);
    recorder->lookouts->has_doubts = false;
}
