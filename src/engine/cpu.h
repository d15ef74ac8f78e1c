/* cpu.h: the CPU as the program sees it, and whether this one can stand in for a recorded one. */
#pragma once

#include <stdbool.h>
#include <tracefmt.h>

enum { CPU_DESCRIPTION_ROOM = 80 };

/* With the features hidden whose results cannot be repeated. */
struct tracefmt_cpuid cpu_as_shown(uint32_t leaf, uint32_t subleaf);

/* If not, the answer is the same whatever ecx holds. */
bool cpu_leaf_has_subleaves(uint32_t leaf);

uint64_t cpu_xcr0(void);
bool cpu_can_trap_cpuid(void);

/* Fills in the leaves that a trace's header needs, and returns their number. */
size_t cpu_describe(struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM], uint32_t intercepts);

int cpu_check_replayable(const struct tracefmt_header *header);
