#include "gdb/condition.h"

enum opcode {
    OP_ADD = 0x02,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE_SIGNED,
    OP_DIVIDE,
    OP_REMAINDER_SIGNED,
    OP_REMAINDER,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT_SIGNED,
    OP_SHIFT_RIGHT,
    OP_IS_ZERO = 0x0e,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_COMPLEMENT,
    OP_EQUAL,
    OP_LESS_SIGNED,
    OP_LESS,
    OP_SIGN_EXTEND,
    OP_LOAD_8,
    OP_LOAD_16,
    OP_LOAD_32,
    OP_LOAD_64,
    OP_JUMP_IF = 0x20,
    OP_JUMP,
    OP_CONSTANT_8,
    OP_CONSTANT_16,
    OP_CONSTANT_32,
    OP_CONSTANT_64,
    OP_REGISTER,
    OP_END,
    OP_DUPLICATE,
    OP_POP,
    OP_ZERO_EXTEND,
    OP_SWAP,
};

enum { STACK_ROOM = 64, MOST_STEPS = 0x10000 };

struct machine {
    const uint8_t *code;
    size_t size, next;
    uint64_t stack[STACK_ROOM];
    size_t depth;
    bool failed;
};

/* Operands are big-endian. */
static uint64_t fetch(struct machine *machine, size_t size) {
    uint64_t value = 0;
    machine->failed |= machine->next + size > machine->size;
    for (size_t i = 0; i < size && !machine->failed; i++)
        value = value << 8 | machine->code[machine->next++];
    return value;
}

static uint64_t pop(struct machine *machine) {
    machine->failed |= machine->depth == 0;
    return machine->failed ? 0 : machine->stack[--machine->depth];
}

static void push(struct machine *machine, uint64_t value) {
    machine->failed |= machine->depth == STACK_ROOM;
    if (!machine->failed)
        machine->stack[machine->depth++] = value;
}

static uint64_t divide(struct machine *machine, enum opcode opcode, uint64_t a, uint64_t b) {
    bool is_signed = opcode == OP_DIVIDE_SIGNED || opcode == OP_REMAINDER_SIGNED;
    if (b == 0 || (is_signed && (int64_t)a == INT64_MIN && (int64_t)b == -1)) {
        machine->failed = true;
        return 0;
    }
    uint64_t quotient = is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
    return opcode == OP_DIVIDE_SIGNED || opcode == OP_DIVIDE ? quotient : a - quotient * b;
}

static uint64_t shift(struct machine *machine, enum opcode opcode, uint64_t a, uint64_t count) {
    machine->failed |= count >= 64;
    count %= 64;
    if (opcode == OP_SHIFT_RIGHT_SIGNED)
        return (uint64_t)((int64_t)a >> count);
    return opcode == OP_SHIFT_LEFT ? a << count : a >> count;
}

static uint64_t combine(struct machine *machine, enum opcode opcode) {
    uint64_t b = pop(machine), a = pop(machine);
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE_SIGNED ... OP_REMAINDER:
        return divide(machine, opcode, a, b);
    case OP_SHIFT_LEFT ... OP_SHIFT_RIGHT:
        return shift(machine, opcode, a, b);
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_EQUAL:
        return a == b;
    case OP_LESS_SIGNED:
        return (int64_t)a < (int64_t)b;
    case OP_LESS:
        return a < b;
    default:
        machine->failed = true;
        return 0;
    }
}

static uint64_t extend(struct machine *machine, bool is_signed) {
    uint64_t unused_bits = 64 - fetch(machine, 1);
    uint64_t raised = shift(machine, OP_SHIFT_LEFT, pop(machine), unused_bits);
    return shift(machine, is_signed ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT, raised, unused_bits);
}

static void execute(struct machine *machine, enum opcode opcode,
                    const struct condition_subject *subject) {
    uint64_t value = 0, other;
    switch (opcode) {
    case OP_JUMP_IF:
    case OP_JUMP:
        other = fetch(machine, 2);
        if (opcode == OP_JUMP || pop(machine))
            machine->next = other;
        return;
    case OP_POP:
        pop(machine);
        return;
    case OP_IS_ZERO:
        value = !pop(machine);
        break;
    case OP_COMPLEMENT:
        value = ~pop(machine);
        break;
    case OP_SIGN_EXTEND:
    case OP_ZERO_EXTEND:
        value = extend(machine, opcode == OP_SIGN_EXTEND);
        break;
    case OP_LOAD_8 ... OP_LOAD_64:
        other = pop(machine);
        if (!subject->read_memory(subject->context, other, 1u << (opcode - OP_LOAD_8), &value))
            machine->failed = true;
        break;
    case OP_CONSTANT_8 ... OP_CONSTANT_64:
        value = fetch(machine, 1u << (opcode - OP_CONSTANT_8));
        break;
    case OP_REGISTER:
        if (!subject->read_register(subject->context, fetch(machine, 2), &value))
            machine->failed = true;
        break;
    case OP_DUPLICATE:
        value = pop(machine);
        push(machine, value);
        break;
    case OP_SWAP:
        other = pop(machine);
        value = pop(machine);
        push(machine, other);
        break;
    default:
        value = combine(machine, opcode);
    }
    push(machine, value);
}

bool condition_may_be_true(const void *code, size_t size, const struct condition_subject *subject) {
    struct machine machine = {.code = code, .size = size};
    for (int steps = 0; steps < MOST_STEPS && !machine.failed; steps++) {
        enum opcode opcode = fetch(&machine, 1);
        if (opcode == OP_END)
            return pop(&machine) || machine.failed;
        execute(&machine, opcode, subject);
    }
    return true;
}
