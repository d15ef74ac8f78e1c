/* Turns upcoming events into records for the runtime to serve. */
#include "engine/buffer.h"

#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "syscall/effects.h"
#include "tracee/memory.h"
#include "tracee/space.h"

static bool add_piece(struct buffer *buffer, struct buffer_record *record, struct buffer_piece head,
                      const void *bytes) {
    if (buffer->offered + record->size + piece_room(head.size) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    *piece = head;
    if (bytes)
        memcpy(piece + 1, bytes, head.size);
    record->size += piece_room(head.size);
    return true;
}

static bool add_output(struct buffer *buffer, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    uint64_t start = effect->output.address, size = effect->output.length, end = start + size;
    size_t offset = buffer->offered + record->size + sizeof(struct buffer_piece);
    if (!buffer->output_sink || size >= RUNTIME_BUFFER_BYTES / 2 || end <= start ||
        space_extent(task->space, start, end, PROT_READ) != end ||
        !add_piece(buffer, record, (struct buffer_piece){start, size, PIECE_FETCH}, NULL))
        return false;
    vec_push(&buffer->outputs, (struct fetched_output){record->number, *effect, offset});
    return true;
}

static bool add_effect(struct buffer *buffer, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    if (effect_layout(effect->kind)->role == EFFECT_ONLY_INFORMS)
        return true;
    if (effect->kind == TRACEFMT_EFFECT_OUTPUT)
        return add_output(buffer, record, task, effect);
    uint64_t start = effect->write.address, end = start + effect->size;
    return effect->kind == TRACEFMT_EFFECT_WRITE && !effect->write.task && effect->size > 0 &&
           !effect->rest.size && effect->size < RUNTIME_BUFFER_BYTES / 2 && end > start &&
           space_extent(task->space, start, end, PROT_WRITE) == end &&
           add_piece(buffer, record, (struct buffer_piece){start, effect->size, PIECE_WRITE},
                     effect->data);
}

/* The runtime can change only the first four registers, as these instructions do. */
static bool add_answer(struct buffer_record *record, const struct tracefmt_event *event) {
    bool is_simple = event->code == TRACEFMT_RDTSC || event->code == TRACEFMT_RDTSCP ||
                     event->code == TRACEFMT_CPUID || event->code == TRACEFMT_XGETBV;
    if (!is_simple || event->effect_count != 1 || event->effects->kind != TRACEFMT_EFFECT_REGISTERS)
        return false;
    record->instruction = event->code;
    memcpy(record->words, event->effects->data, ANSWERED_REGISTERS * sizeof *record->words);
    return true;
}

bool shortcut_offer(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                    uint64_t ticks, const struct injected_call *call) {
    struct buffer *buffer = engine->buffer;
    if (!buffer || !task->tracer->batches || event->reach != TRACEFMT_REACH_STOP ||
        buffer->offered + sizeof(struct buffer_record) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_record *record = (void *)(buffer->records + buffer->offered);
    *record = (struct buffer_record){
        .size = sizeof *record,
        .instruction = RUNTIME_SYSCALL,
        .ticks = engine->setup.checks_ticks ? ticks : BUFFER_ANY_TICKS,
        .pc = event->pc,
        .register_hash = event->register_hash,
        .number = event->number,
        .result = event->result,
    };
    size_t outputs = buffer->outputs.count;
    bool accepted = event->kind == TRACEFMT_EVENT_SYSCALL;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        accepted = add_answer(record, event);
    else if (call)
        accepted = accepted && add_piece(buffer, record,
                                         (struct buffer_piece){0, sizeof *call, PIECE_CALL}, call);
    else
        for (size_t i = 0; accepted && i < event->effect_count; i++)
            accepted = add_effect(buffer, record, task, &event->effects[i]);
    if (!accepted)
        buffer->outputs.count = outputs;
    buffer->offered += accepted ? record->size : 0;
    tallies[TALLY_EVENTS_BUFFERED] += accepted;
    return accepted;
}

void shortcut_accept_output(struct engine *engine, shortcut_output_sink *sink, void *context) {
    if (!engine->buffer)
        return;
    engine->buffer->output_sink = sink;
    engine->buffer->output_context = context;
}

int buffer_hand_over_output(struct buffer *buffer) {
    size_t done = 0;
    for (; done < buffer->outputs.count && buffer->outputs.items[done].offset < buffer->served;
         done++) {
        const struct fetched_output *output = &buffer->outputs.items[done];
        TRY(buffer->output_sink(buffer->output_context, output->number, &output->effect,
                                buffer->runtime_records + output->offset));
    }
    if (done > 0)
        vec_remove(&buffer->outputs, 0, done);
    return 0;
}

void shortcut_pause_at_end(struct engine *engine) {
    engine->buffer->pause_at_end = true;
}

bool shortcut_pending(const struct engine *engine, uint64_t *number, uint64_t *ticks) {
    const struct buffer *buffer = engine->buffer;
    if (!buffer || buffer->offered == 0)
        return false;
    const struct buffer_record *record = (const void *)(buffer->records + buffer->served);
    *number = record->number;
    *ticks = record->ticks;
    return true;
}

void shortcut_withdraw(struct engine *engine) {
    struct buffer *buffer = engine->buffer;
    if (buffer)
        buffer->served = buffer->sent = buffer->offered = buffer->pause_at_end = false;
}

static int apply_piece(struct buffer *buffer, struct task *task, const struct buffer_piece *piece) {
    size_t offset = (const uint8_t *)(piece + 1) - buffer->records;
    if (piece->kind == PIECE_FETCH)
        return memory_read_all(task, piece->address, buffer->runtime_records + offset, piece->size);
    if (piece->kind == PIECE_WRITE)
        return memory_write(task, piece->address, piece + 1, piece->size);
    int64_t result = inject_calls(task, (const void *)(piece + 1), 1);
    return result < 0 ? (int)result : 0;
}

int buffer_serve(struct buffer *buffer, struct task *task, struct stop *stop) {
    const struct buffer_record *record = (const void *)(buffer->records + buffer->served);
    struct tracefmt_registers *registers = &task->registers;
    bool is_call = stop->kind == STOP_SYSCALL;
    if (buffer->offered == 0 || (!is_call && stop->kind != STOP_INSTRUCTION) ||
        record->instruction != (is_call ? RUNTIME_SYSCALL : stop->instruction.intercepted) ||
        record->pc != registers->pc || record->register_hash != tracefmt_register_hash(registers) ||
        (record->ticks != task->ticks && record->ticks != BUFFER_ANY_TICKS))
        return 0;
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        TRY(apply_piece(buffer, task, piece));
        at += piece_room(piece->size);
    }
    if (is_call) {
        registers->general[RAX] = record->result;
    } else {
        memcpy(registers->general, record->words, ANSWERED_REGISTERS * sizeof *record->words);
        registers->pc += stop->instruction.length;
    }
    stop->kind = STOP_PAUSED;
    return buffer_collect(buffer, task, buffer->served + record->size);
}
