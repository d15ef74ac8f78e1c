/* Runs the program's own code one instruction at a time. That is the whole of `step`, and how the
 * other engines creep up on a position. */
#include <sys/mman.h>

#include "base/error.h"
#include "engine/backend.h"
#include "engine/portable.h"
#include "engine/vsyscall.h"
#include "engine/watching.h"
#include "tracee/memory.h"
#include "tracee/shield.h"
#include "tracee/space.h"
#include "translate/operands.h"

static const uint32_t intercept_bits[TRACEFMT_INSTRUCTIONS] = {
    [TRACEFMT_RDTSC] = TRACEFMT_INTERCEPT_RDTSC,
    [TRACEFMT_RDTSCP] = TRACEFMT_INTERCEPT_RDTSC,
    [TRACEFMT_CPUID] = TRACEFMT_INTERCEPT_CPUID,
    [TRACEFMT_RDRAND] = TRACEFMT_INTERCEPT_UNTRAPPED,
    [TRACEFMT_RDSEED] = TRACEFMT_INTERCEPT_UNTRAPPED,
    [TRACEFMT_RDPID] = TRACEFMT_INTERCEPT_UNTRAPPED,
    [TRACEFMT_LSL] = TRACEFMT_INTERCEPT_UNTRAPPED,
    [TRACEFMT_XGETBV] = TRACEFMT_INTERCEPT_UNTRAPPED,
    [TRACEFMT_APPROXIMATION] = TRACEFMT_INTERCEPT_VARIANCES,
};

bool stepper_intercepts(const struct engine *engine, const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_INTERCEPTED &&
           (intercept_bits[instruction->intercepted] & engine->setup.intercepts);
}

static int run_own_code(struct task *task, enum task_run_mode mode, bool interruptible,
                        struct stop *stop) {
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_TRAPS_ONLY));
    TRY(task_run(task, &task->registers, mode, interruptible));
    registers_from_kernel(&task->registers, &task->kernel);
    stop_from_kernel(stop, task);
    if (stop->kind == STOP_FAULT && stop->signal.si_signo == SIGTRAP &&
        (stop->signal.si_code == TRAP_TRACE || stop->signal.si_code == TRAP_HWBKPT))
        stop->kind = STOP_PAUSED;
    return 0;
}

int stepper_run_in_place(struct task *task, tracee_address breakpoint, bool interruptible,
                         struct stop *stop) {
    if (vsyscall_is_entered(task))
        return vsyscall_run(task, stop);
    if (breakpoint)
        TRY(task_set_breakpoint(task, breakpoint));
    TRY(run_own_code(task, run_mode(task), interruptible, stop));
    return breakpoint ? task_set_breakpoint(task, 0) : 0;
}

/* A step takes one pass of a repeated instruction, so the rest runs to a breakpoint. A watchpoint
 * can stop it on the way. */
static int finish_repeats(struct task *task, struct stop *stop) {
    while (stop->kind == STOP_PAUSED && task->registers.pc == stop->instruction.pc) {
        task->registers.flags &= ~(uint64_t)FLAG_RESUME;
        if (task_can_set_breakpoint(task))
            TRY(stepper_run_in_place(task, instruction_end(&stop->instruction), false, stop));
        else
            TRY(run_own_code(task, RUN_ONE_INSTRUCTION, false, stop));
        if (stop->kind == STOP_PAUSED)
            task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    }
    return 0;
}

static int hide_pushed_trap_flag(struct task *task) {
    tracee_address address = task->registers.general[RSP];
    uint16_t flags;
    TRY(memory_read_all(task, address, &flags, sizeof flags));
    flags &= ~FLAG_TRAP;
    return memory_write(task, address, &flags, sizeof flags);
}

/* The translation stores to all of the area, and so meets faults and watchpoints where the CPU
 * would not. */
static int fill_compacted(struct task *task, tracee_address address, uint32_t states,
                          struct stop *stop) {
    uint8_t area[SAVE_AREA_ROOM];
    size_t size = save_compacted_bytes(states);
    tracee_address end = space_extent(task->space, address, address + size, PROT_WRITE);
    if (end < address + size) {
        task->registers.pc = stop->instruction.pc;
        stop->kind = STOP_FAULT;
        stop->signal = (siginfo_t){.si_signo = SIGSEGV};
        stop->signal.si_code = space_find(task->space, end) ? SEGV_ACCERR : SEGV_MAPERR;
        stop->signal.si_addr = (void *)end;
        return 0;
    }
    for (const struct watchpoint *slot = task->watched; slot < task->watched + DEBUG_SLOTS; slot++)
        if (slot->length && save_compacted_covers(states, slot->address - address))
            stop->watched = *slot;
    TRY(memory_read_all(task, address, area, size));
    save_area_fill_compacted(area, states);
    return memory_write(task, address, area, size);
}

static int mark_in_use(struct task *task, tracee_address area, uint32_t states) {
    uint32_t in_use;
    TRY(memory_read_all(task, area + XSTATE_BV_OFFSET, &in_use, sizeof in_use));
    in_use |= states;
    return memory_write(task, area + XSTATE_BV_OFFSET, &in_use, sizeof in_use);
}

