#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "engine/baton.h"
#include "engine/buffer.h"
#include "engine/cpu.h"
#include "engine/unit_pool.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

static const struct {
    const struct backend *backend;
    unsigned offers;
} kinds[COUNTER_KINDS] = {
    [COUNTER_PMU] = {&pmu_backend, 0},
    [COUNTER_SOFT] = {&translated_backend, OFFERS_INSTRUMENTS | OFFERS_CHEAP_PAUSES},
    [COUNTER_STEP] = {&step_backend, OFFERS_CHEAP_PAUSES},
    [COUNTER_NONE] = {&uncounted_backend, 0},
};

struct engine *engine_create(const struct engine_setup *setup, struct tracer *tracer) {
    struct engine *engine = alloc_zeroed(sizeof *engine);
    engine->backend = kinds[setup->counter].backend;
    engine->client = &engine->bare_client;
    engine->eldest = engine;
    engine->setup = *setup;
    if (setup->intercepts & TRACEFMT_INTERCEPT_COMPONENTS)
        engine->setup.variances |= VARIANCE_COMPONENTS;
    else if (setup->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED)
        engine->setup.variances |= VARIANCE_ALL_IN_USE;
    if ((setup->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED) &&
        !(setup->intercepts & TRACEFMT_INTERCEPT_TRAP_FLAG))
        engine->setup.variances |= VARIANCE_UNSEEN_TRAP_FLAG;
    engine->units = unit_pool_create(setup->cache_folder);
    /* A lost counter sends no overflow, so a spinning task must be stopped to read it. */
    if (setup->counter == COUNTER_PMU)
        tracer->watchdog_periods = 1000 / TRACER_PERIOD_MS;
    return engine;
}

int engine_create_sibling(struct engine *eldest, unsigned cpu, struct tracer *tracer,
                          struct engine **sibling) {
    struct engine *engine = *sibling = engine_create(&eldest->setup, tracer);
    engine->eldest = eldest;
    engine->setup.cpu = cpu;
    engine->vdso = eldest->vdso;
    return eldest->runtime ? runtime_create(engine) : 0;
}

void engine_release_task(struct engine *engine, struct task *task) {
    baton_unseat(engine->runtime, task);
}

int engine_adopt_space(struct engine *engine, struct task *task) {
    if (!engine->runtime)
        return 0;
    space_drop_engine(task->space);
    return engine->backend->start_image(engine, task);
}

void engine_destroy(struct engine *engine) {
    if (!engine)
        return;
    unit_pool_destroy(engine->units);
    runtime_destroy(engine->runtime);
    if (engine->client->destroy)
        engine->client->destroy(engine->client);
    free(engine);
}

bool engine_offers(const struct engine *engine, enum engine_offer offer) {
    return kinds[engine->setup.counter].offers & offer;
}

cpu_features engine_needs(const struct engine *engine) {
    return engine->setup.may_need & (engine->eldest->used | UNWATCHED_FEATURES);
}

void engine_set_client(struct engine *engine, struct client *client) {
    ASSERT(engine->client == &engine->bare_client && !engine->client->instrument);
    engine->client = client;
}

int engine_add_task(struct engine *engine, struct task *task, const struct task *parent) {
    return engine->backend->add_task ? engine->backend->add_task(engine, task, parent) : 0;
}

void engine_remove_task(struct engine *engine, struct task *task) {
    baton_unseat(engine->runtime, task);
    if (engine->backend->remove_task)
        engine->backend->remove_task(task);
}

int engine_prepare_exec(struct engine *engine, struct task *task) {
    task->rdtsc_is_free = engine->backend->traps_rdtsc;
    return task->rdtsc_is_free ? INJECT_STATUS(task, SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE) : 0;
}

int engine_set_free(struct engine *engine, struct task *task) {
    engine_remove_task(engine, task);
    return engine->backend->set_free ? engine->backend->set_free(engine, task) : 0;
}

int engine_start_image(struct engine *engine, struct task *task) {
    task->rdtsc_is_free = false;
    return engine->backend->start_image ? engine->backend->start_image(engine, task) : 0;
}

bool engine_owns_signal(const struct engine *engine, const struct task *task,
                        const siginfo_t *info) {
    return engine->backend->owns_signal && engine->backend->owns_signal(task, info);
}

