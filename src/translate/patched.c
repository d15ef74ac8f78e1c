#include "translate/patched.h"

#include "runtime/runtime.h"

enum { REX = 0x40, REX_W = 8, REX_R = 4, REX_B = 1 };

/* The same operation, on a register and a word of memory. */
struct form {
    uint8_t opcode, target, immediate_bytes;
    bool is_wide;
};

/* Has no `immediate_bytes` unless it is a move or arithmetic on a register, a call or a jump. */
static struct form form_of(const struct instruction *instruction) {
    enum { REGISTER_MODE = 0xc0, FIELD = 0x38, FROM_MEMORY = 3 };
    const uint8_t *bytes = instruction->bytes;
    unsigned rex = (*bytes & 0xf0) == REX ? *bytes++ : 0, high = rex & REX_B ? R8 : 0;
    struct form form = {OPCODE_LOAD, high | (bytes[1] & 7), sizeof(uint32_t), rex & REX_W};
    if ((*bytes & ~7) == 0xb8) {
        form.target = high | (*bytes & 7);
        form.immediate_bytes <<= form.is_wide;
    } else if ((*bytes & ~FIELD) == 0x05) {
        form.opcode = (*bytes & FIELD) | FROM_MEMORY;
        form.target = RAX;
    } else if ((*bytes == 0x81 || *bytes == 0x83) && bytes[1] >= REGISTER_MODE) {
        form.immediate_bytes = *bytes == 0x83 ? 1 : sizeof(uint32_t);
        form.opcode = (bytes[1] & FIELD) | FROM_MEMORY;
    } else if (*bytes != 0xe8 && *bytes != 0xe9 &&
               !(*bytes == 0xc7 && (bytes[1] & ~7) == REGISTER_MODE)) {
        form.immediate_bytes = 0;
    }
    return form;
}

void patched_classify(const struct source *source, struct instruction *instruction) {
    size_t size =
        instruction->kind == INSTRUCTION_UNUSUAL ? 0 : form_of(instruction).immediate_bytes;
    if (!size || !source->is_restless(source->context, instruction_end(instruction) - size, size))
        return;
    instruction->patched_bytes = size;
    instruction->replaces_flags = instruction->only_compares = false; /* No place for a charge. */
    if (instruction->kind == INSTRUCTION_CALL)
        instruction->kind = INSTRUCTION_INDIRECT_CALL;
    else if (instruction->kind == INSTRUCTION_JUMP)
        instruction->kind = INSTRUCTION_INDIRECT_JUMP;
}

/* Leaves it extended in rcx. It goes byte by byte, since the alignment-check flag may be set. */
static void put_immediate(struct code code, const struct instruction *instruction) {
    put_constant(code, R11, instruction_end(instruction) - instruction->patched_bytes);
    for (unsigned i = 0; i < instruction->patched_bytes; i++) {
        PUT(code, 0x41, 0x0f, 0xb6, 0x4b, i, 0x88); /* movzbl i(%r11), %ecx; mov %cl, operand+i */
        put_low_operand(code, RCX, LOW(RUNTIME_FIELD(operand).usual + i), 0);
    }
    if (instruction->patched_bytes == 1)
        PUT(code, REX | REX_W, 0x0f, 0xbe); /* movsbq */
    else
        PUT(code, REX | REX_W, instruction->patched_bytes == sizeof(uint32_t) ? 0x63 : OPCODE_LOAD);
    put_low_operand(code, RCX, RUNTIME_FIELD(operand), 0);
}

void emit_patched(struct emitter *emitter, const struct instruction *instruction) {
    struct code hot = emitter->hot;
    emit_borrow(emitter, instruction->pc, DISPATCH_REGISTERS);
    put_immediate(hot, instruction);
    if (instruction->kind != INSTRUCTION_PLAIN) {
        put_constant(hot, R11, instruction_end(instruction));
        if (instruction_is_call(instruction))
            PUT(hot, 0x41, 0x53);               /* push %r11 */
        PUT(hot, 0x4d, OPCODE_LEA, 0x1c, 0x0b); /* lea (%r11,%rcx), %r11 */
        parking_park(&emitter->parking, hot, BUDGET_REGISTER);
        put_dispatch(hot);
        return;
    }
    struct form form = form_of(instruction);
    put_store(hot, RCX, RUNTIME_FIELD(operand));
    emit_fetch(emitter, instruction);
    PUT(hot, REX | (form.is_wide ? REX_W : 0) | (form.target >= R8 ? REX_R : 0), form.opcode);
    put_low_operand(hot, form.target, RUNTIME_FIELD(operand), 0);
    emitter->parking.saved &= ~instruction->writes;
    emitter->parking.parked &= ~instruction->writes;
}
