#include "record/chaos/holds.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"

enum {
    SHORTEST_NS = 50000,
    ALLOWANCE_SHARE = 8, /* Of the time without holds. */
    WORK_COST = 4,       /* It may be unnoticed spinning, and CPU time is dearer than a wait. */
    NAP_NS = 100000,
    WAKING_NS = 2000000, /* A sleeper can be this late. */
    REAL_SLACK_NS = 500000000,
    DYING_EVENTS = 100, /* A program that ends so soon after a complaint had failed by then. */
};

struct hold {
    struct thread *thread;
    uint64_t start_ns, end_ns;           /* By the clock. */
    uint64_t real_start_ns, real_end_ns; /* The end is for work that is slower than it counts. */
    uint64_t event;
    unsigned alarms_passed;
    struct hold_terms terms;
    bool waited; /* Real time has been spent on it. */
};

static struct hold *find(const struct holds *holds, const struct thread *thread) {
    vec_each (hold, &holds->active)
        if (hold->thread == thread)
            return hold;
    return NULL;
}

void holds_add(struct holds *holds, struct thread *thread, struct hold_terms terms) {
    uint64_t now = clock_now_ns();
    uint64_t length_ns = MAX(terms.length_ns, SHORTEST_NS);
    ASSERT(!thread->adrift);
    DEBUG_LOG("thread %d is held for %lu ns", thread->id, length_ns);
    thread->is_held = true;
    if (holds->active.count == 0)
        holds->since_ns = now;
    vec_push(&holds->active, (struct hold){
                                 .thread = thread,
                                 .start_ns = holds->clock_ns,
                                 .end_ns = holds->clock_ns + length_ns,
                                 .real_start_ns = now,
                                 .real_end_ns = now + length_ns + REAL_SLACK_NS,
                                 .event = holds->recorder->event_count,
                                 .terms = terms,
                             });
}

struct hold_terms *holds_find_rival(struct holds *holds, struct access access) {
    vec_each (hold, &holds->active)
        if (access.address && hold->terms.access.address == access.address &&
            (access.writes || hold->terms.access.writes))
            return &hold->terms;
    return NULL;
}

static bool may_be_dying(const struct holds *holds) {
    return holds->complaint_event && !holds->recorder->outcome->hung &&
           holds->recorder->event_count - holds->complaint_event < DYING_EVENTS;
}

/* Unless the program may be on its way out, what followed its complaint counts after all. */
static void settle_report(struct holds *holds) {
    if (may_be_dying(holds))
        return;
    if (holds->after_complaint && holds->after_complaint->thread) {
        *holds->recorder->options->last_hold = *holds->after_complaint;
        holds->after_complaint->thread = 0;
    }
    holds->complaint_event = 0;
}

void holds_note_complaint(struct holds *holds) {
    settle_report(holds);
    if (!holds->after_complaint)
        holds->after_complaint = alloc_zeroed(sizeof *holds->after_complaint);
    if (!holds->complaint_event)
        holds->complaint_event = holds->recorder->event_count;
}

/* A hold during which nothing happened explains nothing. */
static void report(struct holds *holds, const struct hold *hold, uint64_t now) {
    struct hold_report *last = holds->recorder->options->last_hold;
    if (!last || hold->thread->task->stop == TASK_DEAD ||
        (!hold->waited && holds->recorder->event_count == hold->event))
        return;
    settle_report(holds);
    if (holds->complaint_event && hold->event >= holds->complaint_event && last->thread)
        last = holds->after_complaint;
    last->thread = hold->thread->id;
    last->event = hold->event;
    last->length_ns = now - hold->real_start_ns;
    stack_copy_take(&last->place, hold->thread->task);
}

void holds_release(struct holds *holds, struct thread *thread) {
    const struct hold *hold = find(holds, thread);
    if (!hold)
        return;
    uint64_t now = clock_now_ns();
    report(holds, hold, now);
    thread->is_held = false;
    vec_remove(&holds->active, hold - holds->active.items, 1);
    if (holds->active.count == 0)
        holds->real_ns += now - holds->since_ns;
}

/* By the clock. `cost` is what each nanosecond takes from the allowance. */
static uint64_t time_left(const struct holds *holds, const struct hold *hold, unsigned cost) {
    uint64_t allowed =
        MAX(holds->clock_ns + holds->allowance_ns / cost, hold->start_ns + SHORTEST_NS);
    uint64_t end = MIN(hold->end_ns, allowed);
    return end - MIN(end, holds->clock_ns);
}

