#include "record/state/lane.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/state/recorder.h"

#define each_other(other, lane)                                                                    \
    vec_each (other, &(lane)->recorder->lanes)                                                     \
        if (*(other) != (lane))

struct lane *lane_add(struct recorder *recorder, unsigned cpu) {
    struct lane lane = {recorder, recorder->lanes.count, cpu, .tracer.is_live = true};
    return vec_push(&recorder->lanes, alloc_copy(&lane, sizeof lane));
}

static bool clash(enum standing one, enum standing other) {
    return one != STANDING_RESTING && other != STANDING_RESTING &&
           (one == STANDING_ALONE || other == STANDING_ALONE);
}

static void set_standing(struct lane *lane, enum standing standing) {
    lane->standing = standing;
    lane->changed_ns = clock_now_ns();
    if (lane->recorder->waiting_lanes.count > 0)
        common_lock_announce_change();
}

void lane_rest(struct lane *lane) {
    if (lane->standing != STANDING_RESTING)
        set_standing(lane, STANDING_RESTING);
}

static bool clears_the_way(struct lane *lane) {
    bool is_clear = true;
    each_other (other, lane) {
        if (clash((*other)->standing, lane->wanted)) {
            tracer_nudge(&(*other)->tracer);
            is_clear = false;
        }
    }
    return is_clear;
}

int lane_stand(struct lane *lane, enum standing standing, uint64_t kept_ns) {
    struct recorder *recorder = lane->recorder;
    lane_rest(lane);
    lane->wanted = standing;
    vec_push(&recorder->waiting_lanes, lane);
    while (!recorder->failure &&
           !(recorder->waiting_lanes.items[0] == lane && clears_the_way(lane)))
        common_lock_await_change();
    vec_take_out(&recorder->waiting_lanes, lane);
    lane->wanted = STANDING_RESTING;
    if (recorder->failure)
        return error_set(ECANCELED, "another lane has failed");
    set_standing(lane, standing);
    lane->kept_ns = kept_ns;
    shortcut_note_company(lane->engine, standing == STANDING_BESIDE);
    /* SIGCHLD does not tell the lanes apart, and a seed must give the same turns. */
    lane->tracer.may_use_leads =
        lane->number == 0 && standing == STANDING_ALONE && !recorder->chaos;
    return 0;
}

bool lane_is_alone(const struct lane *lane) {
    return lane->standing == STANDING_ALONE || lane->recorder->lanes.count == 1;
}

bool lane_is_in_the_way(const struct lane *lane) {
    const struct recorder *recorder = lane->recorder;
    return recorder->waiting_lanes.count > 0 &&
           clash(lane->standing, recorder->waiting_lanes.items[0]->wanted);
}

bool lane_must_give_way(const struct lane *lane) {
    return lane_is_in_the_way(lane) && clock_now_ns() - lane->changed_ns >= lane->kept_ns;
}

bool lane_has_neighbours(const struct lane *lane) {
    each_other (other, lane)
        if ((*other)->tracer.tasks.count > 0)
            return true;
    return false;
}

bool lane_has_had_quiet(const struct lane *lane, uint64_t since_ns) {
    each_other (other, lane)
        if ((*other)->standing != STANDING_RESTING || (*other)->changed_ns > since_ns)
            return false;
    return lane->recorder->waiting_lanes.count == 0;
}

static bool may_be_running(const struct lane *lane, const struct space *space) {
    return lane->standing != STANDING_RESTING && lane->current &&
           (lane->current->task->space == space || shortcut_turns(lane->engine) > 1);
}

bool lane_shares_object(const struct lane *lane, const struct object *object, bool runs) {
    const struct recorder *recorder = lane->recorder;
    if (recorder->lanes.count == 1)
        return false;
    object_each_view (view, object)
        if (view->space->lane != lane->number &&
            (!runs || may_be_running(recorder->lanes.items[view->space->lane], view->space)))
            return true;
    return false;
}
