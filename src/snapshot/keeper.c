#include "snapshot/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/debug.h"
#include "base/failpoint.h"
#include "base/tally.h"
#include "base/trace_error.h"
#include "snapshot/courier.h"
#include "snapshot/thinning.h"

#define MILLISECONDS 1000000UL
#define NEVER (1UL << 62)

/* Replay time: before a family's first snapshot, between two, and before one at a crash. */
#define FIRST_GAP_NS (2000 * MILLISECONDS)
#define LEAST_GAP_NS (1000 * MILLISECONDS)
#define LEAST_CRASH_GAP_NS (200 * MILLISECONDS)
#define RETRY_NS (20 * MILLISECONDS)

enum {
    /* Percentages of the time. */
    AIMED_SHARE = 4,
    MOST_SHARE = 5,
    INDEXING_SHARE = 10,
    WRITING_SHARE = 33, /* Of another CPU's. */

    /* Guesses for a family's first: pages beyond the pool wait for the compression. */
    COPY_NS_PER_KIB = 500,
    WRITE_NS_PER_KIB = 1500,
    NS_PER_FILE = 100000,

    NS_PER_EVENT_READ = 100, /* Replay may have to read past those of other families. */

    MOST_SNAPSHOTS = 2048,
    BASE_BYTES = 256 << 20,
    BYTES_PER_SECOND = 8 << 20,
    KEPT_PART_OF_DISK = 10,
    WRITTEN_PART_OF_DISK = 4,
};
#define MOST_BYTES (4UL << 30)

struct keeper {
    struct keeper_options options; /* With the CPUs to write on. */
    bool has_spare_cpu;
    bool is_forced;  /* A test has made the next one due. It has no budget, and is not thinned. */
    bool was_forced; /* The latest. */
    uint64_t start_ns, due_ns, spent_ns, last_series;
    uint64_t ring_bytes, ring_kept_bytes; /* See keeper_set_room. */
    struct courier *courier;

    /* While the courier is busy, the rest is its thread's. */
    struct tracefmt_snapshot_writer *writer;
    struct thinning thinning;
    struct kept_snapshot latest;
    uint64_t kept_bytes; /* The bound. */
    uint64_t rested_ns;
    int count, failure;
    char *failure_message;
    bool is_for_head; /* The latest. */
    uint64_t head_bytes;
    struct tracefmt_error head_failure; /* Its code is 0 if there has been none. */
};

static int open_writer(struct keeper *keeper) {
    const struct keeper_options *options = &keeper->options;
    struct tracefmt_error error;
    if (!keeper->writer &&
        (options->is_ring ? tracefmt_ring_open_snapshots(options->path, &keeper->writer, &error)
                          : tracefmt_snapshot_writer_join(options->path, options->number,
                                                          &keeper->writer, &error)) < 0)
        return error_from_trace(&error);
    return 0;
}

int keeper_open(const struct keeper_options *options, struct keeper **new_keeper) {
    struct keeper *keeper = alloc_zeroed(sizeof *keeper);
    keeper->options = *options;
    keeper->options.share = options->number ? options->share : 1;
    CPU_CLR(options->busy_cpu, &keeper->options.cpus);
    keeper->has_spare_cpu = CPU_COUNT(&keeper->options.cpus) > 0;
    if (!keeper->has_spare_cpu)
        CPU_SET(options->busy_cpu, &keeper->options.cpus);
    int status =
        (options->is_recording && !options->is_ring) || options->number ? 0 : open_writer(keeper);
    if (status < 0) {
        free(keeper);
        return status;
    }
    keeper->start_ns = clock_now_ns();
    keeper->ring_bytes = keeper->ring_kept_bytes = NEVER;
    keeper->courier = courier_create();
    *new_keeper = keeper;
    return 0;
}

/* How long snapshots could hold up the recording now, and stay within their share. */
static uint64_t allowance_ns(const struct keeper *keeper) {
    if (!keeper->options.is_recording || keeper->is_forced)
        return NEVER;
    uint64_t earned_ns = (clock_now_ns() - keeper->start_ns) / 100 * MOST_SHARE;
    return earned_ns - MIN(earned_ns, keeper->spent_ns);
}

