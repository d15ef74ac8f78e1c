/* Serves the events that the supervisor has put in the buffer, checking each as it would. */
#include "runtime/image/image.h"

bool apply_pieces(const struct buffer_record *record, const struct tracefmt_registers **jump) {
    const char *end = (const char *)record + record->size;
    for (const struct buffer_piece *piece = (const void *)(record + 1); (const char *)piece < end;
         piece = (const void *)((const char *)piece + piece_room(piece->size))) {
        const uint64_t *words = (const void *)(piece + 1);
        if (piece->kind == PIECE_WRITE)
            copy_bytes((void *)piece->address, words, piece->size);
        else if (piece->kind == PIECE_FETCH)
            copy_bytes((void *)words, (void *)piece->address, piece->size);
        else if (piece->kind == PIECE_VECTORS)
            load_vectors((const char *)words + piece->address, UINT64_MAX);
        else if (piece->kind == PIECE_JUMP && jump)
            *jump = (const void *)words;
        else if (own_call(words[0], words + 1) < 0)
            return false;
    }
    return true;
}

/* Returns the next record if the program has come to it. */
static const struct buffer_record *find_reached(void) {
    const struct buffer_record *record = (void *)(RUNTIME_BUFFER + DATA->cursor);
    if (DATA->cursor >= DATA->buffer_end)
        return NULL;
    struct buffer_record here;
    describe_position(&here);
    unsigned wanted = record->instruction == RUNTIME_SLEEP ? RUNTIME_SYSCALL : record->instruction;
    return here.instruction == wanted && here.pc == record->pc &&
                   here.register_hash == record->register_hash &&
                   (here.ticks == record->ticks || record->ticks == BUFFER_ANY_TICKS)
               ? record
               : NULL;
}

/* Whether the thread must not run on from the record that ends here. */
static bool ends_run(uint64_t cursor) {
    const struct buffer_record *next = (void *)(RUNTIME_BUFFER + cursor);
    return cursor == DATA->buffer_end ? DATA->mode == RUNTIME_REPLAYING_TO_END
                                      : next->instruction == RUNTIME_HANDOVER;
}

/* An operand that is left as it is faults if it is outside memory, which brings the supervisor. */
bool replay_operand(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *record = find_reached();
    if (!record)
        return true;
    /* The thread can neither pause nor go away until the instruction has run. */
    if (ends_run(data->cursor + record->size))
        return true;
    const struct buffer_piece *piece = (const void *)(record + 1);
    const struct runtime_window *window = find_window();
    if (data->needs_windows && !window)
        return true;
    void *copy = window ? (void *)(data->operand + window->shift) : stand_in_for(data->operand);
    if (record->size > sizeof *record)
        copy_bytes(copy, piece + 1, data->operand_size);
    data->operand = (uintptr_t)copy;
    data->cursor += record->size;
    return true;
}

/* Serves the records that need no code to run. */
bool replay_go_on(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *next = (void *)(RUNTIME_BUFFER + data->cursor);
    while (data->cursor < data->buffer_end && next->instruction == RUNTIME_WAKING) {
        data->answer[RAX] = next->result;
        if (!apply_pieces(next, NULL))
            return false;
        data->cursor += next->size;
        next = (void *)(RUNTIME_BUFFER + data->cursor);
    }
    if (data->cursor >= data->buffer_end) {
        if (data->mode == RUNTIME_REPLAYING_TO_END)
            data->resume = (uintptr_t)runtime_served;
    } else if (next->instruction == RUNTIME_HANDOVER) {
        struct seat *seat = seat_to_leave_by();
        data->resume = (uintptr_t)runtime_served;
        if (seat) {
            data->cursor += next->size;
            go_away(seat, next->number);
        }
    }
    return true;
}

static bool finish(const struct buffer_record *record) {
    DATA->cursor += record->size;
    return replay_go_on();
}

bool replay_event(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *record = find_reached();
    const struct tracefmt_registers *jump = NULL;
    if (!record || !apply_pieces(record, &jump) ||
        (jump &&
         (jump->fs_base != data->registers.fs_base || jump->gs_base != data->registers.gs_base)))
        return false;
    if (record->instruction == RUNTIME_SYSCALL)
        data->answer[RAX] = record->result;
    else if (record->instruction != RUNTIME_SLEEP)
        for (int i = 0; i < ANSWERED_REGISTERS; i++)
            data->answer[i] = record->words[i];
    if (!jump)
        return finish(record);
    data->cursor += record->size;
    runtime_jump(jump, ends_run(data->cursor));
}

bool replay_call(void) {
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    struct runtime_data *data = DATA;
    const struct buffer_repeat *repeat = (void *)(RUNTIME_BUFFER + data->cursor);
    if (data->cursor >= data->buffer_end || repeat->instruction != RUNTIME_REPEAT)
        return replay_event();
    const struct repeated_record *first = (const void *)((const char *)repeat - repeat->distance);
    if (first->head.pc != data->answer[RCX] || repeat->register_hash != current_hash() ||
        (repeat->ticks != current_ticks() && repeat->ticks != BUFFER_ANY_TICKS))
        return false;
    if (first->head.size > sizeof first->head) {
        word *target = (word *)first->piece.address;
        target[0] = repeat->words[0];
        if (first->piece.size == sizeof repeat->words)
            target[1] = repeat->words[1];
    }
    data->answer[RAX] = first->head.result;
    data->cursor += sizeof *repeat;
    return replay_go_on();
}

bool replay_spin(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *record = (void *)(RUNTIME_BUFFER + data->cursor);
    data->spins_left = data->spin_gap;
    if (data->cursor >= data->buffer_end || record->ticks != current_ticks() || !find_reached())
        return true;
    return finish(record);
}
