/* cpu.h: which x86 CPU this is, and its event for retired conditional branches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "counter/event.h"
#include "counter/pmu.h"

enum cpu_vendor { CPU_OTHER, CPU_INTEL, CPU_AMD };

struct cpu_identity {
    enum cpu_vendor vendor;
    unsigned family, model;
};

/* On a hybrid CPU, the kernel's cpu_core PMU serves the first kind, and its others the second. */
enum core_kind { CORE_ANY, CORE_PERFORMANCE, CORE_EFFICIENCY };

struct microarchitecture {
    const char *name;
    enum cpu_vendor vendor;
    unsigned family;
    uint8_t models[12]; /* Ends at 0. With none, it is the whole family. */
    enum core_kind core;
    const char *libpfm_name; /* NULL where libpfm4 has none. */
    uint64_t config;         /* For when libpfm4 does not recognise the CPU. */
    uint32_t skid;
};

extern const struct microarchitecture microarchitectures[];
extern const size_t microarchitecture_count;

struct cpu_identity cpu_identify(void);

/* NULL for a CPU that is not in the table. `pmu_name` picks the core of a hybrid CPU. */
const struct microarchitecture *cpu_microarchitecture(struct cpu_identity cpu,
                                                      const char *pmu_name);

/* Fails for a CPU that is not in the table. */
int cpu_branch_event(struct cpu_identity cpu, const struct pmu *pmu, struct counter_event *event);
