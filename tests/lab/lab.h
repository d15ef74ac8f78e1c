/* lab.h: what the experiments of scripts/pmu-lab share. They run as root on one emulated arm64 CPU
 * with six counters, each in a process of its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "counter/event.h"

enum { PMU_COUNTERS = 6, RETIRED_INSTRUCTIONS = 0x08 };

/* `/init spin1` runs this many instructions more than `/init spin0`. */
enum { SPIN_INSTRUCTIONS = 40000000 };

/* `/init calls` runs at least this many. */
enum { CALLING_INSTRUCTIONS = 2000000 };

#define LAB_COMMAND(role) ((char *const *)(const char *[]){"/init", role, NULL})
#define CGROUP "/sys/fs/cgroup/build"

struct experiment {
    const char *name;
    void (*run)(void);
};

/* Each ends with a NULL name. */
extern const struct experiment counter_experiments[], stat_experiments[];

#define CHECK(condition) ((condition) ? (void)0 : lab_fail(__FILE__, __LINE__, #condition))
_Noreturn void lab_fail(const char *file, int line, const char *condition);

/* Whether error_message() contains the text. */
bool message_has(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct counter_event instructions_event(void);
void spin(uint64_t instructions);

enum rival_kind { FLEXIBLE = 0, PINNED = 1, ON_CGROUP = 2 };

/* Starts `/init hold`, and returns once it has `count` events open on the CPU. */
pid_t rival_start(int count, enum rival_kind kind);
void rival_stop(pid_t rival);

void join_cgroup(void);
