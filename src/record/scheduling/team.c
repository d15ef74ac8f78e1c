#include "record/scheduling/team.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/tally.h"
#include "record/events/draft.h"
#include "record/files/outsiders.h"

struct team {
    team_job *job;
    team_parting *part;
    unsigned most_lanes;
    struct common_lock lock;
    size_t arrivals;     /* At await_all. */
    struct error *error; /* For the recorder's `failure`. */
};

void team_clear_lane(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    for (size_t i = recorder->threads.count; i-- > 0;)
        if (recorder->threads.items[i]->lane == lane)
            thread_remove(recorder->threads.items[i]);
    tracer_finish(&lane->tracer);
}

static void await_all(struct recorder *recorder, size_t round) {
    recorder->team->arrivals++;
    common_lock_announce_change();
    vec_each (lane, &recorder->lanes)
        tracer_nudge(&(*lane)->tracer);
    while (recorder->team->arrivals < round * recorder->lanes.count)
        common_lock_await_change();
}

/* After a failure the others may be anywhere, and their next event fails too. */
static void work(struct lane *lane, int status) {
    struct recorder *recorder = lane->recorder;
    if (status == 0)
        status = recorder->team->job(lane);
    if (status < 0 && !recorder->failure) {
        recorder->failure = status;
        recorder->team->error = error_save();
        draft_fail(recorder, status);
    }
    recorder->draft.thread = NULL;
    lane_rest(lane);
    await_all(recorder, 1);
    if (!recorder->failure)
        outsiders_review_end(recorder);
    recorder->team->part(lane);
    await_all(recorder, 2); /* Until then one may need another's thread for an errand. */
    team_clear_lane(lane);
    await_all(recorder, 3);
    common_lock_leave();
}

static void *run_lane(void *argument) {
    struct lane *lane = argument;
    common_lock_join(&lane->recorder->team->lock);
    work(lane, tracer_start_timer(&lane->tracer));
    engine_destroy(lane->engine); /* Saving its translations can take a while. */
    return NULL;
}

bool team_can_grow(const struct recorder *recorder) {
    return recorder->lanes.count < recorder->team->most_lanes && !recorder->failure &&
           !recorder->is_leaving;
}

static unsigned next_cpu(const struct recorder *recorder) {
    unsigned cpu = recorder->lanes.items[recorder->lanes.count - 1]->cpu;
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, &recorder->lane_cpus));
    return cpu;
}

static bool start_thread(struct lane *lane) {
    enum { STACK_BYTES = 8 << 20 };
    pthread_attr_t attributes;
    sigset_t blocked;
    cpu_set_t cpus = {0};
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    CPU_SET(lane->cpu, &cpus);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &blocked);
    pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool has_started = !failpoint("start_lane") &&
                       pthread_create(&lane->tracer.thread, &attributes, run_lane, lane) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

/* Where the machine has no room for another, those that there are will do. */
struct lane *team_start_lane(struct recorder *recorder) {
    if (!team_can_grow(recorder))
        return NULL;
    if (!common_lock_is_joined())
        common_lock_join(&recorder->team->lock);
    struct lane *lane = lane_add(recorder, next_cpu(recorder));
    if (engine_create_sibling(recorder->engine, lane->cpu, &lane->tracer, &lane->engine) < 0 ||
        !start_thread(lane)) {
        engine_destroy(lane->engine);
        free(lane);
        recorder->team->most_lanes = --recorder->lanes.count;
        return NULL;
    }
    tracer_add_sibling(&recorder_first_lane(recorder)->tracer, &lane->tracer);
    tallies[TALLY_FURTHER_LANES]++;
    return lane;
}

int team_run(struct recorder *recorder, team_job *job, team_parting *part) {
    enum { DESCRIPTORS_FOR_A_LANE = 256 }; /* Its translations keep up to half of these. */
    enum { ADDRESSES_FOR_A_LANE = 1 << 29 };
    struct rlimit addresses;
    getrlimit(RLIMIT_AS, &addresses);
    uint64_t affordable = MIN((uint64_t)sysconf(_SC_OPEN_MAX) / DESCRIPTORS_FOR_A_LANE,
                              addresses.rlim_cur / ADDRESSES_FOR_A_LANE);
    AUTO_FREE struct team *team = recorder->team = alloc_zeroed(sizeof *team);
    *team = (struct team){job,
                          part,
                          recorder->chaos ? 1 : MIN(recorder->options->lanes, affordable),
                          COMMON_LOCK_INITIALIZER,
                          0,
                          NULL};
    work(recorder_first_lane(recorder), 0);
    for (size_t i = 1; i < recorder->lanes.count; i++)
        pthread_join(recorder->lanes.items[i]->tracer.thread, NULL);
    if (recorder->failure)
        error_restore(&team->error);
    recorder->team = NULL;
    return recorder->failure;
}
