/* The `soft` engine: runs a task in the code cache, and serves the stops that the cache needs.
 * Whenever a task stops, its state is turned back into the program's, and it resumes by its pc. */
#include <errno.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "engine/code_map.h"
#include "runtime/runtime.h"
#include "tracee/memory.h"
#include "tracee/shield.h"
#include "translate/translate.h"

#define ENDLESS_BUDGET (INT64_MAX / 2)

enum { EXIT_LOOKUP = 1 << EXIT_REASON_BITS, EXIT_NONE };

/* How the task last left the cache, which decides how it goes back in. */
struct departure {
    int reason; /* An exit_reason, EXIT_LOOKUP or EXIT_NONE. */
    struct unit *unit;
    unsigned generation;
    uint32_t offset;
    struct unit_link link;
};

static int start_image(struct engine *engine, struct task *task) {
    return code_map_start(task, engine->setup.xcr0);
}

static int add_task(struct engine *engine, struct task *task, const struct task *parent) {
    (void)engine;
    if (parent && parent->space != task->space)
        code_map_inherit(task, parent);
    return 0;
}

/* Finds where in the cache the task's pc is, translating it if need be. 0 if it cannot execute. */
static int find_way_in(struct engine *engine, struct task *task, const struct departure *last,
                       uint64_t *address) {
    uint64_t pc = task->registers.pc;
    struct unit *unit;
    struct source source;
    *address = 0;
    if (last->reason == EXIT_STALE)
        code_map_note_stale(task);
    TRY(code_map_resolve(engine->units, task, pc, &unit, &source));
    if (!unit)
        return 0;
    bool same_unit = unit == last->unit && unit->generation == last->generation;
    if (same_unit && last->reason == EXIT_LINK)
        *address = unit->base + translate_link(unit, &source, last->link);
    else if (same_unit && last->reason == EXIT_STALE)
        *address = unit->base + translate_again(unit, &source, pc, last->offset);
    else
        *address = unit->base + translate_entry(unit, &source, pc, last->reason == EXIT_LOOKUP);
    return code_map_publish(task);
}

static bool stopped_at_call(const struct task *task) {
    return task->stop == TASK_CALL_ENTRY || task->stop == TASK_CALL_SKIPPED;
}

static struct unit_place locate(const struct task *task, uint64_t address) {
    const struct unit *unit = code_map_unit_at(task, address);
    return unit ? unit_locate(unit, address - unit->base) : (struct unit_place){0};
}

/* After an interrupt or a signal, steps the task out of any sequence that stands for one of its
 * instructions. If that meets a fault, the task is left before the faulting instruction. */
static int step_to_clean_place(struct task *task) {
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_HOLDING_SIGNALS));
    while (!locate(task, task->kernel.rip).clean) {
        struct tracefmt_registers registers;
        registers_from_kernel(&registers, &task->kernel);
        TRY(task_run(task, &registers, RUN_ONE_INSTRUCTION, false));
        if (stopped_at_call(task) || task->signal.si_signo != SIGTRAP)
            break;
    }
    return 0;
}

static void reload(struct task *task, const struct runtime_data *data, unsigned registers) {
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        if (registers >> i & 1)
            task->registers.general[i] = data->spills[i];
}

static void follow_exit(struct task *task, const struct runtime_data *data, struct unit *unit,
                        struct departure *departure) {
    departure->reason = (int)(data->exit & ((1 << EXIT_REASON_BITS) - 1));
    departure->offset = (uint32_t)data->exit >> EXIT_REASON_BITS & (unit->size - 1);
    departure->unit = unit;
    departure->generation = unit->generation;
    if (departure->reason == EXIT_LINK) {
        departure->link = *(struct unit_link *)(unit->memory + departure->offset);
        task->registers.pc = departure->link.target;
    } else {
        task->registers.pc = unit_locate(unit, departure->offset).pc;
    }
}

/* Turns what the kernel and the runtime hold into the program's registers and ticks. */
static int recover_state(struct task *task, int64_t budget, struct departure *departure) {
    enum { CALL_REGISTERS = 1 << RAX | 1 << RCX | 1 << R11 };
    struct runtime_data data;
    TRY(memory_read_all(task, LOW_ENGINE_DATA, &data, sizeof data));
    registers_from_kernel(&task->registers, &task->kernel);
    task->ticks += budget - (data.budget > 0 ? data.budget : 0);
    uint64_t address = task->kernel.rip;
    struct unit *unit = code_map_unit_at(task, address);
    if (stopped_at_call(task) && address == LOW_RUNTIME + RUNTIME_SIZE(runtime_lookup)) {
        reload(task, &data, CALL_REGISTERS);
        task->registers.pc = data.missed_pc;
        departure->reason = EXIT_LOOKUP;
    } else if (!unit) {
        return error_set(EFAULT,
                         "thread %d left its translated code for %#lx: it has overwritten "
                         "reprise's memory at %#x, or set the trap flag",
                         task->tid, address, LOW_ENGINE_DATA);
    } else if (!stopped_at_call(task)) {
        struct unit_place place = unit_locate(unit, address - unit->base);
        reload(task, &data, place.spilled);
        task->registers.pc = place.pc;
        task->ticks -= place.charged;
    } else if (address == unit->base + UNIT_LEAVE + RUNTIME_SIZE(runtime_leave)) {
        reload(task, &data, CALL_REGISTERS);
        follow_exit(task, &data, unit, departure);
    } else {
        task->registers.pc = locate(task, address - SYSCALL_LENGTH).pc + SYSCALL_LENGTH;
    }
    return 0;
}

