#include "outline/times.h"

#include <sys/param.h>

#include "base/trace_error.h"

enum { MOST_MARKS = 8192 };

void times_mark(struct times *times) {
    vec_push(&times->marks, times->latest_ns);
    if (times->marks.count < MOST_MARKS)
        return;
    times->marks.count /= 2;
    times->shift++;
    for (size_t i = 0; i < times->marks.count; i++)
        times->marks.items[i] = times->marks.items[2 * i + 1];
}

uint64_t times_at_event(const struct times *times, struct tracefmt_reader *reader, uint64_t event) {
    size_t marks = MIN(event >> times->shift, times->marks.count);
    uint64_t number = marks << times->shift, ns = marks ? times->marks.items[marks - 1] : 0;
    const struct tracefmt_event *read;
    struct tracefmt_error error;
    if (number < event && tracefmt_reader_seek(reader, number + 1, &error) == 0)
        while (number++ < event && tracefmt_reader_next(reader, &read, &error) > 0)
            ns = MAX(ns, read->wall_ns);
    return ns;
}

int times_find_event(const struct times *times, struct tracefmt_reader *reader, uint64_t ns,
                     uint64_t *found) {
    size_t passed = vec_count_leading(mark, &times->marks, *mark <= ns);
    uint64_t reached_ns = passed ? times->marks.items[passed - 1] : 0;
    size_t before = vec_count_leading(mark, &times->marks, *mark < reached_ns);
    const struct tracefmt_event *event;
    struct tracefmt_error error;
    *found = 1;
    int more = tracefmt_reader_seek(reader, (before << times->shift) + 1, &error);
    while (more >= 0 && (more = tracefmt_reader_next(reader, &event, &error)) > 0 &&
           event->wall_ns <= ns)
        *found = event->wall_ns ? event->number : *found;
    return more < 0 ? error_from_trace(&error) : 0;
}