void engine_set_traps(struct engine *engine, const struct traps *traps) {
    engine->traps = traps;
}

void stop_note_watchpoint(struct stop *stop, const struct task *task) {
    const struct watchpoint *slot = task_watchpoint_hit(task);
    if (slot)
        stop->watched = *slot;
}

void engine_decode(struct task *task, struct instruction *instruction) {
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    size_t size = memory_read(task, task->registers.pc, bytes, sizeof bytes);
    instruction_decode(instruction, task->registers.pc, bytes, size);
}

void stop_from_kernel(struct stop *stop, struct task *task) {
    struct tracefmt_registers *registers = &task->registers;
    stop->moved |= task->moved;
    if (task->stop == TASK_CALL_ENTRY || task->stop == TASK_CALL_SKIPPED) {
        stop->kind = STOP_SYSCALL;
        stop->was_made = false;
        stop->signal.si_signo = 0;
        stop->legacy_call = task->kernel.rcx != task->kernel.rip;
        registers->general[RAX] = task->kernel.orig_rax;
        if (!stop->legacy_call) {
            registers->general[RCX] = registers->pc;
            registers->general[R11] = R11_AFTER_SYSCALL;
        }
    } else if (task->stop == TASK_SIGNALLED) {
        stop->kind = task->moved && signal_is_fault(&task->signal) ? STOP_FAULT : STOP_SIGNAL;
        stop->signal = task->signal;
        stop_note_watchpoint(stop, task);
    } else {
        stop->kind = STOP_PAUSED;
    }
}

static int prepare(struct engine *engine, struct task *task, struct stop *stop) {
    struct watchpoint slots[DEBUG_SLOTS] = {0};
    stop->moved = stop->at_point = stop->set_trap_flag = false;
    stop->watched.length = 0;
    stop->task = task;
    if (task->rdtsc_is_free) /* Its exec has failed. */
        TRY(INJECT_STATUS(task, SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV));
    task->rdtsc_is_free = false;
    engine->wide_traps =
        engine->traps && !traps_fill_slots(engine->traps, slots) ? engine->traps : NULL;
    /* The program has no memory there at this point of its run, and ours is not to be watched. */
    for (struct watchpoint *slot = slots; engine->traps && slot < slots + DEBUG_SLOTS; slot++)
        if (engine->wide_traps ||
            space_is_reserved(task->space, slot->address, slot->address + slot->length))
            *slot = (struct watchpoint){0};
    return task_set_watchpoints(task, slots);
}

/* A watchpoint can stop a repeated instruction half way, which is no place to come back to. Not
 * every CPU tells that from a stop ahead of it, so this asks what its pointers have just passed. */
static int finish_watched(struct engine *engine, struct task *task, struct stop *stop) {
    enum { JUST_PASSED_BYTES = 1 << 16, FLAG_DIRECTION = 0x400 };
    DEBUG_LOG("a stop_kind of %d at %#lx, tick %lu", stop->kind, task->registers.pc, task->ticks);
    if (stop->kind != STOP_PAUSED || !stop->watched.length || engine->wide_traps)
        return 0;
    const struct tracefmt_registers *registers = &task->registers;
    tracee_address first = stop->watched.address, last = first + stop->watched.length - 1;
    bool passed = false;
    for (int i = stop->watched.reads ? RSI : RDI; i <= RDI; i++)
        passed |= (registers->flags & FLAG_DIRECTION
                       ? last - registers->general[i] - 1
                       : registers->general[i] - first - 1) < JUST_PASSED_BYTES;
    engine_decode(task, &stop->instruction);
    return passed && stop->instruction.repeats ? stepper_execute(engine, task, stop) : 0;
}

int engine_run(struct engine *engine, struct task *task, uint64_t tick_limit, struct stop *stop) {
    TRY(prepare(engine, task, stop));
    TRY(engine->backend->run(engine, task, tick_limit, stop));
    tallies[TALLY_CALL_STOPS] += stop->kind == STOP_SYSCALL;
    return stop->task ? finish_watched(engine, stop->task, stop) : 0;
}

int engine_run_to_tick(struct engine *engine, struct task *task, uint64_t ticks,
                       struct stop *stop) {
    TRY(prepare(engine, task, stop));
    TRY(engine->backend->run_to_tick(engine, task, ticks, stop));
    tallies[TALLY_CALL_STOPS] += stop->kind == STOP_SYSCALL;
    return finish_watched(engine, task, stop);
}

