/* cpu.h: this CPU, as it is and as the program sees it. */
#pragma once

#include <stdbool.h>
#include <tracefmt.h>

#include "engine/setup.h"

enum { CPU_DESCRIPTION_ROOM = 80 };
enum { SIGNATURE_LEAF = 1, FEATURE_LEAF = 7, XSAVE_LEAF = 0xd };

/* Zeros for a leaf that it lacks. */
struct tracefmt_cpuid cpu_answer(uint32_t leaf, uint32_t subleaf);

/* Without what cpu_features_hide takes out, or state that is not in the setup. */
struct tracefmt_cpuid cpu_as_shown(const struct engine_setup *setup, uint32_t leaf,
                                   uint32_t subleaf);

/* If not, the answer is the same whatever is in ecx. */
bool cpu_leaf_has_subleaves(uint32_t leaf);

uint64_t cpu_xcr0(void);
struct save_layout cpu_save_layout(void);
bool cpu_can_trap_cpuid(void);
cpu_features cpu_own_features(void);

/* Whether it has those components, at those offsets. */
bool cpu_has_layout(const struct save_layout *layout, uint64_t states);

/* Names what it lacks, and the level to record for instead. `use` is as "which the run used". */
int cpu_check_features(cpu_features needed, const char *use);

/* For a setup with its intercepts, and no level. */
void cpu_set_for_recording(struct engine_setup *setup);

/* Fills in the leaves that a trace's header needs, and returns their number. */
size_t cpu_describe(const struct engine_setup *setup,
                    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM]);

/* Gives the setup a level, with XSAVE areas in that layout. Fails if this CPU is below it. */
int cpu_set_level(struct engine_setup *setup, enum cpu_level level, struct save_layout layout);
