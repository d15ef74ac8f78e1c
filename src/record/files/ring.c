#include "record/files/ring.h"

#include <errno.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/failpoint.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "record/events/draft.h"
#include "record/files/objects.h"
#include "record/files/snapshots.h"
#include "snapshot/lap.h"

#define MILLISECONDS 1000000UL
#define MEBIBYTE (1UL << 20)

#define REVIEW_GAP_NS (1 * MILLISECONDS)
#define SWEEP_GAP_NS (1000 * MILLISECONDS)
#define SHORTEST_LAP_NS (100 * MILLISECONDS)
#define LONGEST_HOLDUP_NS (10 * MILLISECONDS) /* Of the program, for many small families. */
#define RETRY_NS (20 * MILLISECONDS)

/* How long a lap may wait for a family: at all, and once the ring is over its size. */
#define PATIENCE_NS (5000 * MILLISECONDS)
#define PATIENCE_IF_FULL_NS (500 * MILLISECONDS)

/* A cap is put to the test at these times. Until the last, one that is too small is refused. */
static const uint64_t trials_ns[] = {1000 * MILLISECONDS, 5000 * MILLISECONDS};
#define REFUSING_NS (15000 * MILLISECONDS)

#define LEAST_EVENT_BYTES (4 * MEBIBYTE) /* A few frames. */
#define QUICKLY_WRITTEN_BYTES (4 * MEBIBYTE)

enum {
    LAPS_PER_TIME = 4,
    LAPS_PER_SIZE = 8,
    SHORT_LAPS_PER_SIZE = 64,
    MARGINS_PER_SIZE = 32,
    AIMED_TIME_PER_COST = 25,
    LEAST_TIME_PER_COST = 10,
    LEAST_TRIES = 20, /* On a busy machine, time can pass with no chance for the program. */
};

struct ring {
    VEC(uint64_t) cuts_ns; /* When each lap but the oldest was cut. */
    uint64_t review_ns, sweep_ns, retry_ns;
    size_t trials;
    bool has_warned;
    bool is_forced;   /* A test has made a lap due. It gets one family at each review. */
    bool is_retrying; /* The last lap has failed, so the next leaves the program less time. */

    /* Of the latest lap. */
    uint64_t cut_ns, cut_event, cost_ns;
    uint64_t added_bytes,
        seen_bytes;        /* Of events and files: since the cut, and at the last look. */
    uint64_t growth_bytes; /* What its snapshots added. */

    /* Of the one under way. The recorder has it too, until it is cut. */
    struct lap *lap;
    uint64_t progress_ns, surveyed_bytes, last_bytes;
    unsigned idle_reviews;
    bool had_all_room; /* No lap was left to drop when it began. */
    pid_t woken;       /* A thread that can soon say which shared pages are in use, or 0. */
    char *obstacle;    /* Why a family's snapshot has failed, or NULL. */
};

/* ---- Room ---- */

static struct tracefmt_snapshot_writer *snapshots_of(const struct recorder *recorder) {
    return keeper_writer(recorder->snapshots.keeper);
}

static uint64_t snapshot_bytes(const struct recorder *recorder) {
    return tracefmt_snapshot_writer_bytes(snapshots_of(recorder));
}

static uint64_t other_bytes(const struct recorder *recorder) {
    struct tracefmt_ring_usage usage = tracefmt_ring_usage(recorder->writer);
    return usage.event_bytes + usage.file_bytes;
}

/* Whether the ring would be over its size with that much more. */
static bool lacks_room(const struct recorder *recorder, uint64_t bytes) {
    uint64_t cap = recorder->options->most_bytes;
    return cap && other_bytes(recorder) + snapshot_bytes(recorder) + bytes > cap;
}

/* For the frames that are on their way. */
static uint64_t margin_bytes(const struct recorder *recorder) {
    return MAX(recorder->options->most_bytes / MARGINS_PER_SIZE, MEBIBYTE);
}

static uint64_t mapped_bytes(const struct recorder *recorder) {
    uint64_t bytes = 0;
    vec_each (file, &recorder->objects)
        if ((*file)->object.views && !(*file)->object.is_mutable)
            bytes += (*file)->object.size;
    return MIN(bytes, tracefmt_ring_usage(recorder->writer).file_bytes);
}

/* After a burst of events or files, only a new head lets the ring get back within its size. */
static void give_snapshots_room(struct recorder *recorder, bool is_for_head) {
    uint64_t cap = recorder->options->most_bytes, taken = other_bytes(recorder);
    if (is_for_head && recorder->ring->cuts_ns.count == 0)
        taken = MIN(taken, mapped_bytes(recorder) + cap / 4);
    if (cap)
        keeper_set_room(recorder->snapshots.keeper, cap - MIN(cap, taken), cap / 4);
}

