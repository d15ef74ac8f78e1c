#include "engine/portable.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "engine/cpu.h"
#include "engine/foreign_saves.h"
#include "tracee/memory.h"
#include "translate/operands.h"

enum { FLAG_CARRY = 1, FLAG_ZERO = 0x40 };

void portable_classify(const struct engine_setup *setup, struct instruction *instruction) {
    instruction->variances &= setup->variances;
    if (instruction->variances & VARIANCE_NEEDS_ANY) {
        instruction->kind = INSTRUCTION_UNUSUAL;
    } else if (instruction->variances & VARIANCE_APPROXIMATE) {
        instruction->kind = INSTRUCTION_INTERCEPTED;
        instruction->intercepted = TRACEFMT_APPROXIMATION;
    }
}

char *portable_explain_fault(const struct engine_setup *setup, struct task *task) {
    struct instruction instruction;
    engine_decode(task, &instruction);
    unsigned needs = instruction.variances & setup->variances & VARIANCE_NEEDS_ANY;
    if (!needs)
        return NULL;
    AUTO_FREE char *name = variance_describe(&instruction);
    return alloc_printf("the program gets SIGILL for %s, which %s lacks; build it for that level, "
                        "or record %s",
                        name, cpu_level_names[setup->level],
                        needs == VARIANCE_NEEDS_V3   ? "with '--cpu x86-64-v3'"
                        : needs == VARIANCE_NEEDS_V4 ? "with '--cpu x86-64-v4'"
                                                     : "without --cpu");
}

static void raise_illegal(struct stop *stop) {
    stop->kind = STOP_FAULT;
    stop->signal = (siginfo_t){.si_signo = SIGILL, .si_code = ILL_ILLOPN};
    stop->signal.si_addr = (void *)stop->instruction.pc;
}

/* The CPU has run it as bsf, which sets ZF for a source of 0 and leaves the destination alone. */
static void finish_trailing_zeros(struct tracefmt_registers *registers,
                                  const struct instruction *instruction) {
    unsigned bits;
    uint64_t *result = &registers->general[operands_destination(instruction, &bits)];
    bool had_no_bit = registers->flags & FLAG_ZERO;
    if (had_no_bit)
        *result = (bits == 16 ? *result & ~(uint64_t)UINT16_MAX : 0) | bits;
    registers->flags &= ~(uint64_t)(FLAG_CARRY | FLAG_ZERO);
    registers->flags |= (had_no_bit ? FLAG_CARRY : 0) | ((uint16_t)*result == 0 ? FLAG_ZERO : 0);
}

static int settle_area(struct task *task, tracee_address address, uint64_t states) {
    uint8_t area[SAVE_LEGACY_BYTES];
    TRY(memory_read_all(task, address, area, sizeof area));
    save_area_settle(area, states);
    return memory_write(task, address, area, sizeof area);
}

int portable_execute(struct engine *engine, struct task *task, struct stop *stop) {
    const struct instruction *instruction = &stop->instruction;
    unsigned variances = instruction->variances;
    if (variances & VARIANCE_NEEDS_ANY) {
        raise_illegal(stop);
        return 0;
    }
    if (variances & VARIANCE_XCR0)
        return engine_run_intercepted(engine, task, stop);
    TRY(variances & VARIANCE_STATE_LAYOUT ? foreign_saves_execute(&engine->setup, task, stop)
                                          : stepper_execute(engine, task, stop));
    if (stop->kind != STOP_PAUSED)
        return 0;
    if (variances & VARIANCE_TRAILING_ZEROS)
        finish_trailing_zeros(&task->registers, instruction);
    if (!(variances & VARIANCE_RESERVED_BYTES) || !instruction_is_save(instruction))
        return 0;
    return settle_area(task, operands_address(instruction, &task->registers),
                       instruction->save == SAVE_FXSAVE ? STATE_LEGACY
                                                        : task->registers.general[RAX]);
}

/* Copies the state that both CPUs have, and nothing else, into a zeroed area. */
static void convert(uint8_t *to, const struct save_layout *to_layout, const uint8_t *from,
                    const struct save_layout *from_layout, uint64_t states) {
    uint64_t in_use;
    states &= STATE_FIXED_SIZE & cpu_xcr0();
    save_area_move(to, to_layout, from, from_layout, states);
    memcpy(to + MXCSR_OFFSET, from + MXCSR_OFFSET, sizeof(uint32_t));
    save_area_settle(to, states);
    memcpy(&in_use, from + XSTATE_BV_OFFSET, sizeof in_use);
    memcpy(to + XSTATE_BV_OFFSET, &(uint64_t){in_use & states}, sizeof in_use);
}

bool portable_converts(const struct engine_setup *setup) {
    return setup->level || setup->variances & VARIANCE_STATE_LAYOUT;
}

int portable_get_vector_state(const struct engine_setup *setup, const struct task *task,
                              uint8_t area[VECTOR_STATE_ROOM], size_t *size) {
    *size = VECTOR_STATE_ROOM;
    if (!portable_converts(setup))
        return task_get_vector_state(task, area, size);
    uint8_t registers[VECTOR_STATE_ROOM];
    struct save_layout own = cpu_save_layout();
    TRY(task_get_vector_state(task, registers, size));
    *size = save_layout_bytes(&setup->layout, setup->xcr0);
    convert(memset(area, 0, *size), &setup->layout, registers, &own, setup->xcr0);
    return 0;
}

int portable_set_vector_state(const struct engine_setup *setup, const struct task *task,
                              const void *area, size_t size) {
    if (!portable_converts(setup))
        return task_set_vector_state(task, area, size);
    uint8_t padded[SAVE_AREA_ROOM] = {0}, registers[SAVE_AREA_ROOM] = {0};
    struct save_layout own = cpu_save_layout();
    memcpy(padded, area, size < sizeof padded ? size : sizeof padded);
    convert(registers, &own, padded, &setup->layout, setup->xcr0);
    return task_set_vector_state(task, registers, sizeof registers);
}

/* The frame keeps the size that the kernel gave it, which rt_sigreturn checks. */
int portable_settle_frame(const struct engine_setup *setup, struct task *task,
                          tracee_address area) {
    enum { FEATURES_OFFSET = 472 }; /* In the kernel's _fpx_sw_bytes. */
    static const uint64_t offsets[] = {FEATURES_OFFSET, XSTATE_BV_OFFSET};
    if (!setup->level)
        return 0;
    bool has_header = cpu_xcr0() != STATE_LEGACY;
    for (size_t i = 0; has_header && i < ARRAY_LENGTH(offsets); i++) {
        uint64_t states;
        TRY(memory_read_all(task, area + offsets[i], &states, sizeof states));
        states &= setup->xcr0;
        TRY(memory_write(task, area + offsets[i], &states, sizeof states));
    }
    return settle_area(task, area, STATE_LEGACY);
}
