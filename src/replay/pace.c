#include "replay/pace.h"

#include <sys/param.h>

#include "base/clock.h"
#include "tracee/layout.h"

enum {
    COST_FACTOR = 20, /* Checkpoints take a twentieth of the time. */
    SHORTEST_INTERVAL_NS = NS_PER_SECOND / 5,
    /* Near a place where people turn round, they are this close unless they take half the time. */
    LAST_INTERVAL_NS = NS_PER_SECOND / 5 * 2,
    /* A page is copied in a microsecond at best. A virtual machine may first have to fetch it. */
    LEAST_NS_PER_PAGE = 1000,
    MOST_NS_PER_PAGE = 40000,
};

static uint64_t time_moving(const struct pace *pace) {
    return pace->running_ns + clock_now_ns() - pace->resumed_ns;
}

void pace_start(struct pace *pace) {
    *pace = (struct pace){.interval_ns = SHORTEST_INTERVAL_NS};
    pace_resume(pace);
}

void pace_resume(struct pace *pace) {
    pace->resumed_ns = clock_now_ns();
}

void pace_pause(struct pace *pace) {
    pace->running_ns = time_moving(pace);
}

void pace_restart(struct pace *pace, bool is_restored) {
    pace->work = pace->running_ns = 0;
    if (is_restored) {
        pace->start_user_ns = pace->start_kernel_ns = 0;
        pace->start_own_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    pace_resume(pace);
}

void pace_learn(struct pace *pace, const struct checkpoint *checkpoint, uint64_t began_ns) {
    uint64_t pages = checkpoint->fresh_bytes / PAGE_BYTES;
    uint64_t in_kernel = checkpoint->kernel_ns - MIN(pace->start_kernel_ns, checkpoint->kernel_ns);
    uint64_t copying = MAX(MIN(in_kernel, pages * MOST_NS_PER_PAGE), pages * LEAST_NS_PER_PAGE);
    uint64_t in_user = checkpoint->user_ns - MIN(pace->start_user_ns, checkpoint->user_ns);
    pace->fork_ns = clock_now_ns() - began_ns;
    /* By its share, since on a busy machine the CPU time is only a part of the interval. */
    uint64_t own = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - pace->start_own_ns;
    double share = (double)copying / (double)(MAX(in_kernel, copying) + in_user + own + 1);
    copying = MAX(copying, (uint64_t)(share * (double)time_moving(pace)));
    pace->shortest_ns = 2 * copying;
    /* One interval may have been nearly all page faults, so the rate is that of them all. */
    pace->timed_ns += time_moving(pace);
    pace->timed_work += pace->work;
    pace->interval_ns = MAX(COST_FACTOR * (pace->fork_ns + copying), SHORTEST_INTERVAL_NS);
    pace->start_user_ns = checkpoint->user_ns;
    pace->start_kernel_ns = checkpoint->kernel_ns;
    pace->start_own_ns += own;
    pace_restart(pace, false);
}

bool pace_is_sparse(const struct pace *pace) {
    return pace->interval_ns > LAST_INTERVAL_NS + pace->fork_ns;
}

void pace_close_in(struct pace *pace, uint64_t work_left) {
    double ns_per_work = (double)pace->timed_ns / (double)(pace->timed_work + 1);
    double share_of_rest = ns_per_work * (double)work_left / 2;
    double longest =
        MAX(share_of_rest, (double)MAX(LAST_INTERVAL_NS + pace->fork_ns, pace->shortest_ns));
    pace->interval_ns = (uint64_t)MIN((double)pace->interval_ns, longest);
}

bool pace_is_due(const struct pace *pace) {
    return time_moving(pace) >= pace->interval_ns;
}

bool pace_is_worthwhile(const struct pace *pace, uint64_t uses) {
    return time_moving(pace) * uses > 2 * pace->fork_ns;
}
