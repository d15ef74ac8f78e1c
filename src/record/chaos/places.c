/* Where chaos holds a thread back: at switch points, and just after system calls. */
#include <math.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/chaos/state.h"
#include "translate/operands.h"

enum {
    NS_PER_CALL = 80000, /* About what one that stops takes in real time. */
    FRESH_HORIZONS = 6,  /* Past so many, any place is familiar. */
};

static bool has_rivals(const struct chaos *chaos) {
    return chaos->order.count > 1 || chaos->holds.alarms.timers.count > 0;
}

/* A sleeper's wake-up is one more event that a hold may or may not outlast. */
static unsigned draw_patience(struct chaos *chaos) {
    if (chance(chaos, chaos->temper.impatience))
        return 0;
    return (unsigned)draw_magnitude(chaos->random_state, 1, chaos->temper.most_patience);
}

/* Any of n holds has one chance in n to outrank the rest, and so to last while all the others'
 * threads go by. Familiar places rank lower and get short ones, which leaves the allowance to the
 * rare. */
static void hold(struct chaos *chaos, struct thread *thread, uint64_t arrival, double horizon,
                 struct access access) {
    const struct temper *temper = &chaos->temper;
    chaos_catch_up(chaos);
    double most = (double)temper->longest_hold_ns;
    double wear = MAX((double)arrival / (FRESH_HORIZONS * horizon),
                      pow((double)arrival, temper->familiarity));
    double length = draw_magnitude(chaos->random_state, most / 8, most) / wear;
    bool is_spared = chaos->order.count > 1 && thread->contender->luck < temper->spared_share;
    struct hold_terms terms = {.access = access, .length_ns = (uint64_t)length};
    terms.rank = erand48(chaos->random_state) / wear - is_spared;
    terms.patience = is_spared ? 0 : draw_patience(chaos);
    /* Two threads at the same word are a race, and not just a place where one might be. */
    struct hold_terms *rival = holds_find_rival(&chaos->holds, access);
    if (rival && chance(chaos, temper->suspicion))
        (chance(chaos, 0.5) ? rival : &terms)->rank = 1 + erand48(chaos->random_state);
    holds_add(&chaos->holds, thread, terms);
}

/* By the same odds as the lottery's. */
static void maybe_hold(struct chaos *chaos, struct thread *thread, uint64_t call, double rate) {
    uint64_t arrival = map_get(&chaos->calls_made, call) + 1;
    map_put(&chaos->calls_made, call, arrival);
    double horizon = 4 * chaos->temper.odds.slow_horizon; /* One number stands for many places. */
    if (has_rivals(chaos) && chance(chaos, rate * MIN(horizon / (double)arrival, 1)))
        hold(chaos, thread, (arrival + 3) / 4, chaos->temper.odds.slow_horizon, (struct access){0});
}

int chaos_run(struct chaos *chaos, struct thread *thread, uint64_t tick_limit, struct stop *stop) {
    struct contender *contender = thread->contender;
    if (!thread->adrift)
        chaos_review_temper(chaos);
    if (!thread->adrift && chaos->has_points && has_rivals(chaos))
        TRY(lottery_enter(&chaos->lottery, thread->task,
                          contender->is_exposed || chaos->temper.everywhere ? POINT_KINDS
                                                                            : POINT_SYSCALL + 1));
    return chaos_run_watching(chaos, thread, tick_limit, stop);
}

static struct access next_access(struct task *task) {
    struct instruction next;
    engine_decode(task, &next);
    if (next.kind != INSTRUCTION_PLAIN)
        return (struct access){0};
    return (struct access){operands_address(&next, &task->registers), operands_store(&next, false)};
}

void chaos_note_point(struct chaos *chaos, struct thread *thread) {
    const struct lottery_visit *visit = &thread->contender->visit;
    /* A preemption wakes nobody. */
    chaos->settled_events += chaos->settled_events + 1 == chaos->recorder->event_count;
    if (has_rivals(chaos))
        hold(chaos, thread, visit->arrival, visit->horizon, next_access(thread->task));
}

static bool hands_over(const struct syscall_call *call) {
    static const uint64_t numbers[] = {
        SYS_futex, SYS_clone, SYS_fork,  SYS_kill,   SYS_tkill,  SYS_tgkill,  SYS_wait4,
        SYS_semop, SYS_flock, SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_semtimedop,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        if (numbers[i] == call->number)
            return true;
    return false;
}

static bool exposes(const struct syscall_call *call) {
    return call->number == SYS_rt_sigreturn || call->number == SYS_shmat ||
           (call->number == SYS_mmap && (call->arguments[2] & PROT_WRITE) &&
            (call->arguments[3] & MAP_SHARED));
}

int chaos_note_call(struct chaos *chaos, struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    const struct temper *temper = &chaos->temper;
    struct contender *contender = thread->contender;
    if (thread->call.plan.row && thread->call.plan.row->hook == HOOK_EXEC && call->result == 0)
        contender->is_exposed = false;
    if (alarms_note_call(&chaos->holds.alarms, thread) || exposes(call))
        contender->is_exposed = true;
    holds_count_work(&chaos->holds, NS_PER_CALL);
    chaos->turn_yields |= call->number == SYS_sched_yield;
    if ((call->number == SYS_write || call->number == SYS_writev) &&
        call->arguments[0] == STDERR_FILENO)
        holds_note_complaint(&chaos->holds);

    struct contender *child = chaos->newborn;
    chaos->newborn = NULL;
    if (child)
        maybe_hold(chaos, child->thread, UINT64_MAX, temper->handover_rate);
    bool is_handover = hands_over(call);
    if (thread->call.phase != CALL_INTERRUPTED)
        maybe_hold(chaos, thread, call->number,
                   is_handover ? temper->handover_rate : temper->odds.rates[POINT_SYSCALL] / 2);
    return is_handover ? chaos_let_sleepers_wake(chaos) : 0;
}