static void note_failure(struct keeper *keeper, int status) {
    DEBUG_LOG("no snapshot: %s", error_message());
    if (keeper->failure == 0 && status != -ECANCELED) {
        keeper->failure = status;
        keeper->failure_message = alloc_printf("%s", error_message());
    }
}

static uint64_t charge(struct keeper *keeper, uint64_t began_ns) {
    uint64_t cost_ns = clock_now_ns() - began_ns;
    keeper->spent_ns += cost_ns;
    tallies[TALLY_SNAPSHOT_US] += cost_ns / 1000;
    return cost_ns;
}

/* It is given up if the wait would cost too much. */
static void await_latest(struct keeper *keeper) {
    uint64_t began_ns = clock_now_ns();
    courier_wait(keeper->courier, keeper->was_forced ? NEVER : began_ns + allowance_ns(keeper));
    charge(keeper, began_ns);
}

int keeper_close(struct keeper *keeper) {
    await_latest(keeper);
    courier_destroy(keeper->courier);
    tracefmt_snapshot_writer_close(keeper->writer);
    int result = keeper->failure < 0 ? error_set(-keeper->failure, "%s", keeper->failure_message)
                                     : keeper->count;
    vec_free(&keeper->thinning.kept);
    free(keeper->failure_message);
    free(keeper);
    return result;
}

static bool is_due(struct keeper *keeper, const struct snapshot_pace *pace,
                   enum snapshot_occasion occasion) {
    if (failpoint("snapshot_due"))
        return keeper->is_forced = true;
    if (pace->earlier_ns + pace->replay_ns < FIRST_GAP_NS)
        return false;
    if (occasion == SNAPSHOT_AT_CRASH)
        return pace->replay_ns >= LEAST_CRASH_GAP_NS;
    return pace->replay_ns >= MAX(pace->wait_ns, LEAST_GAP_NS) &&
           !courier_is_busy(keeper->courier) && clock_now_ns() >= keeper->rested_ns;
}

bool keeper_is_due(struct keeper *keeper, struct snapshot_pace *pace,
                   enum snapshot_occasion occasion, uint64_t event) {
    pace->replay_ns += (event - (pace->last_event ?: event)) * NS_PER_EVENT_READ;
    pace->last_event = event;
    if (!is_due(keeper, pace, occasion))
        return false;
    keeper->due_ns = clock_now_ns();
    return true;
}

void keeper_merge(struct snapshot_pace *kept, struct snapshot_pace *gone, uint64_t first_event) {
    if (kept->taken_event > first_event) {
        kept->replay_ns += kept->earlier_ns;
        kept->earlier_ns = kept->wait_ns = 0;
    }
    kept->replay_ns += gone->earlier_ns + gone->replay_ns;
    *gone = (struct snapshot_pace){0};
}

void keeper_put_off(struct keeper *keeper, struct snapshot_pace *pace) {
    pace->wait_ns = pace->replay_ns + MAX(RETRY_NS, charge(keeper, keeper->due_ns) * 100);
    keeper->is_forced = false;
}

static void thin_out(struct keeper *keeper) {
    struct kept_snapshot lost;
    while (thinning_take(&keeper->thinning, keeper->latest.taken_ns,
                         tracefmt_snapshot_writer_bytes(keeper->writer) > keeper->kept_bytes ||
                             keeper->count > MOST_SNAPSHOTS,
                         &lost)) {
        tracefmt_snapshot_remove(keeper->writer, lost.event, lost.thread);
        keeper->count--;
    }
}

static uint64_t aimed_share(const struct keeper *keeper) {
    return keeper->options.is_recording ? AIMED_SHARE : INDEXING_SHARE;
}

