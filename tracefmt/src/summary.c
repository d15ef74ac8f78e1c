#include "summary.h"

#include "envelope.h"
#include "fail.h"

static const struct tf_envelope_kind summary_file = {TF_SUMMARY_FILE, "REPRSUM\n",
                                                     .body_max = TF_BODY_MAX};

struct body {
    uint64_t complete, events_size, events, ticks, threads, processes, wall_ns;
    int64_t status;
    uint64_t cpu_needs; /* A summary may end before this. */
};

static void tally_effect(struct tf_tally *tally, const struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_SPAWN) {
        tally->summary.threads++;
        tally->summary.processes += effect->spawn.task == effect->spawn.process;
        if (effect->spawn.task == tally->first_task)
            tally->first_task = 0;
    } else if (effect->kind == TRACEFMT_EFFECT_IMAGE && tally->first_task != 0 &&
               effect->image.task == tally->first_task) {
        /* Another thread's exec ended the leader and took its id: the process lives on. */
        tally->summary.status = -1;
    } else if (effect->kind == TRACEFMT_EFFECT_CPU_NEEDS) {
        tally->cpu_needs |= effect->cpu_needs.features;
    }
}

void tf_tally_add(struct tf_tally *tally, const struct tracefmt_event *event) {
    struct tracefmt_summary *summary = &tally->summary;
    summary->events++;
    summary->ticks += event->ticks;
    if (event->wall_ns > summary->wall_ns)
        summary->wall_ns = event->wall_ns;
    if (event->kind == TRACEFMT_EVENT_START) {
        if (summary->processes == 0 || event->task == tally->first_task)
            tally->first_task = summary->processes ? 0 : event->task;
        summary->threads++;
        summary->processes++;
    } else if (event->kind == TRACEFMT_EVENT_EXIT && event->task == tally->first_task) {
        summary->status = event->result;
    }
    for (size_t i = 0; i < event->effect_count; i++)
        tally_effect(tally, &event->effects[i]);
}

int tf_summary_write(const struct tf_folder *folder, const struct tf_tally *tally,
                     uint64_t events_size, struct tracefmt_error *error) {
    const struct tracefmt_summary *summary = &tally->summary;
    struct body body = {
        .complete = summary->complete,
        .events_size = events_size,
        .events = summary->events,
        .ticks = summary->ticks,
        .threads = summary->threads,
        .processes = summary->processes,
        .wall_ns = summary->wall_ns,
        .status = summary->status,
        .cpu_needs = tally->cpu_needs,
    };
    uint64_t checksum;
    return tf_envelope_write(folder, &summary_file, &body, sizeof body, &checksum, error);
}

int tf_summary_read(const struct tf_folder *folder, struct tf_tally *tally, uint64_t *events_size,
                    struct tracefmt_error *error) {
    struct tf_envelope envelope;
    int status = tf_envelope_read(folder, &summary_file, &envelope, error);
    struct body body = {0};
    bool is_short = tf_cursor_left(&envelope.body) < sizeof body;
    tf_take_copy(&envelope.body, &body, is_short ? offsetof(struct body, cpu_needs) : sizeof body);
    free(envelope.bytes);
    if (status < 0)
        return status;
    if (envelope.body.failed)
        return tf_fail_damaged(error, folder->path, TF_SUMMARY_FILE, TF_BODY_OFFSET,
                               "its fields are malformed");
    *events_size = body.events_size;
    tally->cpu_needs = body.cpu_needs;
    tally->summary = (struct tracefmt_summary){
        .complete = body.complete != 0,
        .events = body.events,
        .ticks = body.ticks,
        .threads = body.threads,
        .processes = body.processes,
        .wall_ns = body.wall_ns,
        .status = body.status,
    };
    return 0;
}
