/* echo.h: an event as its differences from the last one like it in the same frame.
 * The writer and the reader keep the same state, which starts anew with each frame. The bytes that
 * seldom repeat are kept apart, as the frame's noise, so that zstd finds long matches in the rest.
 */
#pragma once

#include "record.h"

/* The byte that leads each entry of a compact frame. Higher ones are echoes, and name a site. */
enum { TF_LEAD_RECORD, TF_LEAD_NEW_SITE, TF_LEAD_NOISE, TF_LEAD_FIRST_SITE };

struct tf_echoes;

/* Returns NULL if memory ran out. */
struct tf_echoes *tf_echoes_create(void);
void tf_echoes_free(struct tf_echoes *echoes);

/* ---- Writing ---- */

/* Adds the event to `frame` as an echo if it can, and returns the lead. For either of the first two
 * it has added nothing: the caller puts the lead and a record. */
unsigned tf_echo_encode(struct tf_echoes *echoes, struct tf_buffer *frame, uint64_t *last_wall_ns,
                        const struct tracefmt_event *event);

/* Whether repeats of `event` can go to the site of the entry just added, which has this lead. */
bool tf_echo_can_repeat(struct tf_echoes *echoes, unsigned lead,
                        const struct tracefmt_event *event);

/* If so, adds them. False if memory ran out. */
bool tf_echo_encode_repeats(struct tf_echoes *echoes, struct tf_buffer *frame, unsigned lead,
                            const struct tracefmt_repeat *repeats, size_t count);

/* For the record after TF_LEAD_NEW_SITE, also when reading. False if it cannot be a site. */
bool tf_echoes_add_site(struct tf_echoes *echoes, const struct tracefmt_event *event);

/* How much spare room the frame must keep for its noise. An echo leaves enough. */
size_t tf_echoes_room(const struct tf_echoes *echoes);

/* Puts the noise ahead of the frame's entries, and starts anew. */
void tf_echoes_end_frame(struct tf_echoes *echoes, struct tf_buffer *frame);

/* ---- Reading ---- */

/* Takes the noise from the start of the frame, and starts anew. */
void tf_echoes_begin_frame(struct tf_echoes *echoes, struct tf_cursor *frame);

/* Takes what follows `lead`. Returns an event that lives until the next call, or NULL if the echo
 * is malformed. */
struct tracefmt_event *tf_echo_decode(struct tf_echoes *echoes, unsigned lead,
                                      struct tf_cursor *frame, uint64_t *last_wall_ns);

/* As tracefmt_reader_repeats, just after an echo with this lead. */
size_t tf_echo_decode_repeats(struct tf_echoes *echoes, unsigned lead, struct tf_cursor *frame,
                              struct tracefmt_repeat *repeats, size_t most, uint64_t most_ticks);