/* On the courier's thread. */
static void conclude(void *context, int status) {
    struct keeper *keeper = context;
    if (keeper->is_for_head) {
        keeper->head_bytes += status == 0 ? tracefmt_snapshot_added_bytes(keeper->writer) : 0;
        if (status < 0 && status != -ECANCELED) {
            keeper->head_failure.code = -status;
            snprintf(keeper->head_failure.message, sizeof keeper->head_failure.message, "%s",
                     error_message());
        }
        return;
    }
    keeper->count += status == 0;
    if (status < 0)
        note_failure(keeper, status);
    if (!keeper->latest.series)
        return;
    if (status == 0)
        thinning_add(&keeper->thinning, keeper->latest);
    thin_out(keeper);
    uint64_t worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t share = keeper->has_spare_cpu ? WRITING_SHARE : aimed_share(keeper);
    keeper->rested_ns = keeper->latest.taken_ns + worked_ns * 100 / share;
    DEBUG_LOG("writing took %lu ms; %d snapshots have %lu KiB", worked_ns / MILLISECONDS,
              keeper->count, tracefmt_snapshot_writer_bytes(keeper->writer) >> 10);
}

static int send(struct keeper *keeper, struct survey *survey, uint64_t deadline_ns) {
    TRY(open_writer(keeper));
    struct statvfs disk;
    if (statvfs(keeper->options.path, &disk) != 0)
        return error_from_errno("cannot tell how much room %s has", keeper->options.path);
    uint64_t room = disk.f_blocks ? disk.f_bavail * disk.f_frsize : NEVER;
    room += tracefmt_snapshot_writer_bytes(keeper->writer);
    uint64_t seconds = (clock_now_ns() - keeper->start_ns) / NS_PER_SECOND;
    double share = keeper->options.share;
    keeper->kept_bytes = MIN((uint64_t)(share * BASE_BYTES) + seconds * BYTES_PER_SECOND,
                             (uint64_t)(share * (double)MIN(MOST_BYTES, room / KEPT_PART_OF_DISK)));
    keeper->kept_bytes = MIN(keeper->kept_bytes, keeper->ring_kept_bytes);
    struct delivery delivery = {keeper->writer,
                                keeper->options.cpus,
                                deadline_ns,
                                keeper->is_for_head ? NEVER : room / WRITTEN_PART_OF_DISK,
                                keeper->ring_bytes,
                                conclude,
                                keeper};
    return courier_send(keeper->courier, survey, &delivery);
}

static uint64_t estimate_ns(const struct snapshot_pace *pace, const struct survey *survey) {
    if (survey->bytes <= 2 * pace->last_bytes)
        return pace->last_cost_ns;
    uint64_t parcels = survey->parcels.count, kib = survey->bytes >> 10;
    uint64_t waiting = parcels - MIN(parcels, COURIER_POOL_BYTES / TRACEFMT_CHUNK_BYTES);
    return kib * COPY_NS_PER_KIB +
           waiting * (NS_PER_FILE + kib / (parcels ?: 1) * WRITE_NS_PER_KIB);
}

