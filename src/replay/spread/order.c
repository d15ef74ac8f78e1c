#include "replay/spread/order.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"

void order_start(struct order *order, const struct plan *plan, const struct replay_options *options,
                 const struct crew_job *job, struct shown *shown) {
    *order = (struct order){plan, options, job, shown, .said_event = shown->event};
    order->queues = alloc_zeroed(plan->pieces.count * sizeof *order->queues);
    for (size_t i = 0; i < plan->pieces.count; i++)
        order->queues[i].reached = plan->pieces.items[i].first_event;
}

void order_free(struct order *order) {
    for (size_t i = 0; i < order->plan->pieces.count; i++)
        vec_free(&order->queues[i].bytes);
    free(order->queues);
    vec_free(&order->open);
}

static struct note note_at(const struct queue *queue, size_t offset) {
    struct note note;
    memcpy(&note, queue->bytes.items + offset, sizeof note);
    return note;
}

void order_add(struct order *order, size_t piece, const void *bytes, size_t size) {
    struct queue *queue = &order->queues[piece];
    if (queue->shown > queue->bytes.count / 2) {
        vec_remove(&queue->bytes, 0, queue->shown);
        queue->whole -= queue->shown;
        queue->shown = 0;
    }
    memcpy(vec_extend(&queue->bytes, size), bytes, size);
    order->held_bytes += size;
    while (queue->bytes.count - queue->whole >= sizeof(struct note)) {
        struct note note = note_at(queue, queue->whole);
        if (queue->bytes.count - queue->whole - sizeof note < note.text.size)
            break;
        if (note.kind == NOTE_DONE) {
            queue->is_done = true;
            order->held_bytes -= queue->bytes.count - queue->whole;
            queue->bytes.count = queue->whole;
            break;
        }
        queue->has_diverged |= note.kind == NOTE_DIVERGENCE;
        queue->reached = MAX(queue->reached, note.text.event);
        queue->whole += sizeof note + note.text.size;
    }
}

/* Of two at one event, that with a note goes first. */
static uint64_t rank_of(const struct queue *queue) {
    return queue_has_note(queue) ? 2 * note_at(queue, queue->shown).text.event
                                 : 2 * queue->reached + 1;
}

/* Sets `awaited`, and returns false if there is none. */
static bool find_earliest(struct order *order) {
    uint64_t least = UINT64_MAX;
    for (size_t i = 0;;) {
        if (i == order->open.count) {
            if (order->opened == order->plan->pieces.count ||
                order->plan->pieces.items[order->opened].first_event > least / 2)
                return least < UINT64_MAX;
            vec_push(&order->open, order->opened++);
        }
        struct queue *queue = &order->queues[order->open.items[i]];
        if (queue->is_done && !queue_has_note(queue)) {
            vec_free(&queue->bytes);
            vec_remove(&order->open, i, 1);
            continue;
        }
        if (rank_of(queue) < least) {
            least = rank_of(queue);
            order->awaited = order->open.items[i];
        }
        i++;
    }
}

int order_show(struct order *order) {
    while (find_earliest(order) && queue_has_note(&order->queues[order->awaited])) {
        struct queue *queue = &order->queues[order->awaited];
        struct note note = note_at(queue, queue->shown);
        const char *bytes = queue->bytes.items + queue->shown + sizeof note;
        queue->shown += sizeof note + note.text.size;
        order->held_bytes -= sizeof note + note.text.size;
        if (note.kind == NOTE_OUTPUT) {
            int status = order->job->hear
                             ? order->job->hear(order->job->context, note.text, bytes)
                             : echo_show(&order->echo, order->shown, order->options->mark_output,
                                         note.text, bytes);
            TRY(error_prepend(status, "cannot replay event %lu", note.text.event));
        } else if (!order->said_event || note.text.event > order->said_event ||
                   note.kind == NOTE_DIVERGENCE) {
            log_relay(bytes, note.text.size);
            order->shown->event = MAX(order->shown->event, note.text.event);
        }
        if (note.kind == NOTE_DIVERGENCE)
            return 1;
    }
    return 0;
}
