/* Serves the events that the supervisor has put in the buffer, checking each as it would. */
#include "runtime/image/image.h"

static bool apply_pieces(const struct buffer_record *record) {
    const char *end = (const char *)record + record->size;
    for (const struct buffer_piece *piece = (const void *)(record + 1); (const char *)piece < end;
         piece = (const void *)((const char *)piece + piece_room(piece->size))) {
        const uint64_t *words = (const void *)(piece + 1);
        if (piece->kind == PIECE_WRITE)
            copy_bytes((void *)piece->address, words, piece->size);
        else if (piece->kind == PIECE_FETCH)
            copy_bytes((void *)words, (void *)piece->address, piece->size);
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
    return here.instruction == record->instruction && here.pc == record->pc &&
                   here.register_hash == record->register_hash &&
                   (here.ticks == record->ticks || record->ticks == BUFFER_ANY_TICKS)
               ? record
               : NULL;
}

/* An operand that is left as it is faults if it is outside memory, which brings the supervisor. */
bool replay_operand(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *record = find_reached();
    if (!record ||
        (data->cursor + record->size == data->buffer_end && data->mode == RUNTIME_REPLAYING_TO_END))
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

bool replay_event(void) {
    struct runtime_data *data = DATA;
    const struct buffer_record *record = find_reached();
    if (!record || !apply_pieces(record))
        return false;
    if (data->instruction == RUNTIME_SYSCALL)
        data->answer[RAX] = record->result;
    else
        for (int i = 0; i < ANSWERED_REGISTERS; i++)
            data->answer[i] = record->words[i];
    data->cursor += record->size;
    if (data->cursor == data->buffer_end && data->mode == RUNTIME_REPLAYING_TO_END)
        data->resume = (uintptr_t)runtime_served;
    return true;
}
