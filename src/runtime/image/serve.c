/* What recording and replay have in common. */
#include "runtime/image/image.h"

static bool serve_instruction(void) {
    bool is_replaying = DATA->mode >= RUNTIME_REPLAYING;
    if (DATA->instruction == TRACEFMT_OPERAND)
        return is_replaying ? replay_operand() : record_operand();
    if (DATA->instruction == RUNTIME_SPIN)
        return is_replaying ? replay_spin() : record_spin();
    return is_replaying ? replay_event() : record_instruction();
}

bool runtime_serve(void) {
    struct runtime_data *data = DATA;
    enum { AHEAD = 256 }; /* The buffer is too large to stay in the nearer caches. */
    __builtin_prefetch((const void *)(RUNTIME_BUFFER + data->cursor + AHEAD));
    take_answer();
    if (data->instruction != RUNTIME_SYSCALL)
        return serve_instruction();
    data->answer[RCX] = data->registers.pc + data->instruction_length;
    data->answer[ANSWER_R11] = R11_AFTER_SYSCALL;
    if (data->mode >= RUNTIME_REPLAYING)
        return replay_call();
    if (data->mode != RUNTIME_RECORDING)
        return false;
    return vdso_has_call(data->registers.general[RAX]) ? record_vdso_call() : record_call();
}

uint64_t mixed_hash(void) {
    struct tracefmt_registers registers;
    copy_bytes(&registers, &DATA->registers, sizeof registers);
    registers.general[RCX] = DATA->answer[RCX];
    registers.general[R11] = DATA->answer[ANSWER_R11];
    return tracefmt_register_hash(&registers);
}

void describe_position(struct buffer_record *record) {
    const struct runtime_data *data = DATA;
    record->register_hash = current_hash();
    record->instruction = data->instruction;
    record->pc = data->instruction == RUNTIME_SYSCALL ? data->answer[RCX] : data->registers.pc;
    record->ticks = current_ticks();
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
