/* Translates one instruction. Whatever can fault comes before any change that a spill cannot undo.
 */
#include <string.h>

#include "runtime/runtime.h"
#include "translate/emitter.h"
#include "translate/heat.h"
#include "translate/patched.h"

struct unit_spot *emit_spot(struct emitter *emitter, tracee_address pc) {
    struct unit *unit = emitter->unit;
    size_t count = unit->spots.count;
    struct unit_spot *spot = count > unit->older_near.count ? &unit->spots.items[count - 1] : NULL;
    /* One with no code would never be found. */
    if (!spot || spot->offset != *emitter->hot.end || spot->starts_block ||
        spot->starts_instruction)
        spot = vec_extend(&unit->spots, 1);
    memset(spot, 0, sizeof *spot);
    spot->pc = pc;
    spot->offset = *emitter->hot.end;
    spot->credit = emitter->credit.ticks;
    spot->is_hot = emitter->is_hot;
    spot->rcx_parked = emitter->parking.parked >> RCX & 1;
    spot->r10_parked = emitter->parking.parked >> R10 & 1;
    spot->r11_parked = emitter->parking.parked >> R11 & 1;
    return spot;
}

struct unit_spot *emit_spot_at(struct emitter *emitter, tracee_address pc) {
    struct unit_spot *spot = &emitter->unit->spots.items[emitter->unit->spots.count - 1];
    bool continues =
        spot->pc + spot->length == pc && spot->offset + spot->length == *emitter->hot.end &&
        spot_parked(spot) == emitter->parking.parked && spot->credit == emitter->credit.ticks &&
        spot->is_hot == emitter->is_hot && spot->length <= UINT8_MAX - INSTRUCTION_MAX_LENGTH;
    return continues ? spot : emit_spot(emitter, pc);
}

void emit_branch(struct emitter *emitter, int condition, tracee_address target,
                 const struct block *block) {
    struct parking *parking = &emitter->parking;
    /* As from generated code to its runtime. What is there differs from process to process. */
    if (condition == CONDITION_ALWAYS && !source_contains(emitter->source, target)) {
        parking_park(parking, emitter->hot, PARKABLE);
        put_dispatch_to(emitter->hot, target);
        return;
    }
    const struct unit_spot *known = block ? NULL : unit_find_block(emitter->unit, target);
    unsigned parked = block ? block->parked : known ? spot_parked(known) : PARKABLE;
    /* Otherwise the branch takes a detour: it is unlikely, or the way onward would have to undo. */
    if (condition == CONDITION_ALWAYS || block || known) {
        const struct block *onward =
            condition == CONDITION_ALWAYS ? NULL : emitter->block->ways[WAY_ONWARD];
        if (onward && (onward->parked ^ parked) & BUDGET_REGISTER)
            parked = (parked & DISPATCH_REGISTERS) | (parking->parked & BUDGET_REGISTER);
        parking_prepare(parking, emitter->hot, parked);
    }
    struct unit_link link = {target, put_jump(emitter->hot, condition), *parking};
    vec_push(&emitter->branches, (struct branch){link, block, emitter->block});
}

void emit_borrow(struct emitter *emitter, tracee_address pc, unsigned registers) {
    emit_spot_at(emitter, pc)->spilled = registers;
    parking_park(&emitter->parking, emitter->hot, registers);
}

void emit_fetch(struct emitter *emitter, const struct instruction *instruction) {
    unsigned needed = instruction->reads | (instruction->writes & BUDGET_REGISTER);
    if (instruction->kind == INSTRUCTION_SYSCALL || instruction->kind == INSTRUCTION_INTERCEPTED)
        needed = BUDGET_REGISTER; /* The runtime takes the others from their spill words. */
    if (!(needed & emitter->parking.parked))
        return;
    emit_spot_at(emitter, instruction->pc);
    /* If r10 is about to be replaced, it can stay parked until then. */
    if (instruction->kind == INSTRUCTION_PLAIN &&
        needed & ~instruction->reads & emitter->parking.parked) {
        put_store(emitter->hot, R10, RUNTIME_BUDGET(0));
        needed = instruction->reads;
    }
    parking_fetch(&emitter->parking, emitter->hot, needed);
}

void emit_address(struct emitter *emitter, const struct instruction *instruction,
                  const struct memory_access *access) {
    emit_fetch(emitter, instruction);
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    put_address_to_r11(emitter->hot, access);
}

