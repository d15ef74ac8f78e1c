#include "record/state/debug_traps.h"

#include <errno.h>
#include <string.h>

#include "tracee/layout.h"

enum { ON_EXECUTION, ON_WRITE, ON_PORT, ON_ACCESS };
enum { STATUS_STEP = 0x4000 };
#define STATUS_RESERVED 0xffff0ff0

struct slot {
    bool is_enabled;
    int condition;
    struct watchpoint range;
};

static struct slot read_slot(const uint64_t *registers, int index) {
    static const uint8_t lengths[] = {1, 2, 8, 4};
    uint64_t control = registers[DEBUG_CONTROL], bits = control >> (16 + 4 * index);
    return (struct slot){control >> 2 * index & 3,
                         (int)(bits & 3),
                         {registers[index], lengths[bits >> 2 & 3], (bits & 3) == ON_ACCESS}};
}

static bool is_valid(struct slot slot) {
    return slot.range.address < USER_SPACE_END &&
           (!slot.is_enabled ||
            (slot.condition != ON_PORT && slot.range.address % slot.range.length == 0 &&
             (slot.condition != ON_EXECUTION || slot.range.length == 1)));
}

int debug_traps_set_register(struct thread *thread, size_t number, uint64_t value) {
    struct tracing *tracing = &thread->tracing;
    uint64_t registers[DEBUG_REGISTERS];
    if (number >= DEBUG_SLOTS && number < DEBUG_STATUS)
        return -EIO;
    memcpy(registers, tracing->debug_registers, sizeof registers);
    registers[number] = value;
    for (int i = 0; i < DEBUG_SLOTS; i++)
        if (!is_valid(read_slot(registers, i)))
            return -EINVAL;
    tracing->debug_registers[number] = value;
    traps_free(&tracing->traps);
    for (int i = 0; i < DEBUG_SLOTS; i++) {
        struct slot slot = read_slot(registers, i);
        if (slot.is_enabled && slot.condition == ON_EXECUTION)
            traps_add_breakpoint(&tracing->traps, slot.range.address);
        else if (slot.is_enabled) /* It fails only where the program can have no memory. */
            traps_add_watchpoint(&tracing->traps, slot.range);
    }
    return 0;
}

const struct traps *debug_traps_of(const struct thread *thread) {
    const struct traps *traps = &thread->tracing.traps;
    return traps->breakpoints.count || traps->watchpoints.count ? traps : NULL;
}

static void make_due(struct tracing *tracing, uint64_t causes, int code) {
    if (!(tracing->due & DUE_DEBUG_TRAP))
        tracing->debug_registers[DEBUG_STATUS] = STATUS_RESERVED;
    tracing->debug_registers[DEBUG_STATUS] |= causes;
    tracing->due |= DUE_DEBUG_TRAP;
    tracing->trap_code = code;
}

void debug_traps_note_stop(struct thread *thread, const struct stop *stop) {
    struct tracing *tracing = &thread->tracing;
    bool is_breakpoint = stop->kind == STOP_BREAKPOINT;
    if (stop->moved) {
        tracing->passes_breakpoint = false;
        tracing->call_number = -1;
    }
    tracing->has_trap_flag |= stop->set_trap_flag;
    if (!is_breakpoint && !stop->watched.length)
        return;
    tracing->passes_breakpoint = is_breakpoint;
    for (int i = 0; i < DEBUG_SLOTS; i++) {
        struct slot slot = read_slot(tracing->debug_registers, i);
        if (slot.is_enabled &&
            (slot.condition == ON_EXECUTION
                 ? is_breakpoint && slot.range.address == thread->task->registers.pc
                 : watchpoints_equal(slot.range, stop->watched)))
            make_due(tracing, 1 << i, TRAP_HWBKPT);
    }
}

void debug_traps_note_step(struct thread *thread, int code) {
    make_due(&thread->tracing, code == TRAP_TRACE ? STATUS_STEP : 0, code);
}

/* The kernel has cleared the real ones. */
void debug_traps_follow_exec(struct thread *thread) {
    struct tracing *tracing = &thread->tracing;
    memset(thread->task->watched, 0, sizeof thread->task->watched);
    memset(tracing->debug_registers, 0, sizeof tracing->debug_registers);
    traps_free(&tracing->traps);
    tracing->has_trap_flag = false;
}
