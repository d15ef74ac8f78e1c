#include "counter/pmu.h"

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/kernel_file.h"
#include "base/log.h"

/* A core's PMU is called "cpu" or has a file "cpus". Those outside the cores have "cpumask". */
static bool read_core_pmu(const char *name, struct pmu *pmu) {
    if (kernel_file_read(pmu->cpus, sizeof pmu->cpus, PMU_FOLDER "/%s/cpus", name) < 0 &&
        strcmp(name, "cpu") != 0)
        return false;
    char type[16];
    if (kernel_file_read(type, sizeof type, PMU_FOLDER "/%s/type", name) <= 0)
        return false;
    pmu->type = (uint32_t)strtoul(type, NULL, 10);
    return snprintf(pmu->name, sizeof pmu->name, "%s", name) < (int)sizeof pmu->name;
}

size_t pmu_list(struct pmu pmus[PMU_LIMIT]) {
    DIR *folder = opendir(PMU_FOLDER);
    if (!folder)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; count < PMU_LIMIT && (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && read_core_pmu(entry->d_name, &pmus[count]))
            count++;
    closedir(folder);
    return count;
}

bool pmu_serves_cpu(const struct pmu *pmu, int cpu) {
    if (!*pmu->cpus)
        return strcmp(pmu->name, "cpu") == 0;
    for (const char *range = pmu->cpus;;) {
        char *end;
        long first = strtol(range, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (first <= cpu && cpu <= last)
            return true;
        if (*end != ',')
            return false;
        range = end + 1;
    }
}

void pmu_narrow(const struct pmu *pmu, cpu_set_t *cpus) {
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (!pmu_serves_cpu(pmu, cpu))
            CPU_CLR(cpu, cpus);
}

bool pmu_move_to(const struct pmu *pmu) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return false;
    pmu_narrow(pmu, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) == 0;
}

void pmu_keep_to_performance_cores(void) {
    struct pmu pmus[PMU_LIMIT];
    size_t count = pmu_list(pmus);
    for (size_t i = 0; i < count && count > 1; i++)
        if (pmus[i].type == PERF_TYPE_RAW && pmu_move_to(&pmus[i]))
            log_message("this CPU is hybrid: counting on CPUs %s only", pmus[i].cpus);
}

int pmu_for_cpu(int cpu, struct pmu *pmu) {
    struct pmu pmus[PMU_LIMIT];
    size_t count = pmu_list(pmus);
    for (size_t i = 0; i < count; i++)
        if (pmu_serves_cpu(&pmus[i], cpu)) {
            *pmu = pmus[i];
            return 0;
        }
    return error_hint(
        error_set(ENODEV, "this machine has no PMU, as is usual in a virtual machine"),
        "count ticks with --counter soft, or turn on the hypervisor's virtual PMU");
}