bool keeper_take(struct keeper *keeper, struct snapshot_pace *pace, enum snapshot_occasion occasion,
                 const struct snapshot_state *state) {
    AUTO_KEEP_ERROR;
    uint64_t gathering_ns = charge(keeper, keeper->due_ns);
    await_latest(keeper);
    keeper->is_for_head = false;
    uint64_t began_ns = clock_now_ns(), allowed_ns = allowance_ns(keeper), needed_ns = 0;
    pace->series = pace->series ?: ++keeper->last_series;
    bool is_at_crash = occasion == SNAPSHOT_AT_CRASH;
    keeper->was_forced = keeper->is_forced;
    if (is_at_crash)
        thinning_note_crash(&keeper->thinning, pace->series, began_ns);

    struct survey survey;
    int status = survey_take(&survey, state, clock_now_ns() + MIN(allowed_ns, SURVEY_PATIENCE_NS));
    bool is_affordable = status == 0 && (needed_ns = estimate_ns(pace, &survey)) <= allowed_ns;
    bool warms_up = is_affordable && !is_at_crash && !keeper->is_forced && keeper->has_spare_cpu &&
                    courier_warm_up(keeper->courier, &survey, &keeper->options.cpus);
    bool is_sent = is_affordable && !warms_up;
    if (is_sent) {
        keeper->latest = (struct kept_snapshot){state->event,
                                                survey_first_thread(&survey),
                                                keeper->is_forced ? 0 : pace->series,
                                                pace->earlier_ns + pace->replay_ns,
                                                began_ns,
                                                is_at_crash ? began_ns : 0};
        /* What is well under way may borrow from the time to come. */
        status = send(keeper, &survey, began_ns + MIN(2 * allowed_ns, NEVER));
    }
    uint64_t cost_ns = gathering_ns + charge(keeper, began_ns);
    DEBUG_LOG("%lu KiB after event %lu: %lu us of %lu allowed", survey.bytes >> 10, state->event,
              cost_ns / 1000, allowed_ns / 1000);
    if (status < 0) {
        courier_wait(keeper->courier, NEVER);
        note_failure(keeper, status);
        is_sent = false;
    }
    if (is_sent) {
        tallies[TALLY_SNAPSHOTS]++;
        pace->earlier_ns += pace->replay_ns;
        pace->replay_ns = 0;
        pace->taken_event = state->event;
        pace->last_cost_ns = cost_ns;
        pace->last_bytes = survey.bytes;
        pace->wait_ns = cost_ns * 100 / aimed_share(keeper);
    } else if (!warms_up) {
        /* One that costs too much waits until it is affordable; one that fails, ever longer. */
        uint64_t lacking_ns = status < 0 ? 0 : (needed_ns - allowed_ns) * 100 / MOST_SHARE;
        pace->wait_ns = pace->replay_ns + MAX(cost_ns * 100 / AIMED_SHARE + lacking_ns,
                                              status < 0 ? pace->replay_ns : 0);
    }
    survey_free(&survey);
    keeper->is_forced = false;
    return is_sent;
}

/* ---- For a ring ---- */

struct tracefmt_snapshot_writer *keeper_writer(const struct keeper *keeper) {
    return keeper->writer;
}

void keeper_set_room(struct keeper *keeper, uint64_t most_bytes, uint64_t kept_bytes) {
    keeper->ring_bytes = most_bytes;
    keeper->ring_kept_bytes = kept_bytes;
}

void keeper_cancel(struct keeper *keeper) {
    courier_wait(keeper->courier, 0);
}

void keeper_begin_heads(struct keeper *keeper) {
    keeper_cancel(keeper);
    keeper->head_bytes = keeper->head_failure.code = 0;
    keeper->count = 0;
    vec_each (kept, &keeper->thinning.kept) /* Some have gone with their laps. */
        if (tracefmt_snapshot_exists(keeper->writer, kept->event, kept->thread))
            keeper->thinning.kept.items[keeper->count++] = *kept;
    keeper->thinning.kept.count = keeper->count;
}

int keeper_take_head(struct keeper *keeper, struct survey *survey) {
    uint64_t began_ns = clock_now_ns();
    courier_wait(keeper->courier, NEVER);
    keeper->is_for_head = true;
    int status = send(keeper, survey, NEVER);
    if (status < 0)
        courier_wait(keeper->courier, NEVER);
    tallies[TALLY_SNAPSHOTS] += status == 0;
    charge(keeper, began_ns);
    return status;
}

int keeper_check_heads(struct keeper *keeper, bool waits) {
    if (!waits && courier_is_busy(keeper->courier))
        return 1;
    courier_wait(keeper->courier, NEVER);
    return keeper->head_failure.code ? error_from_trace(&keeper->head_failure) : 0;
}

uint64_t keeper_head_bytes(const struct keeper *keeper) {
    return keeper->head_bytes;
}

bool keeper_remove_spares(struct keeper *keeper) {
    keeper_cancel(keeper);
    uint64_t bytes = tracefmt_snapshot_writer_bytes(keeper->writer);
    vec_each (kept, &keeper->thinning.kept)
        tracefmt_snapshot_remove(keeper->writer, kept->event, kept->thread);
    keeper->thinning.kept.count = keeper->count = 0;
    return tracefmt_snapshot_writer_bytes(keeper->writer) < bytes;
}
