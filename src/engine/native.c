/* Runs the program's own code at full speed, with a perf event for ticks (`pmu`) or none. */
#include <asm/prctl.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "counter/counter.h"
#include "engine/backend.h"
#include "engine/planted.h"
#include "tracee/inject.h"

struct counted_task {
    struct counter *counter;
    uint64_t last_count;
    bool armed;
};

static int arm_traps(struct engine *engine, struct task *task) {
    if (engine->setup.intercepts & TRACEFMT_INTERCEPT_CPUID)
        TRY(INJECT_STATUS(task, SYS_arch_prctl, ARCH_SET_CPUID, 0));
    return INJECT_STATUS(task, SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
}

static int disarm_traps(struct engine *engine, struct task *task) {
    if (engine->setup.intercepts & TRACEFMT_INTERCEPT_CPUID)
        TRY(INJECT_STATUS(task, SYS_arch_prctl, ARCH_SET_CPUID, 1));
    return INJECT_STATUS(task, SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
}

static int run_trapping(struct engine *engine, struct task *task, tracee_address breakpoint,
                        struct stop *stop) {
    if (engine->wide_traps) { /* Only a step shows what the program's own code touches. */
        TRY(stepper_step_uncounted(engine, task, stop));
        return stop->kind == STOP_BEFORE_SYSCALL ? stepper_run_in_place(task, 0, false, stop) : 0;
    }
    TRY(planted_run(engine->traps, task, breakpoint, stop));
    if (stop->kind == STOP_FAULT && stop->signal.si_signo == SIGSEGV &&
        stop->signal.si_code == SI_KERNEL) {
        engine_decode(task, &stop->instruction);
        if (stepper_intercepts(engine, &stop->instruction))
            stop->kind = STOP_INSTRUCTION;
    }
    return 0;
}

static int run_uncounted(struct engine *engine, struct task *task, uint64_t tick_limit,
                         struct stop *stop) {
    (void)tick_limit;
    return run_trapping(engine, task, 0, stop);
}

static int refuse_position(struct engine *engine, struct task *task,
                           const struct position *position, struct stop *stop) {
    (void)engine, (void)task, (void)position, (void)stop;
    return error_set(EINVAL, "'--counter none' cannot find a position between system calls");
}

const struct backend uncounted_backend = {
    .start_image = arm_traps,
    .set_free = disarm_traps,
    .run = run_uncounted,
    .run_to_tick = run_uncounted,
    .step = stepper_step_uncounted,
    .advance = refuse_position,
    .traps_rdtsc = true,
};

static int open_counter(struct engine *engine, struct task *task, const struct task *parent) {
    (void)parent;
    struct counted_task *counted = task->engine_state = alloc_zeroed(sizeof *counted);
    return counter_open(&engine->setup.event, task->tid, &counted->counter);
}

static void close_counter(struct task *task) {
    struct counted_task *counted = task->engine_state;
    if (counted)
        counter_close(counted->counter);
    free(counted);
    task->engine_state = NULL;
}

static int start_counted_image(struct engine *engine, struct task *task) {
    struct counted_task *counted = task->engine_state;
    TRY(counter_follow_exec(counted->counter, task->tid));
    counted->armed = false;
    TRY(counter_read(counted->counter, &counted->last_count));
    return arm_traps(engine, task);
}

static bool is_overflow(const struct task *task, const siginfo_t *info) {
    const struct counted_task *counted = task->engine_state;
    return counter_sent(counted->counter, info);
}

/* `ticks` is how many more there are to be before the interrupt, or 0 for none. */
static int set_interrupt(struct task *task, uint64_t ticks) {
    struct counted_task *counted = task->engine_state;
    if (!ticks && !counted->armed)
        return 0;
    counted->armed = ticks != 0;
    return counter_interrupt_after(counted->counter, ticks);
}

static int read_ticks(struct task *task) {
    struct counted_task *counted = task->engine_state;
    uint64_t count;
    TRY(counter_read(counted->counter, &count));
    task->ticks += count - counted->last_count;
    counted->last_count = count;
    return 0;
}

/* A mem:ADDR:x event counts before its instruction runs, so the count at ADDR depends on how the
 * task was stopped there. No step ends there, and so no position or watched access does. */
static bool is_ambiguous(const struct engine *engine, const struct task *task) {
    const struct perf_event_attr *event = &engine->setup.event.attr;
    return event->type == PERF_TYPE_BREAKPOINT && event->bp_addr == task->registers.pc;
}

static int step_counted(struct engine *engine, struct task *task, struct stop *stop) {
    TRY(set_interrupt(task, 0));
    do
        TRY(stepper_step_uncounted(engine, task, stop));
    while (stop->kind == STOP_SIGNAL ? is_overflow(task, &stop->signal)
                                     : stop->kind == STOP_PAUSED && is_ambiguous(engine, task) &&
                                           task->registers.pc != stop->instruction.pc);
    return read_ticks(task);
}

static int run_counting(struct engine *engine, struct task *task, uint64_t tick_limit,
                        tracee_address breakpoint, struct stop *stop) {
    TRY(set_interrupt(task, tick_limit == NO_TICK_LIMIT ? 0 : tick_limit - task->ticks));
    TRY(run_trapping(engine, task, breakpoint, stop));
    if (stop->kind == STOP_SIGNAL && is_overflow(task, &stop->signal))
        stop->kind = STOP_PAUSED;
    if (stop->kind == STOP_PAUSED && stop->watched.length && is_ambiguous(engine, task))
        return step_counted(engine, task, stop);
    return read_ticks(task);
}

static int run_counted(struct engine *engine, struct task *task, uint64_t tick_limit,
                       struct stop *stop) {
    return run_counting(engine, task, tick_limit, 0, stop);
}

/* Runs towards `ticks`, with an interrupt that is early by the skid. Returns 0 if they are too near
 * for that. */
static int approach(struct engine *engine, struct task *task, uint64_t ticks, struct stop *stop) {
    uint64_t margin = engine->setup.event.skid + 1;
    if (ticks - task->ticks <= margin)
        return 0;
    TRY(run_counted(engine, task, ticks - margin, stop));
    if (task->ticks >= ticks)
        return error_hint(
            error_set(EIO,
                      "the counter %s interrupted thread %d more than %u ticks late, past an event",
                      engine->setup.event.name, task->tid, engine->setup.event.skid),
            "replay again, or record with '--counter soft'");
    return 1;
}

static int run_to_tick(struct engine *engine, struct task *task, uint64_t ticks,
                       struct stop *stop) {
    int ran = approach(engine, task, ticks, stop);
    if (ran)
        return ran < 0 ? ran : 0;
    TRY(step_counted(engine, task, stop));
    return stop->kind == STOP_BEFORE_SYSCALL ? stepper_run_in_place(task, 0, false, stop) : 0;
}

/* Near the position, it stops at every arrival. */
static int advance_counted(struct engine *engine, struct task *task,
                           const struct position *position, struct stop *stop) {
    int ran = approach(engine, task, position->ticks, stop);
    if (ran)
        return ran < 0 ? ran : 0;
    if (task->registers.pc == position->pc || !task_can_set_breakpoint(task))
        return step_counted(engine, task, stop);
    TRY(run_counting(engine, task, position->ticks + 1, position->pc, stop));
    if (task->registers.pc == position->pc)
        task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    return 0;
}

const struct backend pmu_backend = {
    .add_task = open_counter,
    .remove_task = close_counter,
    .start_image = start_counted_image,
    .set_free = disarm_traps,
    .run = run_counted,
    .run_to_tick = run_to_tick,
    .step = step_counted,
    .advance = advance_counted,
    .owns_signal = is_overflow,
    .traps_rdtsc = true,
};