static void note_writes(struct emitter *emitter, unsigned registers) {
    emitter->parking.saved &= ~registers;
    emitter->parking.parked &= ~registers;
}

/* Replaces rip with a borrowed base register, from the bank that the prefixes already select. */
static void emit_out_of_reach(struct emitter *emitter, const struct instruction *instruction) {
    unsigned unusable = instruction->reads | instruction->writes | PARKABLE | 1 << RSP | 1 << R12;
    int base = __builtin_ctz(~unusable & (instruction->high_base ? 0xff00 : 0x00ff));
    struct instruction copy = *instruction;
    copy.rip_relative = false;
    copy.bytes[copy.modrm] = 0x80 | (copy.bytes[copy.modrm] & 0x38) | (base & 7);
    memset(copy.bytes + copy.modrm + 1, 0, sizeof(uint32_t));
    emit_borrow(emitter, instruction->pc, 1 << base);
    put_constant(emitter->hot, base, instruction->target);
    put_instruction(emitter->hot, &copy);
    put_reloads(emitter->hot, 1 << base);
}

/* The trap flag must never be set in the cache. The test spoils only flags that are then replaced.
 */
static void emit_pop_flags(struct emitter *emitter, const struct instruction *instruction) {
    enum { IF_ZERO = 4 };
    struct code hot = emitter->hot;
    uint32_t start = *hot.end;
    emit_spot_at(emitter, instruction->pc);
    PUT(hot, 0xf6, 0x44, 0x24, 1, 1); /* testb $1, 1(%rsp) */
    uint32_t site = put_jump(hot, IF_ZERO);
    put_exit(hot, emitter->parking, EXIT_IN_PLACE, start);
    unit_patch(emitter->unit, site, *hot.end);
    put_instruction(hot, instruction);
}

static void emit_plain(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->pops_flags && !(instruction->variances & VARIANCE_UNSEEN_TRAP_FLAG)) {
        emit_pop_flags(emitter, instruction);
    } else if (instruction->rip_relative && !code_reaches(emitter->hot, instruction->target)) {
        emit_out_of_reach(emitter, instruction);
    } else {
        emit_spot_at(emitter, instruction->pc)->length += instruction->length;
        put_instruction(emitter->hot, instruction);
    }
    note_writes(emitter, instruction->writes);
}

#define PUT_ROUTINE(code, name) put_bytes(code, name, RUNTIME_SIZE(name))

/* Limits the mask in edx:eax to the state that the program knows of. rax, rcx, rdx are spilled. */
static void put_mask(struct code code) {
    enum { OPCODE_AND = 0x23 };
    PUT(code, 0x89, 0xc1); /* mov %eax, %ecx */
    put_flags_to_ax(code);
    PUT(code, OPCODE_AND);
    put_low_operand(code, RCX, RUNTIME_XCR0, 0);
    PUT(code, OPCODE_AND);
    put_low_operand(code, RDX, LOW(RUNTIME_XCR0.usual + sizeof(uint32_t)), 0);
    put_flags_from_ax(code);
    PUT(code, 0x89, 0xc8); /* mov %ecx, %eax */
}

static void put_save_at_r11(struct code code, const struct instruction *instruction) {
    enum { XSAVE_FIELD = 4 };
    const uint8_t *modrm = instruction->bytes + instruction->modrm;
    /* xsaveopt skips what it believes unchanged, which depends on the kernel's own saves. */
    uint8_t field = instruction->save == SAVE_XSAVE ? XSAVE_FIELD << 3 : *modrm & 0x38;
    if (instruction_takes_mask(instruction))
        put_mask(code);
    PUT(code, instruction->wide ? 0x49 : 0x41);
    if (instruction->save != SAVE_X87_ENVIRONMENT)
        PUT(code, 0x0f);
    PUT(code, modrm[-1], field | (R11 & 7));
}