/* The charge that ran out has spoilt the flags, which the next instruction sets anew. */
static int step_past_charge(struct engine *engine, struct task *task) {
    struct stop step = {0};
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_HOLDING_SIGNALS));
    return stepper_step(engine, task, &step);
}

/* Runs in the cache until anything stops it. Returns 1 if that is a stop for the caller. */
static int run_cached(struct engine *engine, struct task *task, uint64_t address, int64_t budget,
                      struct departure *departure, struct stop *stop) {
    struct tracefmt_registers registers = task->registers;
    registers.pc = address;
    TRY(memory_write(task, RUNTIME_BUDGET, &budget, sizeof budget));
    TRY(task_run(task, &registers, run_mode(task), true));
    stop->moved |= task->moved;
    bool at_call = stopped_at_call(task);
    if (!at_call)
        stop_from_kernel(stop, task);
    if (!task->moved)
        return 1;
    if (!at_call && stop->kind != STOP_FAULT)
        TRY(step_to_clean_place(task));
    TRY(recover_state(task, budget, departure));
    if (!at_call && stop->kind == STOP_FAULT && stop->signal.si_addr == (void *)task->kernel.rip)
        stop->signal.si_addr = (void *)task->registers.pc;
    if (departure->reason == EXIT_BUDGET)
        TRY(step_past_charge(engine, task));
    if (at_call && departure->reason == EXIT_NONE)
        stop_from_kernel(stop, task);
    return !at_call || departure->reason == EXIT_NONE;
}

static int run(struct engine *engine, struct task *task, uint64_t tick_limit, struct stop *stop) {
    struct departure departure = {.reason = EXIT_NONE};
    stop->kind = STOP_PAUSED;
    while (stop->kind == STOP_PAUSED && task->ticks < tick_limit &&
           departure.reason != EXIT_PROBE) {
        /* The last tick is stepped to, so that the task pauses just after it. */
        uint64_t address = 0, budget = tick_limit - task->ticks - 1;
        if (departure.reason != EXIT_IN_PLACE && departure.reason != EXIT_BUDGET)
            TRY(find_way_in(engine, task, &departure, &address));
        if (departure.reason != EXIT_BUDGET)
            departure = (struct departure){.reason = EXIT_NONE};
        if (!address) {
            TRY(stepper_step(engine, task, stop));
            continue;
        }
        int status = run_cached(engine, task, address,
                                budget < ENDLESS_BUDGET ? (int64_t)budget : ENDLESS_BUDGET,
                                &departure, stop);
        if (status != 0)
            return status < 0 ? status : 0;
    }
    /* A call that straddles two mappings is not in the cache. */
    return stop->kind == STOP_BEFORE_SYSCALL ? stepper_run_in_place(task, 0, false, stop) : 0;
}

/* A loop with no tick may take millions of passes to reach its state, so the code itself compares.
 */
static int run_to_state(struct engine *engine, struct task *task, const struct position *position,
                        struct stop *stop) {
    size_t count = 0;
    AUTO_FREE struct probe_condition *conditions =
        alloc_zeroed((position->word_count + GENERAL_REGISTERS) * sizeof *conditions);
    for (const struct watched_word *word = position->words; count < position->word_count; word++)
        conditions[count++] = (struct probe_condition){word->address, word->value, word->size};
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        conditions[count++] = (struct probe_condition){
            RUNTIME_SPILL(i), position->registers->general[i], sizeof(uint64_t)};
    struct probe probe = {position->pc, conditions, count};
    code_map_set_probe(task, &probe);
    int status = run(engine, task, position->ticks + 1, stop);
    code_map_set_probe(task, NULL);
    return status;
}

static int advance(struct engine *engine, struct task *task, const struct position *position,
                   struct stop *stop) {
    if (task->ticks < position->ticks)
        return run(engine, task, position->ticks, stop);
    if (position->arrivals || task->registers.pc == position->pc)
        return stepper_step(engine, task, stop);
    return run_to_state(engine, task, position, stop);
}

const struct backend translated_backend = {
    .add_task = add_task,
    .start_image = start_image,
    .run = run,
    .step = stepper_step,
    .advance = advance,
};
