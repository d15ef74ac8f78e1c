#include "engine/excursion.h"

#include <errno.h>
#include <string.h>

#include "base/debug.h"
#include "base/error.h"
#include "engine/baton.h"
#include "engine/buffer.h"
#include "engine/code_map.h"
#include "syscall/table.h"
#include "tracee/shield.h"
#include "translate/marks.h"
#include "translate/parking.h"

enum { LEAVE_REGISTERS = 1 << RAX | 1 << RCX | 1 << R11 };

static struct runtime_entries entries(const struct task *task) {
    const struct runtime_entries *usual = (const struct runtime_entries *)runtime_image;
    tracee_address block = task->space->layout.block;
    return (struct runtime_entries){.saved = block + usual->saved,
                                    .returned = block + usual->returned};
}

static bool has_left(const struct task *task) {
    return task->stop == TASK_CALL_ENTRY || task->stop == TASK_CALL_SKIPPED;
}

static struct cache_address stopped_at(const struct task *task) {
    return (struct cache_address){task->kernel.rip};
}

static bool is_in_runtime(const struct task *task) {
    uint64_t address = task->kernel.rip;
    return (address >= entries(task).saved && address < task_low(task, RUNTIME_SHARED)) ||
           address - task_low(task, LOW(USUAL_VDSO)) < VDSO_REACH;
}

static struct unit_place locate(const struct task *task, struct cache_address address) {
    const struct unit *unit = code_map_unit_at(task, address);
    return unit ? unit_locate(unit, unit_offset(unit, address)) : (struct unit_place){0};
}

static int run_task(struct client *client, struct task *task,
                    const struct tracefmt_registers *registers, enum task_run_mode mode,
                    bool interruptible) {
    TRY(task_run(task, registers, mode, interruptible));
    return client->run_on ? client->run_on(client, task, mode, interruptible) : 0;
}

static bool is_in_known_state(const struct task *task) {
    return is_in_runtime(task) || locate(task, stopped_at(task)).clean;
}

/* After an interrupt or a signal, steps the task out of any sequence that stands for one of its
 * instructions. If that meets a fault, the task is left before the faulting instruction. */
static int step_to_known_state(struct engine *engine, struct task *task, struct stop *stop) {
    if (is_in_known_state(task))
        return 0;
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    while (!is_in_known_state(task)) {
        struct tracefmt_registers registers;
        registers_from_kernel(&registers, &task->kernel);
        TRY(run_task(engine->client, task, &registers, RUN_ONE_INSTRUCTION, false));
        stop_note_watchpoint(stop, task);
        if (has_left(task) || task->signal.si_signo != SIGTRAP)
            break;
    }
    return 0;
}

static void reload(struct task *task, const struct runtime_data *data, unsigned registers) {
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        if (registers >> i & 1)
            task->registers.general[i] = data->registers.general[i];
}

static int complain_of_escape(const struct task *task) {
    return error_set(EFAULT,
                     "thread %d left its translated code for %#llx: it has overwritten reprise's "
                     "memory at %#lx",
                     task->tid, task->kernel.rip, task_low(task, LOW_ENGINE_DATA));
}

static int follow_unit_exit(struct task *task, const struct runtime_data *data,
                            struct excursion *excursion) {
    struct cache_address base = {(uint64_t)data->exit_unit << UNIT_BASE_SHIFT};
    struct unit *unit = code_map_unit_at(task, base);
    excursion->offset = data->exit >> EXIT_REASON_BITS;
    if (!unit || excursion->offset + sizeof excursion->link > unit->size)
        return complain_of_escape(task);
    excursion->unit = unit;
    excursion->generation = unit->generation;
    if (excursion->reason == EXIT_LINK)
        memcpy(&excursion->link, unit->memory + excursion->offset, sizeof excursion->link);
    struct unit_place place = unit_locate(unit, excursion->offset);
    task->registers.pc = excursion->reason == EXIT_LINK ? excursion->link.target : place.pc;
    task->ticks -= excursion->reason == EXIT_IN_PLACE ? place.credit : 0;
    if (excursion->reason == EXIT_BUDGET) { /* The charge has been made all the same. */
        excursion->wanted_ticks = place.next_credit;
        excursion->budgets[excursion->empty_budget] -= place.next_credit;
        task->ticks -= place.next_credit;
    }
    return 0;
}

static int follow_exit(struct task *task, const struct runtime_data *data,
                       struct excursion *excursion) {
    reload(task, data, LEAVE_REGISTERS);
    if (excursion->reason < EXIT_LOOKUP)
        return follow_unit_exit(task, data, excursion);
    task->registers.pc =
        data->registers.pc + (excursion->reason == EXIT_SERVED ? data->instruction_length : 0);
    return 0;
}

static bool is_result(int64_t result) {
    return result != RUNTIME_NOT_RUN && result != RUNTIME_BEGUN;
}

/* Whatever the runtime had done is forgotten, unless it had made the program's call. Returns
 * whether the stop is now one at that call. */