static int drop_laps(struct recorder *recorder, uint64_t now_ns, uint64_t wanted_bytes) {
    struct ring *ring = recorder->ring;
    struct tracefmt_error error;
    uint64_t kept_ns = recorder->options->kept_ns;
    while (ring->cuts_ns.count > 0 && ((kept_ns && now_ns >= *ring->cuts_ns.items + kept_ns) ||
                                       lacks_room(recorder, wanted_bytes))) {
        if (tracefmt_ring_drop_lap(recorder->writer, snapshots_of(recorder), &error) < 0)
            return error_from_trace(&error);
        vec_remove(&ring->cuts_ns, 0, 1);
        DEBUG_LOG("a lap is dropped, and %zu are left", ring->cuts_ns.count + 1);
    }
    return 0;
}

static void end_lap(struct recorder *recorder) {
    struct ring *ring = recorder->ring;
    if (ring->lap)
        keeper_cancel(recorder->snapshots.keeper);
    lap_free(ring->lap, recorder->writer);
    ring->lap = recorder->lap = NULL;
}

/* A program that has been running for a while is worth more than its trace. */
static int give_up(struct recorder *recorder, const char *cause) {
    end_lap(recorder);
    if (clock_now_ns() - recorder->start_ns > REFUSING_NS) {
        draft_cut_trace_short(recorder, cause);
        return 0;
    }
    recorder->outcome->started = false;
    return error_set(EFBIG, "%s", cause);
}

/* A new head is written beside the old one, and a quarter of the ring is for events. */
static int refuse_size(struct recorder *recorder, uint64_t head_bytes) {
    uint64_t needed = MAX((mapped_bytes(recorder) + 2 * head_bytes) / 3 * 4 + LEAST_EVENT_BYTES,
                          recorder->options->most_bytes / 4 * 5);
    AUTO_FREE char *cause =
        alloc_printf("--max-size is too small for a snapshot of the program and the files that it "
                     "maps; it needs %luM",
                     howmany(needed, MEBIBYTE));
    return give_up(recorder, cause);
}

/* ---- A new lap ---- */

/* Costly laps are longer, which keeps more than was asked for. */
static uint64_t lap_length_ns(const struct recorder *recorder) {
    uint64_t kept_ns = recorder->options->kept_ns, cost_ns = recorder->ring->cost_ns;
    uint64_t aimed_ns =
        MIN(MAX(kept_ns / LAPS_PER_TIME, cost_ns * AIMED_TIME_PER_COST), kept_ns / 2);
    return MAX(aimed_ns, MAX(cost_ns * LEAST_TIME_PER_COST, SHORTEST_LAP_NS));
}

static bool is_lap_due(const struct recorder *recorder, uint64_t now_ns) {
    const struct ring *ring = recorder->ring;
    uint64_t kept_ns = recorder->options->kept_ns, cap = recorder->options->most_bytes;
    if (recorder->event_count == ring->cut_event)
        return false;
    if (ring->is_forced || (kept_ns && now_ns - ring->cut_ns >= lap_length_ns(recorder)))
        return true;
    bool is_last_chance = ring->cuts_ns.count == 0 &&
                          lacks_room(recorder, ring->growth_bytes + 2 * margin_bytes(recorder));
    return cap &&
           (ring->added_bytes >= cap / (is_last_chance ? SHORT_LAPS_PER_SIZE : LAPS_PER_SIZE) ||
            (ring->trials < ARRAY_LENGTH(trials_ns) &&
             now_ns - recorder->start_ns >= trials_ns[ring->trials]));
}

static int begin_lap(struct recorder *recorder, uint64_t now_ns) {
    struct ring *ring = recorder->ring;
    objects_set_aside_unused(recorder);
    ring->progress_ns = now_ns;
    ring->idle_reviews = 0;
    ring->had_all_room = ring->cuts_ns.count == 0;
    ring->cost_ns = ring->surveyed_bytes = ring->last_bytes = 0;
    keeper_begin_heads(recorder->snapshots.keeper);
    TRY(lap_begin(recorder->writer, snapshots_of(recorder), &recorder->outline,
                  now_ns - recorder->start_ns, &ring->lap));
    recorder->lap = ring->lap;
    return 0;
}

