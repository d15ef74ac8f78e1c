/* Charges ticks to a budget, ahead of their branches, at the cheapest point that keeps the
 * flags right for any instruction that can fault. */
#include "base/alloc.h"
#include "runtime/runtime.h"
#include "translate/heat.h"
#include "translate/redirect.h"

/* The number of the budget for the next charge, which is 0 for the one in r10. */
static uint32_t next_budget(struct emitter *emitter) {
    if (emitter->instruments.needs & NEEDS_ONE_BUDGET)
        return 1;
    if (emitter->parking.parked & BUDGET_REGISTER && !(emitter->instruments.needs & NEEDS_CURSOR))
        return 0;
    return 1 + emitter->unit->header->charge_count++ % (RUNTIME_BUDGETS - 1);
}

/* Destroys the flags, so the instruction must set them all without faulting. */
static void charge_before(struct emitter *emitter, const struct instruction *instruction,
                          unsigned ticks) {
    enum { DECREMENT = 1, SUBTRACT = 5 };
    struct code hot = emitter->hot;
    emit_spot_at(emitter, instruction->pc);
    parking_fetch(&emitter->parking, hot,
                  instruction->reads | (instruction->writes & BUDGET_REGISTER));
    emit_spot_at(emitter, instruction->pc);
    uint32_t place = *hot.end, budget = next_budget(emitter);
    unsigned field = ticks == 1 ? DECREMENT : SUBTRACT;
    heat_count(emitter);
    PUT(hot, budget ? 0x48 : 0x49, ticks == 1 ? 0xff : 0x83);
    if (budget)
        put_low_operand(hot, field, RUNTIME_BUDGET(budget), ticks > 1);
    else
        PUT(hot, 0xc0 | field << 3 | (R10 & 7));
    if (ticks > 1)
        PUT(hot, ticks);
    unit_patch(emitter->unit, put_jump(hot, CONDITION_LESS),
               put_exit(emitter->cold, emitter->parking, EXIT_BUDGET, place));
    emitter->credit = (struct credit){ticks, budget};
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
            put_addition(*ways[i], RCX, -1);
            put_store(*ways[i], RCX, RUNTIME_BUDGET(budget));
        } else {
            put_addition(*ways[i], R10, -1);
        }
        if (by_r11)
            put_move(*ways[i], RCX, R11);
    }
    put_exit(cold, emitter->parking, EXIT_BUDGET, place);
    emitter->credit = (struct credit){1, budget};
}

void put_refund(struct code code, struct parking *parking, struct credit credit) {
    if (credit.ticks == 0)
        return;
    if (credit.budget == 0 && parking->parked & BUDGET_REGISTER) {
        put_addition(code, R10, (int8_t)credit.ticks);
        return;
    }
    enum general_register scratch = parking_scratch(*parking);
    parking_park(parking, code, 1 << scratch);
    put_load(code, scratch, RUNTIME_BUDGET(credit.budget));
    put_addition(code, scratch, (int8_t)credit.ticks);
    put_store(code, scratch, RUNTIME_BUDGET(credit.budget));
}

static const struct instruction *find_charge_point(const struct emitter *emitter,
                                                   const struct block *block) {
    unsigned needs = emitter->instruments.needs;
    const struct instruction *branch = block_last(block), *compare = NULL;
    if (!instruction_ticks(branch) || emitter->credit.ticks)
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

void emit_counted(struct emitter *emitter, unsigned ticks, instruction_hook *emit_last) {
    const struct block *block = emitter->block;
    const struct instruction *point = find_charge_point(emitter, block);
    bool keeps_flags = !point || instruction_ticks(point);
    if (keeps_flags)
        heat_count_keeping_flags(emitter);
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *instruction = &block->instructions[i];
        emit_hooks(emitter, instruction);
        if (point && instruction == point && keeps_flags) {
            charge_keeping_flags(emitter, instruction->pc);
        } else if (point && instruction == point) {
            /* A compare that can fault runs twice: once to fault, and once for its flags. */
            if (!instruction->replaces_flags)
                emit_instruction(emitter, instruction);
            charge_before(emitter, instruction, ticks);
        }
        if (redirect_applies(emitter, instruction))
            emit_redirected(emitter, instruction);
        else
            (i + 1 < block->count ? emit_instruction : emit_last)(emitter, instruction);
    }
}