int engine_step(struct engine *engine, struct task *task, struct stop *stop) {
    const struct traps *traps = engine->traps;
    TRY(prepare(engine, task, stop));
    engine->traps = NULL; /* The watchpoints are set, and no breakpoint is to stop it. */
    int status = engine->backend->step(engine, task, stop);
    engine->traps = traps;
    return status;
}

int engine_enter_call(struct engine *engine, struct task *task, struct stop *stop) {
    TRY(prepare(engine, task, stop));
    return stepper_run_in_place(task, 0, false, stop);
}

int engine_vector_hash(const struct task *task, uint64_t *hash) {
    struct user_fpregs_struct state;
    TRY(task_ptrace(task, PTRACE_GETFPREGS, 0, &state));
    *hash = XXH3_64bits(state.xmm_space, sizeof state.xmm_space);
    return 0;
}

static bool has_state(struct task *task, const struct position *position) {
    if (tracefmt_register_hash(&task->registers) != tracefmt_register_hash(position->registers))
        return false;
    for (size_t i = 0; i < position->word_count; i++) {
        const struct watched_word *word = &position->words[i];
        uint64_t value = 0;
        if (memory_read(task, word->address, &value, word->size) != word->size ||
            value != word->value)
            return false;
    }
    uint64_t hash;
    return engine_vector_hash(task, &hash) == 0 && hash == position->vector_hash;
}

bool engine_may_be_at(struct task *task, const struct position *position) {
    return task->ticks == position->ticks && task->registers.pc == position->pc &&
           (position->arrivals || has_state(task, position));
}

int engine_run_to(struct engine *engine, struct task *task, const struct position *position,
                  struct stop *stop) {
    TRY(prepare(engine, task, stop));
    stop->kind = STOP_PAUSED;
    stop->passes = 0;
    uint64_t last_arrival = position->arrivals ? position->arrivals : position->last_arrival;
    while (stop_is_quiet(stop) && task->ticks <= position->ticks) {
        bool has_arrived = task->ticks == position->ticks && task->registers.pc == position->pc;
        if (has_arrived && (stop->passes + 1 == last_arrival ||
                            (!position->arrivals && has_state(task, position))))
            break;
        TRY(engine->backend->advance(engine, task, position, stop));
        stop->passes += has_arrived && stop->kind == STOP_PAUSED;
    }
    return finish_watched(engine, task, stop);
}

void engine_note_replaced(struct engine *engine, struct task *task,
                          const struct tracefmt_registers *before) {
    if (!engine->client->stepped || task->registers.pc == before->pc)
        return;
    struct stop stop = {.kind = STOP_PAUSED};
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    instruction_decode(&stop.instruction, before->pc, bytes,
                       memory_read(task, before->pc, bytes, sizeof bytes));
    engine->client->stepped(engine->client, task, before, &stop);
}

int engine_run_intercepted(struct engine *engine, struct task *task, struct stop *stop) {
    uint64_t *general = task->registers.general;
    enum tracefmt_instruction name = stop->instruction.intercepted;
    if (name == TRACEFMT_CPUID) {
        struct tracefmt_cpuid answer = cpu_as_shown(&engine->setup, general[RAX], general[RCX]);
        runtime_learn_cpuid(engine->runtime, answer);
        general[RAX] = answer.eax;
        general[RBX] = answer.ebx;
        general[RCX] = answer.ecx;
        general[RDX] = answer.edx;
    } else if (name == TRACEFMT_RDTSC || name == TRACEFMT_RDTSCP) {
        uint64_t time = __builtin_ia32_rdtsc();
        general[RAX] = (uint32_t)time;
        general[RDX] = time >> 32;
        if (name == TRACEFMT_RDTSCP)
            general[RCX] = engine->setup.cpu;
    } else if (name == TRACEFMT_XGETBV && (uint32_t)general[RCX] == 0) {
        general[RAX] = (uint32_t)engine->setup.xcr0;
        general[RDX] = engine->setup.xcr0 >> 32;
    } else {
        AUTO_SHIELD(shield);
        TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
        return stepper_execute(engine, task, stop);
    }
    task->registers.pc = instruction_end(&stop->instruction);
    task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    stop->kind = STOP_PAUSED;
    return 0;
}
