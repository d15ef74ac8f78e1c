/* Charges a block's tick to the budget, ahead of its branch, at the cheapest point that keeps the
 * flags right for any instruction that can fault. */
#include "base/alloc.h"
#include "runtime/runtime.h"
#include "translate/emitter.h"
#include "translate/redirect.h"

/* The number of the budget for the next charge, which is 0 for the one in r10. */
static uint32_t next_budget(struct emitter *emitter) {
    if (emitter->parking.parked & BUDGET_REGISTER && !(emitter->instruments.needs & NEEDS_CURSOR))
        return 0;
    return 1 + emitter->unit->header->charge_count++ % (RUNTIME_BUDGETS - 1);
}

/* Destroys the flags, so the instruction must set them all without faulting. */
static void charge_before(struct emitter *emitter, const struct instruction *instruction) {
    emit_fetch(emitter, instruction);
    emit_spot_at(emitter, instruction->pc);
    uint32_t place = *emitter->hot.end, budget = next_budget(emitter);
    if (budget) {
        PUT(emitter->hot, 0x48, 0xff); /* decq budget */
        put_low_operand(emitter->hot, 1, RUNTIME_BUDGET(budget), 0);
    } else {
        PUT(emitter->hot, 0x49, 0xff, 0xca); /* dec %r10 */
    }
    unit_patch(emitter->unit, put_jump(emitter->hot, CONDITION_LESS),
               put_exit(emitter->cold, emitter->parking, EXIT_BUDGET, place));
    emitter->charged = true;
    emit_spot(emitter, instruction->pc)->flags_spoilt = true;
}

/* It needs rcx. If that is in use, a parked r11 can keep it without a trip through memory. */
static void charge_keeping_flags(struct emitter *emitter, tracee_address pc) {
    struct code hot = emitter->hot, cold = emitter->cold;
    bool by_r11 = (emitter->parking.parked & DISPATCH_REGISTERS) == 1 << R11;
    emit_spot_at(emitter, pc);
    uint32_t place = *hot.end, budget = next_budget(emitter);
    if (by_r11)
        put_move(hot, R11, RCX);
    else
        emit_borrow(emitter, pc, 1 << RCX);
    if (budget)
        put_load(hot, RCX, RUNTIME_BUDGET(budget));
    else
        put_move(hot, RCX, R10);
    unit_patch(emitter->unit, put_jump_if_rcx_zero(hot), *cold.end);
    /* The budget that runs out goes negative too. */
    const struct code *ways[] = {&hot, &cold};
    for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
        if (budget) {
            PUT(*ways[i], 0x48, OPCODE_LEA, 0x49, 0xff); /* lea -1(%rcx), %rcx */
            put_store(*ways[i], RCX, RUNTIME_BUDGET(budget));
        } else {
            PUT(*ways[i], 0x4d, OPCODE_LEA, 0x52, 0xff); /* lea -1(%r10), %r10 */
        }
        if (by_r11)
            put_move(*ways[i], RCX, R11);
    }
    put_exit(cold, emitter->parking, EXIT_BUDGET, place);
    emitter->charged = true;
}

static const struct instruction *find_charge_point(const struct emitter *emitter,
                                                   const struct block *block) {
    unsigned needs = emitter->instruments.needs;
    const struct instruction *branch = block_last(block), *compare = NULL;
    if (!instruction_ticks(branch))
        return NULL;
    for (size_t i = block->count - 1; i-- > 0;) {
        if (redirect_applies(emitter, &block->instructions[i]))
            break; /* The runtime takes the budgets for its ticks. */
        if (block->instructions[i].replaces_flags)
            return &block->instructions[i];
        if (block->instructions[i].only_compares && !compare && !(needs & NEEDS_SINGLE_RUNS))
            compare = &block->instructions[i];
    }
    return compare ? compare : branch;
}

static void emit_hooks(struct emitter *emitter, const struct instruction *instruction) {
    EMIT_HOOKS(emitter, instruction, instruction);
    vec_each (instrument, &emitter->instruments) {
        struct memory_accesses accesses;
        if (!(*instrument)->access)
            continue;
        operands_find_accesses(instruction, &accesses);
        if (accesses.count > 0)
            (*instrument)->access(emitter, instruction, &accesses);
    }
    if (instruction_transfers(instruction))
        EMIT_HOOKS(emitter, transfer, instruction);
}

void emit_counted(struct emitter *emitter, const struct block *block) {
    const struct instruction *point = find_charge_point(emitter, block);
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *instruction = &block->instructions[i];
        emit_hooks(emitter, instruction);
        if (instruction == point && instruction_ticks(instruction)) {
            charge_keeping_flags(emitter, instruction->pc);
        } else if (instruction == point) {
            /* A compare that can fault runs twice: once to fault, and once for its flags. */
            if (!instruction->replaces_flags)
                emit_instruction(emitter, instruction);
            charge_before(emitter, instruction);
        }
        (redirect_applies(emitter, instruction) ? emit_redirected : emit_instruction)(emitter,
                                                                                      instruction);
    }
    emitter->charged = false;
}
