/* pmu.h: the CPU's performance monitoring units, as the kernel lists them in sysfs.
 * CPUID is no guide here: a virtual machine can describe counters that it does not have. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PMU_FOLDER "/sys/bus/event_source/devices"

/* A hybrid CPU has one for each type of core. */
struct pmu {
    char name[64];
    uint32_t type;  /* For perf_event_attr. */
    char cpus[256]; /* A list such as "0-7,16". Empty when it serves every CPU. */
};

enum { PMU_LIMIT = 4 };

/* Returns how many there are. */
size_t pmu_list(struct pmu pmus[PMU_LIMIT]);

bool pmu_serves_cpu(const struct pmu *pmu, int cpu);

/* Takes out of `cpus` those that the PMU does not serve. */
void pmu_narrow(const struct pmu *pmu, cpu_set_t *cpus);

/* Confines the calling thread to the PMU's CPUs. False, and no change, if it may use none. */
bool pmu_move_to(const struct pmu *pmu);

/* On a hybrid CPU, generic and raw events exist only on the performance cores. Confines the calling
 * thread, and so the programs that it starts, to those, and says so. */
void pmu_keep_to_performance_cores(void);

/* Fails with -ENODEV, and says what to do, when `cpu` has none. */
int pmu_for_cpu(int cpu, struct pmu *pmu);
