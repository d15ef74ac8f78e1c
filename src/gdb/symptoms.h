/* symptoms.h: what single events tell of why a process ended as it did. */
#pragma once

#include <stdbool.h>
#include <tracefmt.h>

/* Whether the event is a wait that returned a child's status. */
bool symptom_is_wait(const struct tracefmt_event *event);

/* Whether it leaves its thread in a call by which programs wait for a child or its output. */
bool symptom_is_waiting(const struct tracefmt_event *event);

/* Whether it writes the headline of a sanitizer's report. */
bool symptom_is_report(const struct tracefmt_event *event);

/* Whether whatever this library's own code writes to standard error is a report. */
bool symptom_is_reporting_library(const char *path);
