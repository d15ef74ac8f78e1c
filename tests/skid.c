/* Gives reprise-failpoints a counter that skids. With REPRISE_SKID=DECLARED:LEAST:MOST, an event
 * claims the first number as its skid, and each interrupt is late by between the other two. */
#include <stdio.h>
#include <stdlib.h>

#include "counter/counter.h"

struct skid {
    unsigned declared, least, most;
};

static bool read_skid(struct skid *skid) {
    const char *setting = getenv("REPRISE_SKID");
    return setting && sscanf(setting, "%u:%u:%u", &skid->declared, &skid->least, &skid->most) == 3;
}

__typeof__(counter_event_parse) __real_counter_event_parse, __wrap_counter_event_parse;
__typeof__(counter_interrupt_after) __real_counter_interrupt_after, __wrap_counter_interrupt_after;

int __wrap_counter_event_parse(const char *name, struct counter_event *event) {
    struct skid skid;
    int status = __real_counter_event_parse(name, event);
    if (read_skid(&skid))
        event->skid = skid.declared;
    return status;
}

int __wrap_counter_interrupt_after(struct counter *counter, uint64_t counts) {
    struct skid skid;
    if (counts && read_skid(&skid))
        counts += skid.least + random() % (skid.most - skid.least + 1);
    return __real_counter_interrupt_after(counter, counts);
}