static bool leave_runtime(struct task *task, const struct runtime_data *data, bool asked,
                          struct stop *stop) {
    int64_t result =
        task->kernel.rip == entries(task).returned ? (int64_t)task->kernel.rax : data->result;
    task->registers = data->registers;
    task->registers.flags &= ~(uint64_t)FLAG_TRAP;
    bool was_made = is_result(result);
    if (data->instruction != RUNTIME_SYSCALL || (result == RUNTIME_NOT_RUN && !asked))
        return false;
    task->registers.pc += data->instruction_length;
    task->registers.general[RCX] = task->registers.pc;
    task->registers.general[R11] = R11_AFTER_SYSCALL;
    stop->was_made = was_made;
    stop->was_interrupted = task->stop == TASK_TRAPPED;
    stop->result = result;
    /* It slept after all, as the open of a FIFO can. Its restart must be able to sleep on. */
    task->next_call_stops = was_made && result <= -SYSCALL_ERESTARTSYS;
    return true;
}

static void take_ticks(struct task *task, const struct runtime_data *data,
                       struct excursion *excursion) {
    excursion->empty_budget = 0;
    for (int i = 0; i < RUNTIME_BUDGETS; i++) {
        if (data->budgets[i] < data->budgets[excursion->empty_budget])
            excursion->empty_budget = i;
        excursion->budgets[i] -= data->budgets[i];
        task->ticks += excursion->budgets[i];
    }
}

/* The marks come first, so that no event is logged without the features that led to it. */
static int collect(struct engine *engine, struct task *task, uint64_t cursor) {
    engine->eldest->used |= marks_take(task->space->buffer->data->marks);
    return buffer_collect(task, cursor);
}

/* Turns what the kernel and the runtime have into the program's state. `stop` has what stopped the
 * task, if that came `from_outside`. */
static int come_back(struct engine *engine, struct task *task, struct excursion *excursion,
                     bool from_outside, struct stop *stop) {
    struct runtime_data data = *task->space->buffer->data;
    registers_from_kernel(&task->registers, &task->kernel);
    uint64_t address = task->kernel.rip;
    struct unit_place place = locate(task, stopped_at(task));
    if (place.spilled & BUDGET_REGISTER)
        data.budgets[0] = (int64_t)task->kernel.r10;
    if (client_needs(engine, NEEDS_CURSOR)) {
        excursion->cursor = data.budgets[0];
        data.budgets[0] = excursion->budgets[0];
    }
    take_ticks(task, &data, excursion);
    excursion->reason = has_left(task) ? (int)(data.exit % (1 << EXIT_REASON_BITS)) : EXIT_NONE;
    bool in_runtime = excursion->reason == EXIT_CALL || is_in_runtime(task);
    bool enters_handler = in_runtime && data.result == RUNTIME_ENTERING_HANDLER;
    TRY(collect(engine, task, in_runtime && !enters_handler ? data.cursor_at_entry : data.cursor));
    if (enters_handler)
        return buffer_enter_handler(task, data.cursor_at_entry) ?: 1;

    if (in_runtime && from_outside && stop->kind == STOP_FAULT &&
        data.instruction == TRACEFMT_OPERAND) {
        excursion->reason = EXIT_CALL; /* The instruction must meet that itself. */
        stop->kind = STOP_PAUSED;
        from_outside = false;
    }
    if (excursion->reason == EXIT_CALL && data.instruction == RUNTIME_SPIN)
        excursion->reason = EXIT_INSTRUMENT;
    if (in_runtime) {
        /* A fault here came from one of the program's pointers, which the kernel must judge. */
        bool has_signal = from_outside && stop->kind == STOP_SIGNAL;
        bool has_faulted = from_outside && stop->kind == STOP_FAULT;
        if (has_faulted)
            stop->kind = STOP_PAUSED;
        if (!leave_runtime(task, &data, !from_outside || (has_faulted && task->tracer->is_live),
                           stop))
            return from_outside;
        stop->kind = STOP_SYSCALL;
        stop->legacy_call = false;
        stop->signal.si_signo = has_signal ? stop->signal.si_signo : 0;
        return 1;
    }
    if (excursion->reason != EXIT_NONE) {
        TRY(follow_exit(task, &data, excursion));
        return from_outside;
    }
    if (!place.pc)
        return complain_of_escape(task);
    reload(task, &data, place.spilled);
    task->registers.pc = place.pc;
    task->ticks -= place.credit;
    if (stop->kind == STOP_FAULT && stop->signal.si_addr == (void *)address)
        stop->signal.si_addr = (void *)place.pc;
    return 1;
}

