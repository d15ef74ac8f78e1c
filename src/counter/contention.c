#include "counter/contention.h"

#include <sched.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/kernel_file.h"
#include "counter/perf.h"

enum { PROBE_LIMIT = 40, SUSPECTS_IN_A_DIAGNOSIS = 8 };

static void close_all(const int *fds, size_t count) {
    while (count)
        close(fds[--count]);
}

size_t contention_total_counters(const struct counter_event *event) {
    int fds[PROBE_LIMIT];
    size_t count = 0;
    for (; count < PROBE_LIMIT; count++) {
        struct perf_event_attr attr = event->attr;
        /* x86 leaves disabled siblings out when it checks that a group can fit. */
        attr.disabled = attr.enable_on_exec = count == 0;
        fds[count] = perf_open(&attr, 0, count ? fds[0] : -1);
        if (fds[count] < 0)
            break;
    }
    close_all(fds, count);
    return count;
}

/* Opening succeeds on a full PMU. It is the read that comes back empty. */
static size_t count_free_counters(const struct counter_event *event, size_t total) {
    struct perf_event_attr attr = event->attr;
    attr.pinned = 1;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    int fds[PROBE_LIMIT];
    size_t opened = 0, counting = 0;
    while (opened < total && (fds[opened] = perf_open(&attr, 0, -1)) >= 0)
        opened++;
    for (size_t i = 0; i < opened; i++) {
        struct {
            uint64_t count, enabled_ns, running_ns;
        } reading;
        if (read(fds[i], &reading, sizeof reading) == sizeof reading && reading.running_ns > 0)
            counting++;
    }
    close_all(fds, opened);
    return counting;
}

static void probe_cpus(const struct counter_event *event, struct contention *contention) {
    cpu_set_t original;
    if (sched_getaffinity(0, sizeof original, &original) != 0)
        return;
    long cpu_count = sysconf(_SC_NPROCESSORS_CONF);
    for (int cpu = 0; cpu < cpu_count && cpu < CPU_SETSIZE; cpu++) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        if (sched_setaffinity(0, sizeof only, &only) != 0)
            continue;
        struct cpu_counters counters = {.cpu = cpu, .total = contention_total_counters(event)};
        counters.free = count_free_counters(event, counters.total);
        if (counters.total)
            vec_push(&contention->cpus, counters);
    }
    sched_setaffinity(0, sizeof original, &original);
}

void contention_survey(const struct counter_event *event, struct contention *contention) {
    *contention = (struct contention){0};
    if (event && counter_event_needs_pmu(event))
        probe_cpus(event, contention);
    holders_scan(&contention->holders);
    long watchdog;
    contention->nmi_watchdog =
        kernel_file_number("/proc/sys/kernel/nmi_watchdog", &watchdog) && watchdog;
}

void contention_free(struct contention *contention) {
    vec_free(&contention->cpus);
    holders_free(&contention->holders);
}

bool contention_print_free(const struct contention *contention, FILE *out) {
    const struct cpu_counters *cpus = contention->cpus.items;
    bool taken = false;
    for (size_t first = 0, last = 0; first < contention->cpus.count; first = ++last) {
        while (last + 1 < contention->cpus.count && cpus[last + 1].cpu == cpus[last].cpu + 1 &&
               cpus[last + 1].free == cpus[first].free && cpus[last + 1].total == cpus[first].total)
            last++;
        fprintf(out, "%s%zu of %zu on CPU %d", first ? ", " : "", cpus[first].free,
                cpus[first].total, cpus[first].cpu);
        if (last > first)
            fprintf(out, "-%d", cpus[last].cpu);
        taken |= cpus[first].free < cpus[first].total;
    }
    return taken;
}

void contention_print_holders(const struct contention *contention, size_t limit, FILE *out) {
    const struct holders *holders = &contention->holders;
    for (size_t i = 0; i < holders->found.count && i < limit; i++) {
        const struct holder *holder = &holders->found.items[i];
        size_t events = holder->descriptors ? holder->descriptors : holder->mappings;
        fprintf(out, "\n  pid %d, %zu event%s: %s", holder->pid, events, events == 1 ? "" : "s",
                holder->command);
        if (*holder->cgroup)
            fprintf(out, " (has the cgroup %s open)", holder->cgroup);
    }
    if (holders->found.count > limit)
        fprintf(out, "\n  and %zu more", holders->found.count - limit);
    if (!holders->found.count)
        fputs("\n  none found", out);
    if (holders->uninspected)
        fprintf(out, "\n  (%zu of the processes could not be inspected%s)", holders->uninspected,
                geteuid() ? "; root sees more" : "");
}

char *contention_diagnose(const struct counter_event *event) {
    struct contention contention;
    contention_survey(event, &contention);
    char *text;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&text, &size));
    fputs("likely cause: pinned per-CPU or cgroup events took the PMU's counters. Flexible ones, "
          "such as those of a plain 'perf stat -a', cannot.",
          out);
    if (contention.cpus.count) {
        fputs("\ncounters free now: ", out);
        if (!contention_print_free(&contention, out))
            fputs("; the holder has let go, or counts a cgroup that reprise is not in", out);
    }
    if (contention.nmi_watchdog)
        fputs("\nthe NMI watchdog may hold one; 'sudo sysctl kernel.nmi_watchdog=0' frees it", out);
    fputs("\nsuspects, which have perf events open:", out);
    contention_print_holders(&contention, SUSPECTS_IN_A_DIAGNOSIS, out);
    fclose(out);
    contention_free(&contention);
    return text;
}
