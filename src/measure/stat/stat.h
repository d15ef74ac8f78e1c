/* stat.h: one `reprise stat`: settles who counts ticks, does the runs, and keeps their totals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "measure/event_list.h"
#include "measure/stat/ledger.h"
#include "measure/stat/watch.h"

struct stat_request {
    char *const *argv; /* NULL to attach to `pid`. */
    pid_t pid;
    const char *counter;      /* The value of --counter, or NULL. */
    const char *cache_folder; /* For the translator, or NULL. */
    uint64_t runs;
    bool inherit;
};

/* Parse the events and perhaps set the ledger's observer. Zero the rest. */
struct stat_result {
    struct event_list events;
    const char *counter;        /* What counted ticks, or NULL if nothing asked for them. */
    struct ledger ledger;       /* Of the last run. */
    struct run_outcome outcome; /* With the status of the first run that failed, if one did. */
    size_t runs;                /* Fewer than asked for after an interrupt or a miss. */
    VEC(uint64_t) history;      /* For each run, each column's total and then the elapsed time. */
};

/* Over the runs. */
struct spread {
    uint64_t mean, min, max; /* The mean is rounded to the nearest whole. */
    double deviation;        /* The sample's standard deviation. */
};

/* The events that are counted when none is named. */
const char *stat_default_events(void);

int stat_measure(const struct stat_request *request, struct stat_result *result);
void stat_result_free(struct stat_result *result);

/* A `column` equal to the number of columns is the elapsed time. */
uint64_t stat_total(const struct stat_result *result, size_t run, size_t column);
struct spread stat_spread(const struct stat_result *result, size_t column);