static void emit_save_state(struct emitter *emitter, const struct instruction *instruction) {
    enum { MASK = 1 << RAX | 1 << RDX, BORROWED = MASK | 1 << RCX | 1 << R11 };
    if (instruction->save == SAVE_XRSTOR && !instruction->variances) {
        emit_plain(emitter, instruction);
        return;
    }
    struct code hot = emitter->hot;
    uint32_t marked = instruction_marked_states(instruction);
    emit_borrow(emitter, instruction->pc, BORROWED);
    put_operand_to_r11(hot, instruction, OPCODE_LEA);
    if (instruction->save == SAVE_XSAVEC && marked) {
        put_mask(hot);
        PUT_ROUTINE(hot, runtime_fill_compacted);
        put_reloads(hot, MASK);
    }
    put_save_at_r11(hot, instruction);
    if (instruction->save == SAVE_XSAVE || marked) {
        put_constant(hot, RDX, marked);
        PUT_ROUTINE(hot, runtime_normalise_save);
    } else if (!instruction_takes_mask(instruction)) {
        struct save_pointers pointers = instruction_save_pointers(instruction);
        for (int at = 0; at < pointers.size; at += 2)
            PUT(hot, 0x66, 0x41, 0xc7, 0x43, pointers.offset + at, 0, 0); /* movw $0, at(%r11) */
    }
    if (instruction->variances & VARIANCE_RESERVED_BYTES) {
        if (instruction->save == SAVE_FXSAVE)
            PUT(hot, 0xb1, 3); /* mov $3, %cl: the x87 and SSE state. */
        PUT_ROUTINE(hot, runtime_settle_save);
    }
    put_reloads(hot, MASK);
}

/* The instruments' code is in line, and a branch that is not taken jumps over it. */
static void emit_taken(struct emitter *emitter, int condition, const struct instruction *branch) {
    const struct block *target = emitter->block->ways[WAY_TAKEN];
    bool has_hooks = false;
    vec_each (instrument, &emitter->instruments)
        has_hooks |= (*instrument)->taken != NULL;
    if (!has_hooks) {
        emit_branch(emitter, condition, branch->target, target);
        return;
    }
    struct code hot = emitter->hot;
    uint32_t site = condition == CONDITION_ALWAYS ? 0 : put_jump(hot, condition ^ 1);
    struct parking onward = emitter->parking;
    EMIT_HOOKS(emitter, taken, branch);
    if (target)
        parking_prepare(&emitter->parking, hot, target->parked);
    struct unit_link link = {branch->target, put_jump(hot, CONDITION_ALWAYS), emitter->parking};
    vec_push(&emitter->branches, (struct branch){link, target, emitter->block});
    emitter->parking = onward;
    if (site)
        unit_patch(emitter->unit, site, *hot.end);
}

static void emit_conditional(struct emitter *emitter, const struct instruction *instruction) {
    emit_spot_at(emitter, instruction->pc);
    emit_taken(emitter, instruction->opcode & 0xf, instruction);
    emitter->credit.ticks--;
}

static void emit_count_branch(struct emitter *emitter, const struct instruction *instruction) {
    emit_spot_at(emitter, instruction->pc);
    if (instruction->short_address)
        PUT(emitter->hot, 0x67);
    PUT(emitter->hot, instruction->opcode, 2, 0xeb, 0); /* Taken: over a jump over the branch. */
    note_writes(emitter, instruction->writes);
    uint32_t taken = *emitter->hot.end;
    struct parking onward = emitter->parking;
    emit_taken(emitter, CONDITION_ALWAYS, instruction);
    emitter->unit->memory[taken - 1] = *emitter->hot.end - taken;
    emitter->credit.ticks--;
    emitter->parking = onward;
}

/* One store: two halves would defeat store forwarding to the return. */
static void push_return_address(struct emitter *emitter, const struct instruction *call) {
    tracee_address address = instruction_end(call);
    if (address <= INT32_MAX) {
        PUT(emitter->hot, 0x68);
        put_32(emitter->hot, address);
        return;
    }
    /* A literal would be one more cache line to fetch. */
    if (emitter->parking.parked & 1 << RCX && code_reaches(emitter->hot, address)) {
        put_address_to_rcx(emitter->hot, address);
        PUT(emitter->hot, 0x51); /* push %rcx */
        return;
    }
    *emitter->cold.end = (*emitter->cold.end + 7) & ~7U;
    PUT(emitter->hot, 0xff, 0x35, 0, 0, 0, 0); /* push literal(%rip) */
    unit_patch(emitter->unit, *emitter->hot.end - sizeof(uint32_t), *emitter->cold.end);
    put_bytes(emitter->cold, &address, sizeof address);
}

