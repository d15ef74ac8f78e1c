/* taps.h: the instrument that calls the code of runtime/taps.h: at chosen instructions, and at any
 * call or return that may use a watched slot. */
#pragma once

#include "runtime/taps.h"
#include "translate/instrument.h"
#include "translate/unit.h"

struct tap_site {
    uint32_t id, recipe;
};

/* For one file at one address. It must be the first of a source's instruments. */
struct tapped_code {
    struct instrument instrument;
    bool (*find)(struct tapped_code *self, tracee_address pc, struct tap_site *site);
};

extern const struct instrument untapped_instrument, tapped_instrument;

/* Whether code at `offset` has noted a tap at `pc`, and has yet to run that instruction. */
bool taps_are_behind(const struct unit *unit, uint32_t offset, tracee_address pc);
