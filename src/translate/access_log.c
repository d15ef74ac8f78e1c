#include "translate/access_log.h"

#include "runtime/runtime.h"
#include "translate/emitter.h"

enum { WIDEST_ACCESS = 64, NOTES_ROOM = 192 };

static bool is_private(const struct instruction *instruction, const struct memory_access *access) {
    bool is_stack_guard = access->segment == SEGMENT_FS && access->base < 0 && access->index < 0 &&
                          access->displacement >= 0;
    return is_stack_guard || (access->base == RSP && instruction->writes & 1 << RSP);
}

bool note_describe_access(struct access_note *note, const struct instruction *instruction,
                          const struct memory_access *access) {
    enum { MOVS = 0xa4, STOS = 0xaa };
    bool is_exact =
        access->span == access->size && !access->is_partial && !access_is_strewn(access);
    if (access->size == 0 || access->size > WIDEST_ACCESS || (!is_exact && !access->is_locked) ||
        is_private(instruction, access))
        return false;
    unsigned opcode = instruction->bytes[instruction->length - 1] & ~1U;
    if (instruction->repeats && opcode != MOVS && opcode != STOS) /* It may end early. */
        return false;
    note->pc = instruction->pc;
    note->size = access->size;
    note->kind = access->is_locked      ? NOTE_LOCKED
                 : instruction->repeats ? NOTE_READ_MANY + access->writes
                                        : NOTE_READ + access->writes;
    return true;
}

bool note_describe_transfer(struct access_note *note, const struct instruction *instruction) {
    static const uint8_t kinds[INSTRUCTION_KINDS] = {
        [INSTRUCTION_JUMP] = NOTE_JUMP,     [INSTRUCTION_INDIRECT_JUMP] = NOTE_JUMP,
        [INSTRUCTION_CALL] = NOTE_CALL,     [INSTRUCTION_INDIRECT_CALL] = NOTE_CALL,
        [INSTRUCTION_RETURN] = NOTE_RETURN, [INSTRUCTION_SYSCALL] = NOTE_SYSCALL,
    };
    note->pc = instruction->pc;
    note->kind = kinds[instruction->kind];
    return note->kind &&
           (instruction->kind != INSTRUCTION_JUMP || instruction->length >= JUMP_BYTES);
}

/* mov %source, offset(%r10) */
static void put_field(struct code code, enum general_register source, size_t offset) {
    PUT(code, source >= R8 ? 0x4d : 0x49, 0x89, 0x42 | (source & 7) << 3, offset);
}

/* The last word is stored first, so a note that does not fit faults before it has begun. */
static void emit_note(struct emitter *emitter, struct access_note note,
                      enum general_register value) {
    static const enum general_register arguments[] = {RDI, RSI, RDX};
    struct code hot = emitter->hot;
    note.credit = emitter->credit.ticks;
    parking_park(&emitter->parking, hot, BUDGET_REGISTER);
    for (size_t i = 3; note.kind >= NOTE_CALL && i-- > 0;)
        put_field(hot, arguments[i],
                  offsetof(struct access_note, arguments) + i * sizeof(uint64_t));
    if (note.kind > NOTE_LOCKED)
        put_field(hot, note.kind >= NOTE_RETURN ? RSP : RCX, offsetof(struct access_note, count));
    put_load(hot, RCX, RUNTIME_BUDGET(1));
    put_field(hot, RCX, offsetof(struct access_note, budget));
    put_constant(hot, RCX, note.description);
    put_field(hot, RCX, offsetof(struct access_note, description));
    put_field(hot, value, offsetof(struct access_note, value));
    put_addition(hot, R10, (int8_t)note_bytes(note.kind));
    emit_spot(emitter, note.pc);
}

static void at_access(struct emitter *emitter, const struct instruction *instruction,
                      const struct memory_accesses *accesses) {
    vec_each (access, accesses) {
        struct access_note note = {0};
        if (!note_describe_access(&note, instruction, access))
            continue;
        emit_address(emitter, instruction, access);
        int condition = operands_move_condition(instruction);
        if (condition >= 0) {
            put_constant(emitter->hot, RCX, 0);
            PUT(emitter->hot, 0x4c, 0x0f, 0x40 | (condition ^ 1), 0xd9); /* cmovncc %rcx, %r11 */
        }
        emit_note(emitter, note, R11);
    }
}

static void at_transfer(struct emitter *emitter, const struct instruction *instruction) {
    struct access_note note = {0};
    if (!note_describe_transfer(&note, instruction))
        return;
    bool has_target = note.kind == NOTE_CALL || note.kind == NOTE_JUMP;
    emit_fetch(emitter, instruction);
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    if (instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP)
        put_constant(emitter->hot, R11, instruction->target);
    else if (has_target)
        put_operand_to_r11(emitter->hot, instruction, OPCODE_LOAD);
    emit_note(emitter, note, has_target ? R11 : RAX);
}

const struct instrument access_log_instrument = {
    .name = "access log",
    .needs = NEEDS_EVERY_JUMP | NEEDS_CURSOR | NEEDS_ONE_BUDGET,
    .room = (size_t)REGION_MAX_INSTRUCTIONS * NOTES_ROOM,
    .access = at_access,
    .transfer = at_transfer,
};