struct thread *holds_release_due(struct holds *holds) {
    uint64_t now = clock_now_ns();
    vec_each (hold, &holds->active) {
        uint64_t left = time_left(holds, hold, WORK_COST);
        if (left > 0 && hold->real_end_ns > now)
            continue;
        struct thread *thread = hold->thread;
        holds->allowance_ns -= MIN(left, holds->allowance_ns);
        holds_release(holds, thread);
        return thread;
    }
    return NULL;
}

static uint64_t time_to_first_end(const struct holds *holds, unsigned cost) {
    uint64_t time = UINT64_MAX;
    vec_each (hold, &holds->active)
        time = MIN(time, time_left(holds, hold, cost));
    return time;
}

uint64_t holds_work_to_first_end(const struct holds *holds) {
    return time_to_first_end(holds, WORK_COST);
}

static void pass_time(struct holds *holds, uint64_t length_ns, unsigned cost) {
    holds->clock_ns += length_ns;
    if (holds->active.count > 0)
        holds->allowance_ns -= MIN(length_ns * cost, holds->allowance_ns);
    else
        holds->allowance_ns =
            MIN(holds->allowance_ns + length_ns / ALLOWANCE_SHARE, LONGEST_HOLD_NS);
}

void holds_count_work(struct holds *holds, uint64_t length_ns) {
    pass_time(holds, length_ns, WORK_COST);
}

void holds_count_wait(struct holds *holds, uint64_t length_ns) {
    vec_each (hold, &holds->active)
        hold->waited = true;
    /* How late we woke must not decide which holds have ended. */
    pass_time(holds, MIN(length_ns, time_to_first_end(holds, 1)), 1);
}

static bool is_alone(const struct holds *holds) {
    return holds->recorder->threads.count == 1;
}

static uint64_t find_alarm(struct holds *holds, uint64_t now) {
    uint64_t since = now - (is_alone(holds) ? NAP_NS : WAKING_NS);
    uint64_t next = alarms_find_next(&holds->alarms, holds->recorder, since);
    if (holds->awaited_alarm_ns && holds->awaited_alarm_ns != next)
        vec_each (hold, &holds->active)
            hold->alarms_passed +=
                holds->awaited_alarm_ns <= now && holds->awaited_alarm_ns >= hold->real_start_ns;
    return holds->awaited_alarm_ns = next;
}

/* A thread that is alone has nothing more to wait for once a timer's signal is pending. */
static bool is_worth_waiting(struct holds *holds, const struct hold *first) {
    uint64_t now = clock_now_ns();
    if (holds->temper->always_waits && holds->allowance_ns > 0)
        return true;
    return find_alarm(holds, now) <= now + time_left(holds, first, 1) &&
           first->alarms_passed < (is_alone(holds) ? 1 : first->terms.patience);
}

bool holds_give_way(struct holds *holds) {
    struct hold *first = NULL;
    vec_each (hold, &holds->active)
        if (!first || hold->terms.rank < first->terms.rank)
            first = hold;
    if (!first || is_worth_waiting(holds, first))
        return false;
    first->end_ns = holds->clock_ns;
    return true;
}

int holds_idle(struct holds *holds) {
    struct tracer *tracer = &recorder_first_lane(holds->recorder)->tracer;
    if (holds_give_way(holds))
        return 0;
    uint64_t start = clock_now_ns(), left = time_to_first_end(holds, 1);
    /* The tracer's own wait can last for a whole period. */
    if (holds->active.count > 0 && (left < TRACER_PERIOD_MS * 1000000UL || is_alone(holds)))
        nanosleep(&(struct timespec){.tv_nsec = (long)MIN(left, NAP_NS)}, NULL);
    else
        TRY(tracer_wait(tracer, NULL));
    holds_count_wait(holds, clock_now_ns() - start);
    return tracer_poll(tracer);
}

uint64_t holds_real_time(const struct holds *holds) {
    return holds->real_ns + (holds->active.count ? clock_now_ns() - holds->since_ns : 0);
}

void holds_finish(struct holds *holds) {
    settle_report(holds);
    free(holds->after_complaint);
    alarms_free(&holds->alarms);
    vec_free(&holds->active);
}
