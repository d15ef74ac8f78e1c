#include "engine/foreign_saves.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "engine/cpu.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "translate/operands.h"

#define COMPACTED_FORM (1ULL << 63)

/* One instruction's work, between the program's area and the registers. */
struct transfer {
    uint64_t address, size, states;
    bool has_header, is_compacted;
    struct save_layout layout;
    uint8_t area[SAVE_AREA_ROOM];
    uint8_t registers[SAVE_AREA_ROOM]; /* In this CPU's layout. */
};

static uint64_t word_at(const uint8_t *area, size_t offset) {
    uint64_t word;
    memcpy(&word, area + offset, sizeof word);
    return word;
}

static void plan(struct transfer *transfer, const struct engine_setup *setup, struct task *task,
                 const struct instruction *instruction) {
    const uint64_t *general = task->registers.general;
    transfer->address = operands_address(instruction, &task->registers);
    transfer->has_header = instruction_takes_mask(instruction);
    transfer->states = transfer->has_header
                           ? (general[RDX] << 32 | (uint32_t)general[RAX]) & setup->xcr0
                           : STATE_LEGACY;
    uint64_t form = instruction->save == SAVE_XSAVEC ? COMPACTED_FORM | transfer->states : 0;
    if (instruction->save == SAVE_XRSTOR)
        memory_read(task, transfer->address + XCOMP_BV_OFFSET, &form, sizeof form);
    transfer->is_compacted = form & COMPACTED_FORM;
    transfer->layout = transfer->is_compacted ? save_compacted_layout(form) : setup->layout;
    uint64_t present = transfer->states & (transfer->is_compacted ? form : UINT64_MAX);
    transfer->size =
        transfer->has_header ? save_layout_bytes(&transfer->layout, present) : SAVE_LEGACY_BYTES;
}

/* The standard form has MXCSR with the AVX state too. */
static bool moves_mxcsr(const struct transfer *transfer) {
    return transfer->states & (transfer->is_compacted ? STATE_SSE : STATE_SSE | STATE_AVX);
}

static int save(struct transfer *transfer, const struct engine_setup *setup, struct task *task,
                const struct instruction *instruction) {
    uint8_t *area = transfer->area, *registers = transfer->registers;
    uint64_t states = transfer->states, in_use = word_at(area, XSTATE_BV_OFFSET) & ~states;
    struct save_layout own = cpu_save_layout();
    save_area_settle(registers, STATE_X87);
    struct save_pointers pointers = instruction_save_pointers(instruction);
    memset(registers + pointers.offset, 0, pointers.size);
    if (transfer->is_compacted) {
        in_use = 0;
        memset(area + SAVE_HEADER_END, 0, transfer->size - SAVE_HEADER_END);
        memcpy(area + XCOMP_BV_OFFSET, &(uint64_t){COMPACTED_FORM | states}, sizeof states);
    }
    save_area_move(area, &transfer->layout, NULL, NULL, states);
    save_area_move(area, &transfer->layout, registers, &own, states & cpu_xcr0());
    if (moves_mxcsr(transfer)) {
        memcpy(area + MXCSR_OFFSET, registers + MXCSR_OFFSET, sizeof(uint32_t));
        memcpy(area + MXCSR_MASK_OFFSET, &setup->mxcsr_mask, sizeof(uint32_t));
    }
    in_use |= states & (instruction_marked_states(instruction) ?: STATE_FIXED_SIZE);
    memcpy(area + XSTATE_BV_OFFSET, &in_use, sizeof in_use);
    return memory_write(task, transfer->address, area, transfer->size);
}

/* The kernel answers EINVAL to a value of MXCSR at which the instruction would fault. */
static int restore(struct transfer *transfer, struct task *task) {
    uint8_t *area = transfer->area, *registers = transfer->registers;
    uint64_t states = transfer->states & STATE_FIXED_SIZE & cpu_xcr0();
    uint64_t loaded = states & word_at(area, XSTATE_BV_OFFSET);
    struct save_layout own = cpu_save_layout();
    save_area_move(registers, &own, NULL, NULL, states);
    save_area_move(registers, &own, area, &transfer->layout, loaded);
    uint32_t mxcsr = transfer->is_compacted && !(loaded & STATE_SSE)
                         ? INITIAL_MXCSR
                         : (uint32_t)word_at(area, MXCSR_OFFSET);
    if (moves_mxcsr(transfer))
        memcpy(registers + MXCSR_OFFSET, &mxcsr, sizeof mxcsr);
    uint64_t in_use = (word_at(registers, XSTATE_BV_OFFSET) & ~states) | loaded | STATE_LEGACY;
    memcpy(registers + XSTATE_BV_OFFSET, &in_use, sizeof in_use);
    return task_set_vector_state(task, registers, SAVE_AREA_ROOM);
}

static int raise_fault(struct stop *stop, int code, uint64_t address) {
    stop->kind = STOP_FAULT;
    stop->signal = (siginfo_t){.si_signo = SIGSEGV, .si_code = code};
    stop->signal.si_addr = (void *)address;
    return 0;
}

int foreign_saves_execute(const struct engine_setup *setup, struct task *task, struct stop *stop) {
    const struct instruction *instruction = &stop->instruction;
    bool restores = instruction->save == SAVE_XRSTOR;
    struct transfer transfer = {0};
    plan(&transfer, setup, task, instruction);
    uint64_t start = transfer.address, end = start + transfer.size;
    uint64_t reached = space_extent(task->space, start, end, restores ? PROT_READ : PROT_WRITE);
    if (start % (transfer.has_header ? 64 : 16))
        return raise_fault(stop, SI_KERNEL, 0);
    if (reached < end)
        return raise_fault(stop, space_find(task->space, reached) ? SEGV_ACCERR : SEGV_MAPERR,
                           reached);
    memory_read(task, start, transfer.area, transfer.size); /* A stack may have yet to grow. */
    TRY(task_get_vector_state(task, transfer.registers, &(size_t){SAVE_AREA_ROOM}));
    int status = restores ? restore(&transfer, task) : save(&transfer, setup, task, instruction);
    if (status < 0)
        return status == -EINVAL ? raise_fault(stop, SI_KERNEL, 0) : status;
    for (const struct watchpoint *slot = task->watched; slot < task->watched + DEBUG_SLOTS; slot++)
        if (slot->length && slot->address - start < transfer.size && (slot->reads || !restores))
            stop->watched = *slot;
    task->registers.pc = instruction_end(instruction);
    task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    stop->kind = STOP_PAUSED;
    stop->moved = true;
    return 0;
}