/* Returns 1 if `stop->task` has stopped in its turn, and 0 if there is none that has. */
static int run_turns(struct engine *engine, struct excursion *excursion,
                     const struct tracefmt_registers *registers, struct stop *stop) {
    struct runtime *runtime = engine->runtime;
    struct task *task = stop->task;
    /* In replay the runtime maps memory, so it too needs calls that do not stop. */
    enum task_run_mode mode = task->tracer->batches ? RUN_FREELY : run_mode(task);
    TRY(baton_lend(engine, task, excursion->may_pass));
    excursion->may_pass = false;
    if (!runtime->is_lent && (!runtime->recorder || engine->client->instrument))
        return run_task(engine->client, task, registers, mode, true) ?: 1;
    bool was_interrupted;
    int status = task_set_going(task, registers, mode, true);
    if (status < 0)
        runtime->baton->holder = BATON_WANTED;
    TRY(status);
    status = baton_await(engine, &stop->task, &stop->arriving, &was_interrupted);
    task = stop->task;
    excursion->may_pass = runtime->is_lent && (status == 0 || runtime->baton->turn_count > 1);
    if (status != 0 && excursion->may_pass) {
        for (int i = 0; i < RUNTIME_BUDGETS; i++)
            excursion->budgets[i] = runtime->baton->budget;
        task->ticks = task->space->buffer->data->tick_base -
                      RUNTIME_BUDGETS * (uint64_t)runtime->baton->budget;
    }
    return status <= 0 ? status : task_finish_run(task, mode, true, was_interrupted) ?: 1;
}

static int set_out(struct engine *engine, struct task *task, struct excursion *excursion,
                   struct stop *stop) {
    struct runtime_data data = {
        .registers = task->registers,
        .xcr0 = engine->setup.xcr0,
        .tick_base = task->ticks,
    };
    for (int i = 0; i < RUNTIME_BUDGETS; i++)
        data.tick_base += data.budgets[i] = excursion->budgets[i];
    if (client_needs(engine, NEEDS_CURSOR)) {
        data.has_cursor = true;
        data.tick_base -= data.budgets[0];
        data.budgets[0] = (int64_t)excursion->cursor;
    }
    buffer_prepare(task, &data);
    memcpy(task->space->buffer->data, &data, offsetof(struct runtime_data, exit));
    task->space->buffer->data->cursor_at_entry = UINT64_MAX; /* For salvage: not entered yet. */
    struct tracefmt_registers registers = task->registers;
    registers.pc = excursion->address.value;
    if (locate(task, excursion->address).spilled & BUDGET_REGISTER)
        registers.general[R10] = data.budgets[0];
    if (engine->traps)
        code_map_plant(task, engine->traps);
    int status = run_turns(engine, excursion, &registers, stop);
    if (engine->traps)
        code_map_lift(task);
    return status;
}

/* The program's own traps run in place, so any in the cache are the debugger's. */
static void recognise_trap(struct task *task, struct stop *stop) {
    if (stop->kind != STOP_FAULT || stop->signal.si_signo != SIGTRAP)
        return;
    if (stop->signal.si_code == SI_KERNEL) {
        stop->kind = STOP_BREAKPOINT;
        task->kernel.rip--;
    } else if (stop->signal.si_code == TRAP_HWBKPT) {
        stop->kind = STOP_PAUSED;
    }
}

/* The calls that a killed task had made are in the buffer, but for one that the runtime was still
 * busy with. That one is the caller's to log, while the task has its memory. */
static int salvage(struct engine *engine, struct task *task, struct excursion *excursion,
                   struct stop *stop) {
    const struct runtime_data *data = task->space->buffer->data;
    if (task_await_exit_stop(task) == 0 && data->cursor == data->cursor_at_entry &&
        (is_result(data->result) || task->kernel.rip == entries(task).returned)) {
        if (task->kernel.rip != entries(task).returned)
            task->kernel.rip =
                entries(task).saved; /* It may have been on its way out of the cache. */
        stop->kind = STOP_PAUSED;
        return come_back(engine, task, excursion, true, stop);
    }
    TRY(collect(engine, task, data->cursor));
    return error_set(ESRCH, "thread %d was killed", task->tid);
}

int excursion_run(struct engine *engine, struct task *task, struct excursion *excursion,
                  struct stop *stop) {
    struct client *client = engine->client;
    ASSERT(code_map_unit_at(task, excursion->address));
    if (client->set_out)
        client->set_out(client, task, excursion);
    bool can_salvage = task->tracer->is_live;
    int status = set_out(engine, task, excursion, stop);
    task = stop->task;
    if (status == 0) {
        excursion->reason = EXIT_NONE;
        stop->kind = task ? STOP_PAUSED : STOP_AWAY;
        return 1;
    }
    if (status < 0)
        return status == -ESRCH && can_salvage ? salvage(engine, task, excursion, stop) : status;
    stop->moved |= task->moved;
    bool from_outside = !has_left(task);
    if (from_outside)
        stop_from_kernel(stop, task);
    if (!task->moved) {
        excursion->reason = EXIT_NONE;
        return 1;
    }
    if (from_outside && engine->traps)
        recognise_trap(task, stop);
    if (from_outside && stop->kind != STOP_FAULT)
        status = step_to_known_state(engine, task, stop);
    if (status < 0)
        return status == -ESRCH && can_salvage ? salvage(engine, task, excursion, stop) : status;
    int stopped = come_back(engine, task, excursion, from_outside, stop);
    TRY(stopped);
    DEBUG_LOG("left the cache for reason %d at %#lx", excursion->reason, task->registers.pc);
    if (client->come_back)
        TRY(client->come_back(client, task, excursion));
    return stopped;
}
