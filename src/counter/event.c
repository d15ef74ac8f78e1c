#include "counter/event.h"

#include <ctype.h>
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/suggest.h"
#include "counter/libpfm.h"

/* The largest of any CPU in the table, for events whose own skid is not known. */
enum { CAUTIOUS_SKID = 10000 };

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event

/* libpfm4 knows these too, and perf's cache events, but is slow to start. */
static const struct generic_event {
    const char *name;
    uint32_t type;
    uint64_t config;
} generic_events[] = {
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
};

static bool is_software(const struct counter_event *event, uint64_t first, uint64_t second) {
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           (event->attr.config == first || event->attr.config == second);
}

bool counter_event_is_time(const struct counter_event *event) {
    return is_software(event, PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_CPU_CLOCK);
}

bool counter_event_needs_pmu(const struct counter_event *event) {
    uint32_t type = event->attr.type;
    return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_BREAKPOINT &&
           type != PERF_TYPE_TRACEPOINT;
}

void counter_event_init(struct counter_event *event, const char *name, uint32_t type,
                        uint64_t config) {
    *event = (struct counter_event){
        .attr = {.size = sizeof event->attr, .type = type, .config = config, .exclude_hv = 1}};
    snprintf(event->name, sizeof event->name, "%s", name);
    /* These two happen only in the kernel, so in user mode they would always be 0. */
    event->attr.exclude_kernel =
        !is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS);
    if (counter_event_needs_pmu(event))
        event->skid = CAUTIOUS_SKID + COUNTER_SHORTEST_PERIOD;
}

static int parse_breakpoint(const char *name, struct counter_event *event) {
    const char *digits = name + strlen("mem:");
    char *end;
    errno = 0;
    uint64_t address = strtoull(digits, &end, 0);
    if (!isdigit((unsigned char)*digits) || errno || strcmp(end, ":x") != 0)
        return error_set(
            EINVAL, "bad event '%s': give an instruction's address, as in mem:0x401000:x", name);
    counter_event_init(event, name, PERF_TYPE_BREAKPOINT, 0);
    event->attr.bp_type = HW_BREAKPOINT_X;
    event->attr.bp_addr = address;
    event->attr.bp_len = sizeof(long);
    return 0;
}

static bool is_raw(const char *name) {
    if (name[0] != 'r')
        return false;
    size_t digits = strspn(name + 1, "0123456789abcdefABCDEF");
    return digits > 0 && digits <= 16 && !name[1 + digits];
}

struct nearest_event {
    struct suggestion suggestion;
    char name[256];
};

static void offer_name(const char *name, void *context) {
    struct nearest_event *nearest = context;
    size_t distance = nearest->suggestion.distance;
    suggestion_offer(&nearest->suggestion, name);
    if (nearest->suggestion.distance != distance)
        snprintf(nearest->name, sizeof nearest->name, "%s", name);
}

static int reject(const char *name, int status) {
    char reason[128] = "";
    if (status != -ENOENT)
        snprintf(reason, sizeof reason, " (%s)", error_message());
    struct nearest_event nearest = {.suggestion.typed = name};
    offer_name("ticks", &nearest);
    for (size_t i = 0; i < ARRAY_LENGTH(generic_events); i++)
        offer_name(generic_events[i].name, &nearest);
    libpfm_each_name(offer_name, &nearest);
    if (nearest.suggestion.distance)
        return error_set(EINVAL, "unknown event '%s'%s; did you mean '%s'?", name, reason,
                         nearest.name);
    return error_hint(error_set(EINVAL, "unknown event '%s'%s", name, reason),
                      "give one of perf's generic names (such as instructions), a libpfm4 name for "
                      "this CPU, rHEX or mem:ADDR:x");
}

static int parse_with_libpfm(const char *name, struct counter_event *event) {
    struct libpfm_encoding encoding;
    int status = libpfm_encode(name, &encoding);
    if (status < 0)
        return reject(name, status);
    counter_event_init(event, name, encoding.type, encoding.config);
    event->attr.config1 = encoding.config1;
    event->attr.config2 = encoding.config2;
    event->attr.exclude_user = encoding.exclude_user;
    event->attr.exclude_kernel &= encoding.exclude_kernel;
    event->attr.exclude_guest = encoding.exclude_guest;
    return 0;
}

int counter_event_parse(const char *name, struct counter_event *event) {
    if (strlen(name) >= sizeof event->name)
        return error_set(EINVAL, "unknown event '%.40s...': a name has at most %zu bytes", name,
                         sizeof event->name - 1);
    if (strchr(name, ',')) /* libpfm4 would stop there without a word. */
        return error_set(EINVAL, "bad event '%s': give one event here, not a list", name);
    for (size_t i = 0; i < ARRAY_LENGTH(generic_events); i++)
        if (strcmp(name, generic_events[i].name) == 0) {
            counter_event_init(event, name, generic_events[i].type, generic_events[i].config);
            return 0;
        }
    if (strncmp(name, "mem:", strlen("mem:")) == 0)
        return parse_breakpoint(name, event);
    if (!is_raw(name))
        return parse_with_libpfm(name, event);
    counter_event_init(event, name, PERF_TYPE_RAW, strtoull(name + 1, NULL, 16));
    return 0;
}