static void note_obstacle(struct ring *ring, const char *text) {
    DEBUG_LOG("a lap must wait: %s", text);
    free(ring->obstacle);
    ring->obstacle = alloc_printf("%s", text);
}

static void put_off(struct ring *ring, uint64_t began_ns, uint64_t least_ns) {
    uint64_t now_ns = clock_now_ns(), wait_ns = (now_ns - began_ns) * LEAST_TIME_PER_COST;
    ring->retry_ns = MAX(ring->retry_ns, now_ns + MAX(wait_ns, least_ns));
}

/* Only a stopped thread can ask the kernel about shared memory. */
static void wake_helper(struct ring *ring, const struct snapshot_state *state) {
    struct thread *sleeper = NULL;
    vec_each (each, &state->threads) {
        struct thread *thread = each->task->owner;
        if (each->can_inject)
            return;
        if (thread->state == THREAD_IN_CALL && thread->call.may_block)
            sleeper = sleeper ?: thread;
    }
    if (sleeper)
        call_wake(sleeper);
    ring->woken = sleeper ? sleeper->id : 0;
}

static void add_family(struct recorder *recorder, const struct snapshot_state *state) {
    struct ring *ring = recorder->ring;
    uint64_t began_ns = clock_now_ns();
    struct survey survey;
    give_snapshots_room(recorder, true);
    int status = survey_take(&survey, state, UINT64_MAX);
    ring->woken = 0;
    if (status == -ENODATA)
        wake_helper(ring, state);
    if (status == 0) {
        ring->surveyed_bytes += ring->last_bytes = survey.bytes;
        status = keeper_take_head(recorder->snapshots.keeper, &survey);
    }
    if (status == 0) {
        lap_add_family(ring->lap, &survey);
        ring->progress_ns = clock_now_ns();
    } else {
        note_obstacle(ring, error_message());
        put_off(ring, began_ns, RETRY_NS);
    }
    survey_free(&survey);
}

static bool is_missing(const struct ring *ring, const struct thread *thread) {
    return thread->state != THREAD_ENDED && thread_traced_space(thread) &&
           !lap_has_thread(ring->lap, thread->id);
}

/* Returns whether the lap has them all. */
static bool add_families(struct lane *lane, bool hurries) {
    struct recorder *recorder = lane->recorder;
    struct ring *ring = recorder->ring;
    struct keeper *keeper = recorder->snapshots.keeper;
    struct map tried = {0};
    uint64_t began_ns = clock_now_ns();
    bool has_all = true, has_added = false;
    vec_each (entry, &recorder->threads) {
        struct thread *thread = *entry;
        if (is_missing(ring, thread) && thread->state == THREAD_UNRECORDED)
            lap_add_unrecorded(ring->lap, thread->id);
        if (!is_missing(ring, thread))
            continue;
        const struct family *family = thread_traced_space(thread)->family;
        if (!map_get(&tried, (uintptr_t)family)) {
            map_put(&tried, (uintptr_t)family, true);
            bool is_late =
                !hurries &&
                (ring->is_forced ? has_added : clock_now_ns() - began_ns > LONGEST_HOLDUP_NS);
            if (is_late || lap_is_spoilt(ring->lap) ||
                keeper_check_heads(keeper, hurries || ring->is_forced ||
                                               ring->last_bytes <= QUICKLY_WRITTEN_BYTES)) {
                ring->review_ns = clock_now_ns() + (is_late ? LONGEST_HOLDUP_NS : REVIEW_GAP_NS);
                has_all = false;
                break;
            }
            struct snapshot_state state = {.event = recorder->event_count};
            uint64_t gathering_ns = clock_now_ns();
            if (snapshots_gather_family(&state, recorder, family))
                add_family(recorder, &state);
            else /* It may have stopped many threads for nothing. */
                put_off(ring, gathering_ns, 0);
            has_added = !is_missing(ring, thread);
            snapshots_end_gathering(&state, recorder);
        }
        has_all &= !is_missing(ring, thread);
    }
    map_free(&tried);
    return has_all && !lap_is_spoilt(ring->lap);
}

/* Every family has stopped since the lap began, so none has yet to log a mapping of a file that was
 * set aside then. A mutable object that no family has brought is of no more use either. */
