/* describe.h: a trace's events as text. Each function returns one line without a newline, which is
 * safe on a terminal whatever the event holds, for the caller to free. */
#pragma once

#include <tracefmt.h>

/* Names the columns of event_describe. */
extern const char event_heading[];

/* The event's number, thread, time and ticks since that thread's last event, then its action. */
char *event_describe(const struct tracefmt_event *event);

/* Only what happened, such as: write(1, "hi\n", 3) = 3 */
char *event_describe_action(const struct tracefmt_event *event);

/* Shows only the start of long data. */
char *event_describe_effect(const struct tracefmt_effect *effect);

char *event_describe_registers(const struct tracefmt_registers *registers);
