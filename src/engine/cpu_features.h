/* cpu_features.h: the features that cpuid names, and the x86-64 levels that they make up.
 * Everything here works on answers of cpuid, whether this CPU's or a trace's. */
#pragma once

#include <stdbool.h>
#include <tracefmt.h>

#include "translate/features.h"

#define CPUID_EXTENDED 0x80000000

/* CPU_LEVEL_NONE is also what a CPU below x86-64-v2 has, and a feature above x86-64-v4. */
enum cpu_level { CPU_LEVEL_NONE, CPU_LEVEL_V2, CPU_LEVEL_V3, CPU_LEVEL_V4, CPU_LEVELS };
extern const char *const cpu_level_names[CPU_LEVELS];

int cpu_level_parse(const char *name, enum cpu_level *level);

cpu_features cpu_features_in(const struct tracefmt_cpuid *answers, size_t count);
cpu_features cpu_features_of_level(enum cpu_level level);

/* The highest level that they have in full. */
enum cpu_level cpu_features_level(cpu_features features);

/* Removes one from the set, and returns its name, or NULL if the set is empty. */
const char *cpu_features_take(cpu_features *features);

/* Their names, with commas. The caller frees it. */
char *cpu_features_list(cpu_features features);

/* Hides the features whose results cannot be repeated, that only one vendor has or that are too new
 * to decode, and with a level all that are not in it. */
void cpu_features_hide(struct tracefmt_cpuid *answer, enum cpu_level level);
