#include "report/lanes.h"

#include "base/alloc.h"

/* Above any id that the kernel gives. */
enum { LANES_PID = 1 << 22 };

static struct chrome_track track_of(const struct lanes *lanes, const struct lane_slice *lane) {
    return (struct chrome_track){LANES_PID, LANES_PID + 1 + (lane - lanes->latest.items)};
}

static void draw(const struct lanes *lanes, struct chrome_trace *trace,
                 const struct lane_slice *lane) {
    if (lanes->latest.count < 2)
        return;
    json_t *details = json_pack("{sI sI sI}", "event", (json_int_t)lane->event, "pid",
                                (json_int_t)lane->thread.pid, "tid", (json_int_t)lane->thread.tid);
    struct chrome_entry entry = {track_of(lanes, lane), "lane", lane->program, details};
    chrome_trace_slice(trace, entry, lane->start_ns, lane->end_ns);
}

/* The lane that has been free for the shortest time leaves the most room for slices to come. */
void lanes_add(struct lanes *lanes, struct chrome_trace *trace, struct lane_slice slice) {
    struct lane_slice *best = NULL;
    vec_each (lane, &lanes->latest) {
        if (lane->end_ns == slice.start_ns && lane->thread.tid == slice.thread.tid &&
            lane->program == slice.program) {
            lane->end_ns = slice.end_ns;
            return;
        }
        if (lane->end_ns <= slice.start_ns && (!best || lane->end_ns > best->end_ns))
            best = lane;
    }
    if (best)
        draw(lanes, trace, best);
    *(best ?: vec_extend(&lanes->latest, 1)) = slice;
}

void lanes_end(struct lanes *lanes, struct chrome_trace *trace) {
    if (lanes->latest.count > 1) {
        chrome_trace_name_process(trace, LANES_PID, "lanes");
        vec_each (lane, &lanes->latest) {
            AUTO_FREE char *name = alloc_printf("lane %td", lane - lanes->latest.items + 1);
            draw(lanes, trace, lane);
            chrome_trace_name_thread(trace, track_of(lanes, lane), name);
        }
    }
    vec_free(&lanes->latest);
}
