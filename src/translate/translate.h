/* translate.h: makes code that does what the program's does, and counts its ticks.
 *
 * The program's stack, flags and return addresses stay its own. A translation runs until it needs
 * the supervisor, and then goes to STUB_LEAVE. Any call here may clear a full unit.
 *
 * 1. The pc to translate lies in the source.
 * 2. A unit's hot code ends before its cold code starts, and that ends before its table. */
#pragma once

#include "translate/region.h"

/* Returns the offset at which to run `pc`. With `indirect`, the runtime will find it too. */
uint32_t translate_entry(struct unit *unit, const struct source *source, tracee_address pc,
                         bool indirect);

/* After EXIT_LINK: makes the branch lead to the translation of its target, and returns that. */
uint32_t translate_link(struct unit *unit, const struct source *source, struct unit_link link);

/* After EXIT_STALE: makes the old block at `offset` lead to a good one, and returns that. A source
 * that notes its blocks must have withdrawn the old one, or put it back. */
uint32_t translate_again(struct unit *unit, const struct source *source, tracee_address pc,
                         uint32_t offset);
