/* cpu.h: the CPU as the program sees it, and whether this one can stand in for a recorded one. */
#pragma once

#include <stdbool.h>
#include <tracefmt.h>

#include "engine/setup.h"

enum { CPU_DESCRIPTION_ROOM = 80 };

/* With the features hidden whose results cannot be repeated, or that are above the setup's level.
 */
struct tracefmt_cpuid cpu_as_shown(const struct engine_setup *setup, uint32_t leaf,
                                   uint32_t subleaf);

/* If not, the answer is the same whatever is in ecx. */
bool cpu_leaf_has_subleaves(uint32_t leaf);

uint64_t cpu_xcr0(void);
struct save_layout cpu_save_layout(void);
bool cpu_can_trap_cpuid(void);

/* Fills in the leaves that a trace's header needs, and returns their number. */
size_t cpu_describe(const struct engine_setup *setup,
                    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM]);

/* Gives the setup a level, with XSAVE areas in that layout. Fails if this CPU is below it. */
int cpu_set_level(struct engine_setup *setup, enum cpu_level level, struct save_layout layout);

/* Gives the setup the trace's level, if it has one. Fails if this CPU cannot replay the trace. */
int cpu_set_for_replay(struct engine_setup *setup, const struct tracefmt_header *header);
