/* doctor.h: can reprise record here, and if not, who or what is in the way?
 * The checks try the real thing where they can, and change no setting. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "counter/contention.h"

enum check_status { CHECK_OK, CHECK_WARNING, CHECK_FAILED, CHECK_SKIPPED };

struct check {
    const char *name;
    enum check_status status;
    char *detail;    /* What was seen. */
    const char *fix; /* Empty if there is nothing to do. */
};

struct examination {
    VEC(struct check) checks;
    struct contention contention;
    bool can_trace;        /* Which is all that the counters other than pmu need. */
    bool has_pmu;          /* Whether or not it is any use. */
    bool pmu_is_sound;     /* It passes the self-test, and has a free counter on every CPU. */
    const char *automatic; /* What `auto` picks for a recording. */
    const char *judged;    /* The counter asked about. */
    bool is_sound;
};

/* `counter` is a value of --counter, or NULL. Fails only if there is no such counter. */
int doctor_examine(const char *counter, struct examination *examination);
void doctor_free(struct examination *examination);

/* The two halves of the examination, and what they report with. */
void doctor_check_host(struct examination *examination);
void doctor_check_pmu(struct examination *examination);
void doctor_report(struct examination *examination, const char *name, enum check_status status,
                   const char *fix, const char *detail_format, ...)
    __attribute__((format(printf, 5, 6)));
