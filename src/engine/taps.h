/* taps.h: tells a reader each time that a `soft` replay runs one of some chosen instructions, with
 * no stop. runtime/taps.h describes the notes. An instruction that faults counts, and one that the
 * task has only come to does not. By the time an engine's call returns, the reader has had all. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "engine/engine.h"
#include "runtime/taps.h"

struct mapping;

/* What to copy into a note. All zeros is nothing. */
struct tap_captures {
    VEC(struct tap_capture) list;
    uint32_t bytes; /* That they take. */
};

/* Returns the offset of its tap_copy in the note, or 0 if there is no room for that. */
uint32_t tap_captures_add(struct tap_captures *captures, uint32_t source, int64_t addend,
                          uint32_t size, bool is_string);

struct tap {
    struct tap_captures captures;
    const struct tap_captures *on_return; /* Unless NULL, it watches the slot at rsp. */
};

struct tap_reader {
    void *context;
    /* Returns the taps of the mapped file, by their addresses less `bias`, or NULL for none. They
     * must not change. */
    const struct map *(*find)(void *context, const struct mapping *mapping, uint64_t *bias);
    /* For TAP_REACHED. */
    void (*reached)(void *context, struct tap *tap, const struct tap_note *note, bool has_faulted);
    /* For the other kinds. The slot is that of the latest tap to watch it, or of one long gone. */
    void (*ended)(void *context, tracee_address slot, const struct tap_note *note);
};

/* Call it before the tracer starts. `reader` must outlive the engine. */
void engine_set_taps(struct engine *engine, const struct tap_reader *reader);
