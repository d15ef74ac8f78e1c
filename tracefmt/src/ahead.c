#include "ahead.h"

#include <sys/param.h>

/* Returns false if the caller has lost interest. */
static bool pass_on(struct tf_belt *belt, struct tf_stream *stream,
                    const struct tracefmt_event *event) {
    bool is_copied = tf_belt_can_carry(event) && stream->cuts.size == 0;
    struct tf_parcel *parcel = tf_belt_pack(belt, is_copied ? event : &(struct tracefmt_event){0});
    if (parcel && !is_copied) {
        parcel->event = *event; /* It points into the stream, which must rest until it is read. */
        return tf_belt_drain(belt);
    }
    if (parcel)
        tf_belt_add_repeats(
            belt, parcel,
            tf_stream_repeats(stream, parcel->repeats, TF_PARCEL_REPEATS, UINT64_MAX));
    return parcel;
}

static void *run(void *context) {
    const struct tf_ahead *ahead = context;
    struct tf_belt *belt = ahead->belt;
    struct tf_stream *stream = ahead->stream;
    const struct tracefmt_event *event;
    struct tracefmt_error ignored;
    while (tf_stream_next(stream, &event, &ignored) > 0 && pass_on(belt, stream, event))
        continue;
    tf_belt_drain(belt);
    tf_belt_stop(belt);
    return NULL;
}

void tf_ahead_start(struct tf_ahead *ahead, struct tf_stream *stream) {
    if (ahead->belt)
        return;
    *ahead = (struct tf_ahead){.stream = stream, .events_read = stream->events_read};
    tf_belt_start(&ahead->belt, run, ahead);
}

static void become_first_repeat(struct tf_parcel *parcel) {
    const struct tracefmt_repeat *repeat = parcel->repeats++;
    parcel->repeat_count--;
    parcel->event.ticks = repeat->ticks;
    parcel->event.register_hash = repeat->register_hash;
    if (parcel->event.effect_count)
        ((struct tracefmt_effect *)parcel->event.effects)->data = repeat->words;
}

const struct tracefmt_event *tf_ahead_next(struct tf_ahead *ahead) {
    if (ahead->parcel && ahead->parcel->repeat_count) {
        become_first_repeat(ahead->parcel);
        ahead->parcel->event.number = ahead->events_read + 1;
    } else if (!(ahead->parcel = tf_belt_unpack(ahead->belt))) {
        tf_ahead_end(ahead);
        return NULL;
    }
    ahead->events_read++;
    return &ahead->parcel->event;
}

size_t tf_ahead_repeats(struct tf_ahead *ahead, struct tracefmt_repeat *repeats, size_t most,
                        uint64_t most_ticks) {
    struct tf_parcel *parcel = ahead->parcel;
    if (!parcel || !parcel->repeat_count)
        return 0;
    const struct tracefmt_repeat *left = parcel->repeats;
    size_t count = 0;
    most = MIN(most, parcel->repeat_count);
    for (; count < most && left[count].ticks <= most_ticks; count++)
        repeats[count] = left[count];
    parcel->repeats += count;
    parcel->repeat_count -= count;
    ahead->events_read += count;
    return count;
}

void tf_ahead_end(struct tf_ahead *ahead) {
    tf_belt_end(&ahead->belt);
}