static void depart_indirectly(struct emitter *emitter, const struct instruction *instruction) {
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    put_operand_to_r11(emitter->hot, instruction, OPCODE_LOAD);
    if (instruction->kind == INSTRUCTION_INDIRECT_CALL)
        push_return_address(emitter, instruction);
}

/* A PLT entry is copied to each of its callers, which saves a taken jump. */
static bool depart_by_call(struct emitter *emitter, const struct instruction *call) {
    const struct instruction *jump = &emitter->block->linkage;
    emit_spot_at(emitter, call->pc);
    push_return_address(emitter, call);
    if (!jump->length || (emitter->instruments.needs & NEEDS_EVERY_JUMP))
        return false;
    depart_indirectly(emitter, jump);
    return true;
}

static void depart_by_return(struct emitter *emitter, const struct instruction *instruction) {
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    PUT(emitter->hot, 0x41, 0x5b); /* pop %r11 */
    if (instruction->popped) {
        PUT(emitter->hot, 0x48, OPCODE_LEA, 0xa4, 0x24); /* lea popped(%rsp), %rsp */
        put_32(emitter->hot, instruction->popped);
    }
}

bool emit_departure(struct emitter *emitter, const struct instruction *instruction) {
    emit_fetch(emitter, instruction);
    if (instruction->kind == INSTRUCTION_RETURN)
        depart_by_return(emitter, instruction);
    else if (instruction->kind != INSTRUCTION_CALL)
        depart_indirectly(emitter, instruction);
    else if (!depart_by_call(emitter, instruction))
        return false;
    heat_note_target(emitter);
    return true;
}

static void emit_transfer(struct emitter *emitter, const struct instruction *instruction) {
    if (emit_departure(emitter, instruction)) {
        parking_park(&emitter->parking, emitter->hot, BUDGET_REGISTER);
        put_dispatch(emitter->hot);
    } else {
        emit_branch(emitter, CONDITION_ALWAYS, instruction->target, NULL);
    }
}

void put_request(struct code hot, const struct instruction *instruction, uint32_t request) {
    put_immediate_store(hot, RUNTIME_INSTRUCTION, request | instruction->length << 8);
    put_constant(hot, R11, instruction->pc);
    put_runtime_call(hot);
}

/* The runtime returns to what follows, unless it leaves the instruction to the supervisor. */
static void emit_runtime_call(struct emitter *emitter, const struct instruction *instruction) {
    unsigned name =
        instruction->kind == INSTRUCTION_SYSCALL ? RUNTIME_SYSCALL : instruction->intercepted;
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    put_request(emitter->hot, instruction, name);
    note_writes(emitter, DISPATCH_REGISTERS);
}

static void emit_in_place(struct emitter *emitter, const struct instruction *instruction) {
    emit_spot_at(emitter, instruction->pc);
    put_exit(emitter->hot, emitter->parking, EXIT_IN_PLACE, *emitter->hot.end);
}

static instruction_hook *const emitters[INSTRUCTION_KINDS] = {
    [INSTRUCTION_PLAIN] = emit_plain,
    [INSTRUCTION_NOP] = NULL, /* Padding aligns nothing once the code has moved. */
    [INSTRUCTION_SAVE_STATE] = emit_save_state,
    [INSTRUCTION_BRANCH] = emit_conditional,
    [INSTRUCTION_COUNT_BRANCH] = emit_count_branch,
    [INSTRUCTION_JUMP] = NULL, /* The block's end leads to the target. */
    [INSTRUCTION_CALL] = emit_transfer,
    [INSTRUCTION_INDIRECT_JUMP] = emit_transfer,
    [INSTRUCTION_INDIRECT_CALL] = emit_transfer,
    [INSTRUCTION_RETURN] = emit_transfer,
    [INSTRUCTION_SYSCALL] = emit_runtime_call,
    [INSTRUCTION_INTERCEPTED] = emit_runtime_call,
    [INSTRUCTION_LEGACY_CALL] = emit_in_place,
    [INSTRUCTION_UNUSUAL] = emit_in_place,
};

void emit_instruction(struct emitter *emitter, const struct instruction *instruction) {
    emit_fetch(emitter, instruction);
    if (instruction->patched_bytes)
        emit_patched(emitter, instruction);
    else if (emitters[instruction->kind])
        emitters[instruction->kind](emitter, instruction);
}
