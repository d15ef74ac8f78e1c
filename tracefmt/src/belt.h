/* belt.h: carries events from one thread to another, as they are in memory. One of the two is the
 * belt's own, so encoding or decoding takes no time from the caller's CPU.
 * Events go in loads, a few of which can be on their way. One thread packs, and one unpacks. */
#pragma once

#include "bytes.h"
#include "tracefmt.h"

/* An event and the repeats that follow it. All that it points to is in its load. */
struct tf_parcel {
    struct tracefmt_event event;
    struct tracefmt_repeat *repeats;
    size_t repeat_count;
};

/* The most that one parcel takes. */
enum { TF_PARCEL_REPEATS = 1024, TF_PARCEL_DATA = 128 << 10, TF_PARCEL_EFFECTS = 64 };

struct tf_belt;

/* Sets `*belt`, and then starts `run`. Leaves it NULL if that cannot be done, or if the caller may
 * use only one CPU. The thread gets the caller's present affinity. */
void tf_belt_start(struct tf_belt **belt, void *(*run)(void *), void *context);

/* Says that one side has finished. What has been sent can still be unpacked. */
void tf_belt_stop(struct tf_belt *belt);

/* Stops it, waits for the thread, and frees it. */
void tf_belt_end(struct tf_belt **belt);

/* ---- Packing. A call that has to wait gives up when the belt stops. ---- */

/* Whether the event is small enough. */
bool tf_belt_can_carry(const struct tracefmt_event *event);

/* Adds a copy of the event, and may wait for room. The parcel is the packer's until its next call
 * but tf_belt_add_repeats, and has room for all its repeats. NULL if the belt has stopped. */
struct tf_parcel *tf_belt_pack(struct tf_belt *belt, const struct tracefmt_event *event);

/* After that many have been put behind those of the last parcel. */
void tf_belt_add_repeats(struct tf_belt *belt, struct tf_parcel *last, size_t count);

/* Sends what has been packed, and waits until the other side has asked for more. */
bool tf_belt_drain(struct tf_belt *belt);

/* Waits for what has been sent, and then gives `take` the parcels that have not. */
void tf_belt_take_back(struct tf_belt *belt, void (*take)(void *, const struct tf_parcel *),
                       void *context);

/* ---- Unpacking ---- */

/* Waits for the next parcel, which lives until the next call. NULL after the last. */
struct tf_parcel *tf_belt_unpack(struct tf_belt *belt);
