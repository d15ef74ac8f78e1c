/* Whether the PMU exists, counts exactly, and has room. */
#include "measure/doctor/doctor.h"

#include <errno.h>
#include <sched.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "counter/pmu.h"
#include "counter/self_test.h"
#include "counter/x86/cpu.h"

static const char use_soft[] = "use --counter soft";

/* Returns whether `event` is set. */
static bool check_model(struct examination *examination, struct counter_event *event) {
    static const char *const vendors[] = {
        [CPU_OTHER] = "unknown vendor", [CPU_INTEL] = "Intel", [CPU_AMD] = "AMD"};
    struct cpu_identity cpu = cpu_identify();
    struct pmu pmu = {.name = "cpu"};
    int status = pmu_for_cpu(sched_getcpu(), &pmu);
    const struct microarchitecture *row = cpu_microarchitecture(cpu, pmu.name);
    AUTO_FREE char *model = alloc_printf("%s family 0x%x model 0x%x (%s)", vendors[cpu.vendor],
                                         cpu.family, cpu.model, row ? row->name : "not known");
    if (status < 0) {
        doctor_report(examination, "pmu", CHECK_WARNING,
                      "for --counter pmu, turn on the virtual PMU (QEMU: -cpu host,pmu=on) or use "
                      "bare metal; soft needs none",
                      "the kernel lists none; %s", model);
        return false;
    }
    status = cpu_branch_event(cpu, &pmu, event);
    if (status < 0)
        doctor_report(examination, "pmu", CHECK_WARNING, use_soft, "%s: %s", model,
                      error_message());
    else
        doctor_report(examination, "pmu", CHECK_OK, "", "%s; branches are %s", model, event->name);
    return status == 0;
}

static void check_hybrid(struct examination *examination) {
    struct pmu pmus[PMU_LIMIT];
    size_t count = pmu_list(pmus);
    if (count < 2) {
        doctor_report(examination, "hybrid", count ? CHECK_OK : CHECK_SKIPPED, "", "%s",
                      count ? "one type of core" : "no PMU");
        return;
    }
    char list[PMU_LIMIT * (sizeof(struct pmu) + 16)];
    for (size_t i = 0, used = 0; i < count; i++)
        used += snprintf(list + used, sizeof list - used, "%s%s on CPUs %s", i ? ", " : "",
                         pmus[i].name, pmus[i].cpus);
    doctor_report(examination, "hybrid", CHECK_WARNING,
                  "for stat -p, keep the tree on cpu_core's CPUs: taskset -a -p -c CPUS PID",
                  "%s; an event counts on one type only", list);
}

static int test_this_core(bool *counts_ticks) {
    struct counter_event event;
    TRY(counter_event_for_branches(&event));
    return counter_self_test(&event, counts_ticks);
}

static int test_each_type_of_core(bool *counts_ticks) {
    cpu_set_t original;
    sched_getaffinity(0, sizeof original, &original);
    struct pmu pmus[PMU_LIMIT];
    size_t count = pmu_list(pmus);
    int status = 0;
    *counts_ticks = true;
    for (size_t i = 0; i < count && status == 0; i++) {
        bool agrees = true;
        if (pmu_move_to(&pmus[i]))
            status = test_this_core(&agrees);
        *counts_ticks &= agrees;
        sched_setaffinity(0, sizeof original, &original);
    }
    return status;
}

static bool check_known_count(struct examination *examination, bool has_event) {
    if (!has_event) {
        doctor_report(examination, "known_count", CHECK_SKIPPED, "", "no branch event to test");
        return false;
    }
    bool counts_ticks;
    int status = test_each_type_of_core(&counts_ticks);
    if (status < 0)
        doctor_report(examination, "known_count", CHECK_FAILED, use_soft, "%s", error_message());
    else if (!counts_ticks)
        doctor_report(examination, "known_count", CHECK_WARNING,
                      "record with --counter soft what must replay elsewhere",
                      "exact on Jcc and repeatable, but loop, jrcxz, rep, calls or system calls "
                      "do not count as ticks do, so a pmu trace needs pmu to replay");
    else
        doctor_report(
            examination, "known_count", CHECK_OK, "",
            "exact on Jcc, loop, jrcxz, rep, calls and system calls; overflows interrupt");
    return status == 0;
}