static int cut(struct recorder *recorder) {
    struct ring *ring = recorder->ring;
    vec_each (entry, &recorder->objects) {
        struct file_object *file = *entry;
        bool is_needed = !file->object.is_mutable &&
                         (file->object.views || !(file->outdated || file->is_set_aside));
        if (lap_add_object(ring->lap, file->object.id, is_needed) && !is_needed)
            objects_outdate(recorder, file);
    }
    const struct tracefmt_effect marks[] = {
        EFFECT(TIMING, .size = 0),
        EFFECT(CPU_NEEDS, .cpu_needs.features = recorder->draft.cpu_needs),
        EFFECT(CHAOS, .chaos.seed = recorder->options->seed),
    };
    TRY(lap_cut(ring->lap, recorder->first ? recorder->first->id : 0, marks,
                ARRAY_LENGTH(marks) - !recorder->chaos));
    if (lap_is_spoilt(ring->lap))
        return 0;
    recorder->lap = NULL;
    snapshots_start_afresh(recorder);
    ring->cut_ns = clock_now_ns();
    ring->cut_event = recorder->event_count;
    ring->added_bytes = 0;
    return 0;
}

static int commit(struct recorder *recorder, uint64_t now_ns) {
    struct ring *ring = recorder->ring;
    TRY(lap_commit(ring->lap));
    end_lap(recorder);
    vec_push(&ring->cuts_ns, ring->cut_ns);
    ring->is_retrying = ring->is_forced = false;
    ring->growth_bytes = keeper_head_bytes(recorder->snapshots.keeper);
    while (ring->trials < ARRAY_LENGTH(trials_ns) &&
           now_ns - recorder->start_ns >= trials_ns[ring->trials])
        ring->trials++;
    DEBUG_LOG("a lap begins after event %lu: %lu KiB more, %lu us", ring->cut_event,
              ring->growth_bytes >> 10, ring->cost_ns / 1000);
    TRY(drop_laps(recorder, clock_now_ns(), margin_bytes(recorder)));
    uint64_t state_bytes = mapped_bytes(recorder) + snapshot_bytes(recorder);
    return ring->cuts_ns.count == 0 && recorder->options->most_bytes &&
                   state_bytes + margin_bytes(recorder) > recorder->options->most_bytes
               ? refuse_size(recorder, ring->surveyed_bytes)
               : 0;
}

/* A head that has found no room gets more, for as long as there is any to be had. */
static int note_failed_head(struct recorder *recorder, int status) {
    struct ring *ring = recorder->ring;
    uint64_t cap = recorder->options->most_bytes;
    if (status != -ENOBUFS) {
        AUTO_FREE char *cause =
            alloc_printf("cannot write the snapshot that the ring needs: %s", error_message());
        return give_up(recorder, cause);
    }
    end_lap(recorder);
    if (!keeper_remove_spares(recorder->snapshots.keeper) && ring->had_all_room)
        return refuse_size(recorder, ring->surveyed_bytes);
    ring->growth_bytes = MIN(MAX(2 * ring->growth_bytes, cap / 4), cap);
    ring->added_bytes = cap;
    ring->is_retrying = true;
    ring->retry_ns = ring->cut_event = 0;
    return 0;
}

static int note_stuck_lap(struct recorder *recorder, uint64_t now_ns) {
    struct ring *ring = recorder->ring;
    bool is_full = ring->cuts_ns.count == 0 && lacks_room(recorder, 0);
    if (++ring->idle_reviews < LEAST_TRIES ||
        now_ns < ring->progress_ns + (is_full ? PATIENCE_IF_FULL_NS : PATIENCE_NS))
        return 0;
    const char *obstacle = ring->obstacle ?: "a thread stays in a call that may be changing it";
    AUTO_FREE char *cause = alloc_printf("the program's state cannot be saved: %s", obstacle);
    if (is_full) {
        AUTO_FREE char *full = alloc_printf("--max-size is reached, and %s", cause);
        return give_up(recorder, full);
    }
    if (!ring->has_warned)
        log_message("warning: the trace keeps its beginning for as long as %s", cause);
    ring->has_warned = true;
    end_lap(recorder);
    ring->retry_ns = now_ns + PATIENCE_NS;
    return 0;
}

static int advance_lap(struct lane *lane, uint64_t now_ns, bool hurries) {
    struct recorder *recorder = lane->recorder;
    struct ring *ring = recorder->ring;
    if (recorder->lap && !lane_is_alone(lane)) {
        lane->owes_head = hurries || keeper_check_heads(recorder->snapshots.keeper, false) <= 0;
        return 0;
    }
    uint64_t worked_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (recorder->lap && add_families(lane, hurries))
        TRY(cut(recorder));
    int is_writing = keeper_check_heads(recorder->snapshots.keeper, hurries || ring->is_forced);
    /* On a busy machine, the wait for a CPU is no cost of ours. */
    ring->cost_ns +=
        MIN(clock_now_ns() - now_ns, clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - worked_ns);
    if (is_writing < 0)
        return note_failed_head(recorder, is_writing);
    if (is_writing) {
        ring->progress_ns = now_ns;
        return 0;
    }
    if (!lap_is_spoilt(ring->lap))
        return recorder->lap ? note_stuck_lap(recorder, now_ns) : commit(recorder, now_ns);
    DEBUG_LOG("a lap is spoilt");
    end_lap(recorder);
    if (ring->is_retrying)
        ring->retry_ns = now_ns + ring->cost_ns * LEAST_TIME_PER_COST;
    ring->is_retrying = true;
    return 0;
}

