/* What recording and replay have in common. */
#include "runtime/image/image.h"

bool runtime_serve(void) {
    struct runtime_data *data = DATA;
    for (int i = 0; i < ANSWERED_REGISTERS; i++)
        data->answer[i] = data->registers.general[i];
    data->answer[ANSWER_R11] = data->registers.general[R11];
    if (data->instruction == RUNTIME_SYSCALL) {
        data->answer[RCX] = data->registers.pc + data->instruction_length;
        data->answer[ANSWER_R11] = R11_AFTER_SYSCALL;
    }
    if (data->instruction == TRACEFMT_OPERAND)
        return data->mode >= RUNTIME_REPLAYING ? replay_operand() : record_operand();
    if (data->mode >= RUNTIME_REPLAYING)
        return replay_event();
    if (data->instruction != RUNTIME_SYSCALL)
        return record_instruction();
    return data->mode == RUNTIME_RECORDING && record_call();
}

void describe_position(struct buffer_record *record) {
    const struct runtime_data *data = DATA;
    struct tracefmt_registers registers;
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++)
        registers.general[i] = data->registers.general[i];
    registers.general[RCX] = data->answer[RCX];
    registers.general[R11] = data->answer[ANSWER_R11];
    registers.flags = data->registers.flags;
    registers.fs_base = data->registers.fs_base;
    registers.gs_base = data->registers.gs_base;
    record->register_hash = tracefmt_register_hash(&registers);
    record->instruction = data->instruction;
    record->pc = data->instruction == RUNTIME_SYSCALL ? data->answer[RCX] : data->registers.pc;
    uint64_t ticks = data->tick_base + (data->has_cursor ? data->budgets[0] : 0);
#pragma GCC unroll 8
    for (int i = 0; i < RUNTIME_BUDGETS; i++)
        ticks -= data->budgets[i];
    record->ticks = ticks;
}

void copy_bytes(void *target, const void *source, size_t size) {
    enum { WORTH_A_STRING_INSTRUCTION = 160 };
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    volatile char *to = target; /* Volatile, or the compiler would call memcpy. */
    const char *from = source;
    if (size >= WORTH_A_STRING_INSTRUCTION) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
    size_t done = 0;
    for (; done + sizeof(word) <= size; done += sizeof(word))
        *(volatile word *)(to + done) = *(const word *)(from + done);
    for (; done < size; done++)
        to[done] = from[done];
}
