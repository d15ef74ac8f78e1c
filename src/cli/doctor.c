/* reprise doctor: can reprise record here, and if not, who or what is in the way? */
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "measure/doctor/doctor.h"

enum { OPTION_COUNTER, OPTION_JSON, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_COUNTER] = {0, "counter", "C",
                        .help =
                            "the counter to judge: auto (the default), pmu, soft, step or none"},
    [OPTION_JSON] = {0, "json", .help = "print JSON"},
};

static const char *const status_names[] = {[CHECK_OK] = "ok",
                                           [CHECK_WARNING] = "warning",
                                           [CHECK_FAILED] = "failed",
                                           [CHECK_SKIPPED] = "skipped"};

enum { STATUS_WIDTH = 8, NAME_WIDTH = 20 };

static json_t *holder_to_json(const struct holder *holder) {
    return json_pack("{si so sI sI so}", "pid", holder->pid, "command",
                     json_from_text(holder->command), "descriptors",
                     (json_int_t)holder->descriptors, "mappings", (json_int_t)holder->mappings,
                     "cgroup", *holder->cgroup ? json_from_text(holder->cgroup) : json_null());
}

static void print_json(const struct examination *examination) {
    const struct contention *contention = &examination->contention;
    json_t *checks = json_array(), *holders = json_array(), *cpus = json_array();
    vec_each (check, &examination->checks)
        json_array_append_new(checks, json_pack("{ss ss so ss}", "name", check->name, "status",
                                                status_names[check->status], "detail",
                                                json_from_text(check->detail), "fix", check->fix));
    vec_each (holder, &contention->holders.found)
        json_array_append_new(holders, holder_to_json(holder));
    vec_each (cpu, &contention->cpus)
        json_array_append_new(cpus, json_pack("{si si si}", "cpu", cpu->cpu, "free", (int)cpu->free,
                                              "total", (int)cpu->total));
    json_print(stdout,
               json_pack("{ss sb sb so so so sI}", "counter", examination->automatic, "sound",
                         examination->is_sound, "pmu_sound", examination->pmu_is_sound, "checks",
                         checks, "cpus", cpus, "holders", holders, "uninspected",
                         (json_int_t)contention->holders.uninspected));
}

/* Every line but the first is indented. */
static void print_lines(const char *text, int indent) {
    for (const char *line = text, *end;; line = end + 1) {
        end = strchrnul(line, '\n');
        AUTO_FREE char *escaped = text_escape_bytes(line, end - line);
        printf("%*s%s\n", line == text ? 0 : indent, "", escaped);
        if (!*end)
            return;
    }
}

static void print_text(const struct examination *examination) {
    int indent = STATUS_WIDTH + NAME_WIDTH + 2;
    vec_each (check, &examination->checks) {
        printf("%-*s %-*s ", STATUS_WIDTH, status_names[check->status], NAME_WIDTH, check->name);
        print_lines(check->detail, indent);
        if (*check->fix)
            printf("%*sfix: %s\n", indent, "", check->fix);
    }
    AUTO_FREE char *holders = NULL;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&holders, &size));
    fputs("\nProcesses with perf events open, which are only suspects:", out);
    contention_print_holders(&examination->contention, SIZE_MAX, out);
    fclose(out);
    print_lines(holders, 0);
    printf("\n--counter auto picks %s.\n", examination->automatic);
    puts(examination->pmu_is_sound
             ? "--counter pmu is sound here, and stat and snippet prefer it. It records code that "
               "computes at\nfull speed, but stops at every system call and clock read, so code "
               "that makes many is slower."
             : "--counter pmu is not sound here. It would record code that computes at full speed, "
               "but stop at\nevery system call and clock read.");
    printf("reprise %s record here with --counter %s.\n", examination->is_sound ? "can" : "cannot",
           examination->judged);
}

static int run(const struct arguments *arguments) {
    struct examination examination;
    TRY(doctor_examine(arguments_value(arguments, OPTION_COUNTER), &examination));
    if (arguments_value(arguments, OPTION_JSON))
        print_json(&examination);
    else
        print_text(&examination);
    doctor_free(&examination);
    return examination.is_sound ? 0 : 1;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check that this machine can record, and say what is in the way",
    .description = "Tries ptrace, perf events and the PMU, and prints what each check saw and how "
                   "to fix it, the free counters on each CPU, and the processes that hold perf "
                   "events. It changes no setting. Exits 0 if the counter is sound, and 1 if not.",
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