/* The first event has the program's image, or all of its memory. */
static int start(struct recorder *recorder) {
    recorder->ring = alloc_zeroed(sizeof *recorder->ring);
    recorder->ring->cut_ns = recorder->start_ns;
    TRY(draft_flush(recorder));
    if (!recorder->writer) /* The failure has been deferred. */
        return 0;
    uint64_t head_bytes = tracefmt_ring_usage(recorder->writer).event_bytes;
    recorder->ring->seen_bytes = other_bytes(recorder);
    return lacks_room(recorder, head_bytes + LEAST_EVENT_BYTES) ? refuse_size(recorder, head_bytes)
                                                                : 0;
}

/* A lap's worth has come while the head is being written. More would take the head's room. */
static bool is_behind(const struct recorder *recorder) {
    uint64_t cap = recorder->options->most_bytes;
    return cap && !recorder->lap && recorder->ring->added_bytes >= cap / LAPS_PER_SIZE;
}

static bool has_helper(const struct lane *lane) {
    const struct thread *thread = lane->current;
    return thread && thread->id == lane->recorder->ring->woken && thread->state == THREAD_READY &&
           thread->call.phase != CALL_INTERRUPTED;
}

int ring_review(struct lane *lane) {
    struct recorder *recorder = lane->recorder;
    bool has_asked = lane->owes_head;
    lane->owes_head = false;
    if (!recorder->writer || !record_keeps_ring(recorder->options))
        return 0;
    if (!recorder->ring)
        return start(recorder);
    struct ring *ring = recorder->ring;
    uint64_t now_ns = clock_now_ns();
    ring->is_forced |= failpoint("lap_due");
    if (now_ns < ring->review_ns && !has_helper(lane) && !ring->is_forced && !has_asked)
        return 0;
    ring->review_ns = now_ns + REVIEW_GAP_NS;
    if (now_ns >= ring->sweep_ns) {
        tracefmt_ring_sweep(recorder->writer, snapshots_of(recorder));
        ring->sweep_ns = now_ns + SWEEP_GAP_NS;
    }
    ring->added_bytes += MAX(other_bytes(recorder), ring->seen_bytes) - ring->seen_bytes;
    bool is_due = !ring->lap && is_lap_due(recorder, now_ns);
    uint64_t reserve = ring->growth_bytes + ring->growth_bytes / 4;
    if (!is_due)
        reserve = MIN(reserve, recorder->options->most_bytes / LAPS_PER_SIZE);
    TRY(drop_laps(recorder, now_ns, margin_bytes(recorder) + (ring->lap ? 0 : reserve)));
    bool is_full = lacks_room(recorder, margin_bytes(recorder));
    if (now_ns >= ring->retry_ns || has_helper(lane) || (is_due && is_full)) {
        if (is_due)
            TRY(begin_lap(recorder, now_ns));
        if (ring->lap)
            TRY(advance_lap(lane, now_ns, is_full || ring->is_retrying || is_behind(recorder)));
    }
    if (recorder->writer) {
        ring->seen_bytes = other_bytes(recorder);
        give_snapshots_room(recorder, false);
    }
    return 0;
}

bool ring_is_making_lap(const struct recorder *recorder) {
    return recorder->ring && recorder->ring->lap;
}

void ring_finish(struct recorder *recorder) {
    AUTO_KEEP_ERROR;
    struct ring *ring = recorder->ring;
    if (!ring)
        return;
    end_lap(recorder);
    if (draft_flush(recorder) == 0 && recorder->writer) {
        /* A failure only leaves more of the trace. */
        drop_laps(recorder, recorder->start_ns + recorder->outline.times.latest_ns, 0);
        tracefmt_ring_sweep(recorder->writer, snapshots_of(recorder));
    }
    vec_free(&ring->cuts_ns);
    free(ring->obstacle);
    free(ring);
    recorder->ring = NULL;
}