static void check_speclockmap(struct examination *examination) {
    int status = examination->has_pmu ? counter_test_speclockmap() : 0;
    if (status == -EDOM)
        doctor_report(examination, "speclockmap", CHECK_FAILED, SPECLOCKMAP_FIX, "%s",
                      error_message());
    else if (status < 0)
        doctor_report(examination, "speclockmap", CHECK_SKIPPED, "", "its event cannot be counted");
    else if (status == 0)
        doctor_report(examination, "speclockmap", CHECK_SKIPPED, "", "%s",
                      examination->has_pmu ? "only AMD Zen has it" : "no PMU");
    else
        doctor_report(examination, "speclockmap", CHECK_OK, "", "no lock was speculated");
}

static void check_smi(struct examination *examination) {
    static const struct {
        const char *path, *fix;
    } settings[] = {
        {PMU_FOLDER "/cpu/freeze_on_smi", "echo 1 | sudo tee " PMU_FOLDER "/cpu/freeze_on_smi"},
        {PMU_FOLDER "/cpu_core/freeze_on_smi",
         "echo 1 | sudo tee " PMU_FOLDER "/cpu_core/freeze_on_smi"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
        long frozen;
        if (!kernel_file_number(settings[i].path, &frozen))
            continue;
        if (frozen)
            doctor_report(examination, "smi", CHECK_OK, "", "counters freeze while firmware runs");
        else
            doctor_report(examination, "smi", CHECK_WARNING, settings[i].fix,
                          "freeze_on_smi is 0, so from Comet Lake on firmware adds to the counts");
        return;
    }
    doctor_report(examination, "smi", CHECK_SKIPPED, "", "%s",
                  examination->has_pmu ? "this PMU has no freeze_on_smi" : "no PMU");
}

static void check_nmi_watchdog(struct examination *examination) {
    if (examination->contention.nmi_watchdog && examination->has_pmu)
        doctor_report(examination, "nmi_watchdog", CHECK_WARNING,
                      "if counters run short: sudo sysctl kernel.nmi_watchdog=0",
                      "on, and holds one counter on each CPU");
    else
        doctor_report(examination, "nmi_watchdog", CHECK_OK, "", "%s",
                      examination->contention.nmi_watchdog ? "on, without a PMU" : "off");
}

/* Returns whether every CPU has a counter to spare. */
static bool check_free_counters(struct examination *examination) {
    const struct contention *contention = &examination->contention;
    if (!contention->cpus.count) {
        doctor_report(examination, "free_counters", CHECK_SKIPPED, "", "%s",
                      examination->has_pmu ? "no hardware event opens" : "no PMU");
        return false;
    }
    size_t fewest_free = SIZE_MAX, most_taken = 0, size;
    vec_each (cpu, &contention->cpus) {
        fewest_free = MIN(fewest_free, cpu->free);
        most_taken = MAX(most_taken, cpu->total - cpu->free);
    }
    AUTO_FREE char *counts = NULL;
    FILE *out = alloc_checked(open_memstream(&counts, &size));
    contention_print_free(contention, out);
    fclose(out);
    if (fewest_free == 0 || most_taken > contention->nmi_watchdog)
        doctor_report(
            examination, "free_counters", fewest_free ? CHECK_WARNING : CHECK_FAILED,
            "stop the holder of the pinned events, or use --counter soft",
            "%s; the others are held by pinned per-CPU or cgroup events, which evict ours", counts);
    else
        doctor_report(examination, "free_counters", CHECK_OK, "", "%s%s", counts,
                      contention->holders.found.count
                          ? "; the holders' events give way to ours, unless they are pinned to "
                            "another cgroup and the program moves there"
                          : "");
    return fewest_free > 0;
}

void doctor_check_pmu(struct examination *examination) {
    struct counter_event event;
    bool has_event = check_model(examination, &event);
    check_hybrid(examination);
    bool is_exact = check_known_count(examination, has_event);
    check_speclockmap(examination);
    check_smi(examination);
    if (!has_event)
        counter_event_init(&event, "branches", PERF_TYPE_HARDWARE,
                           PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
    contention_survey(examination->has_pmu ? &event : NULL, &examination->contention);
    check_nmi_watchdog(examination);
    examination->pmu_is_sound = check_free_counters(examination) && is_exact;
}