/* Does what the translation of the instruction would. */
static int save_state(struct engine *engine, struct task *task, struct stop *stop) {
    static const uint8_t zeros[32];
    const struct instruction *instruction = &stop->instruction;
    uint64_t *general = task->registers.general, rax = general[RAX], rdx = general[RDX];
    tracee_address area = operands_address(instruction, &task->registers);
    uint64_t requested = (rdx << 32 | (uint32_t)rax) & engine->setup.xcr0;
    bool takes_mask = instruction_takes_mask(instruction);
    if (takes_mask &&
        (instruction->save != SAVE_XRSTOR || (instruction->variances & VARIANCE_COMPONENTS))) {
        general[RAX] = (rax & ~(uint64_t)UINT32_MAX) | (uint32_t)requested;
        general[RDX] = (rdx & ~(uint64_t)UINT32_MAX) | requested >> 32;
    }
    int status = run_own_code(task, RUN_ONE_INSTRUCTION, false, stop);
    general[RAX] = rax;
    general[RDX] = rdx;
    if (status < 0 || stop->kind != STOP_PAUSED)
        return status;
    uint32_t marked = requested & instruction_marked_states(instruction);
    if (marked && instruction->save == SAVE_XSAVEC)
        TRY(fill_compacted(task, area, marked, stop));
    if (stop->kind != STOP_PAUSED)
        return 0;
    if (marked)
        TRY(mark_in_use(task, area, marked));
    if (takes_mask && !(marked & STATE_X87))
        return 0;
    struct save_pointers pointers = instruction_save_pointers(instruction);
    return memory_write(task, area + pointers.offset, zeros, pointers.size);
}

/* Only a run that was stepped or translated can have noticed. */
static bool sets_trap_flag(const struct engine *engine, struct task *task,
                           const struct instruction *instruction) {
    enum { OFFSET_FOR_IRET = 16 };
    uint16_t flags = 0;
    if (instruction->pops_flags && (engine->setup.intercepts & TRACEFMT_INTERCEPT_TRAP_FLAG))
        memory_read(task,
                    task->registers.general[RSP] +
                        (instruction->kind == INSTRUCTION_UNUSUAL ? OFFSET_FOR_IRET : 0),
                    &flags, sizeof flags);
    return flags & FLAG_TRAP;
}

int stepper_execute(struct engine *engine, struct task *task, struct stop *stop) {
    const struct instruction *instruction = &stop->instruction;
    engine->eldest->used |= instruction->features;
    if (instruction_is_save(instruction) &&
        (engine->setup.intercepts & TRACEFMT_INTERCEPT_UNTRAPPED))
        return save_state(engine, task, stop);
    bool traps = sets_trap_flag(engine, task, instruction);
    TRY(run_own_code(task, RUN_ONE_INSTRUCTION, false, stop));
    stop->set_trap_flag = traps && stop->kind == STOP_PAUSED;
    if (stop->set_trap_flag)
        stop->kind = STOP_FAULT;
    if (instruction->repeats)
        return finish_repeats(task, stop);
    return instruction->pushes_flags && stop->kind == STOP_PAUSED ? hide_pushed_trap_flag(task) : 0;
}

static bool can_execute(struct task *task, const struct instruction *instruction) {
    tracee_address end = instruction_end(instruction);
    return space_extent(task->space, instruction->pc, end, PROT_EXEC) == end;
}

static int step_decoded(struct engine *engine, struct task *task, struct stop *stop) {
    if (traps_has_breakpoint(engine->traps, task->registers.pc)) {
        stop->kind = STOP_BREAKPOINT;
        return 0;
    }
    if (vsyscall_is_entered(task)) {
        stop->kind = STOP_BEFORE_SYSCALL;
        return 0;
    }
    portable_classify(&engine->setup, &stop->instruction);
    bool is_call = instruction_calls_kernel(&stop->instruction);
    bool stops = is_call || stepper_intercepts(engine, &stop->instruction);
    if ((!stops && !stop->instruction.variances) || !can_execute(task, &stop->instruction))
        return stepper_execute(engine, task, stop);
    if (!stops)
        return portable_execute(engine, task, stop);
    stop->kind = is_call ? STOP_BEFORE_SYSCALL : STOP_INSTRUCTION;
    return 0;
}

int stepper_step_uncounted(struct engine *engine, struct task *task, struct stop *stop) {
    engine_decode(task, &stop->instruction);
    if (!engine->wide_traps)
        return step_decoded(engine, task, stop);
    struct watched_step step;
    int status = watching_begin_step(&step, engine->wide_traps, task, &stop->instruction);
    if (status == 0)
        status = step_decoded(engine, task, stop);
    if (status == 0)
        watching_end_step(&step, engine->wide_traps, task, stop);
    vec_free(&step.pieces);
    return status;
}

int stepper_step(struct engine *engine, struct task *task, struct stop *stop) {
    struct tracefmt_registers before = task->registers;
    if (engine->client->stepping)
        engine->client->stepping(engine->client, task);
    TRY(stepper_step_uncounted(engine, task, stop));
    if (engine->client->stepped)
        engine->client->stepped(engine->client, task, &before, stop);
    task->ticks += stop->kind == STOP_PAUSED && instruction_ticks(&stop->instruction);
    return 0;
}

static int run_by_steps(struct engine *engine, struct task *task, uint64_t tick_limit,
                        struct stop *stop) {
    do
        TRY(stepper_step(engine, task, stop));
    while (stop_is_quiet(stop) && task->ticks < tick_limit && !task->group_stopped &&
           !tracer_wants_interrupt(task->tracer));
    return stop->kind == STOP_BEFORE_SYSCALL ? stepper_run_in_place(task, 0, false, stop) : 0;
}

static int advance_by_step(struct engine *engine, struct task *task,
                           const struct position *position, struct stop *stop) {
    (void)position;
    return stepper_step(engine, task, stop);
}

const struct backend step_backend = {
    .run = run_by_steps,
    .run_to_tick = run_by_steps,
    .step = stepper_step,
    .advance = advance_by_step,
};
