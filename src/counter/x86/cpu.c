#include "counter/x86/cpu.h"

#include <cpuid.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/kernel_file.h"
#include "counter/libpfm.h"

static const uint64_t SECOND_UMASK = 0xffULL << 40;

struct cpu_identity cpu_identify(void) {
    unsigned eax, ebx, ecx, edx;
    struct cpu_identity cpu = {CPU_OTHER, 0, 0};
    __cpuid(0, eax, ebx, ecx, edx);
    if (ebx == signature_INTEL_ebx)
        cpu.vendor = CPU_INTEL;
    if (ebx == signature_AMD_ebx)
        cpu.vendor = CPU_AMD;
    __cpuid(1, eax, ebx, ecx, edx);
    unsigned base_family = eax >> 8 & 0xf;
    cpu.family = base_family + (base_family == 0xf ? eax >> 20 & 0xff : 0);
    cpu.model = (eax >> 4 & 0xf) | (cpu.family >= 6 ? eax >> 12 & 0xf0 : 0);
    return cpu;
}

static bool has_model(const struct microarchitecture *row, unsigned model) {
    for (const uint8_t *listed = row->models; *listed; listed++)
        if (*listed == model)
            return true;
    return !row->models[0];
}

const struct microarchitecture *cpu_microarchitecture(struct cpu_identity cpu,
                                                      const char *pmu_name) {
    bool efficiency = strcmp(pmu_name, "cpu_atom") == 0 || strcmp(pmu_name, "cpu_lowpower") == 0;
    enum core_kind core = efficiency ? CORE_EFFICIENCY : CORE_PERFORMANCE;
    for (size_t i = 0; i < microarchitecture_count; i++) {
        const struct microarchitecture *row = &microarchitectures[i];
        if (row->vendor == cpu.vendor && row->family == cpu.family && has_model(row, cpu.model) &&
            (row->core == CORE_ANY || row->core == core))
            return row;
    }
    return NULL;
}

/* A kernel that does not know these bits drops them, and counts something else. */
static bool takes_second_umask(const struct pmu *pmu) {
    char format[64];
    kernel_file_read(format, sizeof format, PMU_FOLDER "/%s/format/umask", pmu->name);
    return strstr(format, "40-47") != NULL;
}

int cpu_branch_event(struct cpu_identity cpu, const struct pmu *pmu, struct counter_event *event) {
    const struct microarchitecture *row = cpu_microarchitecture(cpu, pmu->name);
    if (!row)
        return error_hint(
            error_set(ENOTSUP,
                      "reprise knows no branch event for this CPU (family 0x%x, model 0x%x)",
                      cpu.family, cpu.model),
            "name one with --event, or use --counter soft");
    if (row->config & SECOND_UMASK && !takes_second_umask(pmu))
        return error_hint(
            error_set(ENOTSUP, "this kernel cannot program %s's branch event", row->name),
            "upgrade it, or use --counter soft");
    struct libpfm_encoding encoding;
    if (row->libpfm_name && libpfm_encode(row->libpfm_name, &encoding) == 0) {
        counter_event_init(event, row->libpfm_name, pmu->type, encoding.config);
    } else {
        char name[32];
        snprintf(name, sizeof name, "r%" PRIx64, row->config);
        counter_event_init(event, name, pmu->type, row->config);
    }
    event->attr.exclude_guest = 1;
    event->skid = row->skid + COUNTER_SHORTEST_PERIOD;
    return 0;
}

int counter_event_for_branches(struct counter_event *event) {
    struct pmu pmu;
    TRY(pmu_for_cpu(sched_getcpu(), &pmu));
    return cpu_branch_event(cpu_identify(), &pmu, event);
}
