/* Turns upcoming events into records for the runtime to serve. */
#include "engine/buffer.h"

#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "engine/hot_places.h"
#include "syscall/effects.h"
#include "tracee/memory.h"
#include "tracee/space.h"

static bool add_piece(struct offers *offers, struct buffer_record *record, struct buffer_piece head,
                      const void *bytes) {
    if (offers->end + record->size + piece_room(head.size) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    *piece = head;
    if (bytes)
        memcpy(piece + 1, bytes, head.size);
    record->size += piece_room(head.size);
    return true;
}

static bool add_output(struct offers *offers, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    uint64_t start = effect->output.address, size = effect->output.length, end = start + size;
    size_t offset = offers->end + record->size + sizeof(struct buffer_piece);
    if (!offers->output_sink || size >= RUNTIME_BUFFER_BYTES / 2 || end <= start ||
        space_extent(task->space, start, end, PROT_READ) != end ||
        !add_piece(offers, record, (struct buffer_piece){start, size, PIECE_FETCH}, NULL))
        return false;
    vec_push(&offers->outputs, (struct fetched_output){record->number, *effect, offset});
    return true;
}

static bool add_effect(struct offers *offers, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    if (effect_layout(effect->kind)->role == EFFECT_ONLY_INFORMS)
        return true;
    if (effect->kind == TRACEFMT_EFFECT_OUTPUT)
        return add_output(offers, record, task, effect);
    uint64_t start = effect->write.address, end = start + effect->size;
    return effect->kind == TRACEFMT_EFFECT_WRITE && !effect->write.task && effect->size > 0 &&
           !effect->rest.size && effect->size < RUNTIME_BUFFER_BYTES / 2 && end > start &&
           space_extent(task->space, start, end, PROT_WRITE) == end &&
           add_piece(offers, record, (struct buffer_piece){start, effect->size, PIECE_WRITE},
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

static bool add_operand(struct offers *offers, struct buffer_record *record,
                        const struct tracefmt_event *event) {
    struct operand operand;
    if (!operand_of_event(event, &operand))
        return false;
    record->instruction = TRACEFMT_OPERAND;
    record->words[0] = operand.address;
    record->words[1] = operand.size;
    return !operand.bytes ||
           add_piece(offers, record,
                     (struct buffer_piece){operand.address, operand.size, PIECE_WRITE},
                     operand.bytes);
}

bool shortcut_offer(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                    uint64_t ticks, const struct injected_call *call) {
    if (!engine->runtime || !task->tracer->batches || event->reach != TRACEFMT_REACH_STOP)
        return false;
    struct offers *offers = &engine->runtime->offers;
    if (offers->end + sizeof(struct buffer_record) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_record *record = (void *)(offers->records + offers->end);
    *record = (struct buffer_record){
        .size = sizeof *record,
        .instruction = RUNTIME_SYSCALL,
        .ticks = engine->setup.checks_ticks ? ticks : BUFFER_ANY_TICKS,
        .pc = event->pc,
        .register_hash = event->register_hash,
        .number = event->number,
        .result = event->result,
    };
    size_t outputs = offers->outputs.count;
    bool accepted = event->kind == TRACEFMT_EVENT_SYSCALL;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        accepted = event->code == TRACEFMT_OPERAND ? add_operand(offers, record, event)
                                                   : add_answer(record, event);
    else if (call)
        accepted = accepted && add_piece(offers, record,
                                         (struct buffer_piece){0, sizeof *call, PIECE_CALL}, call);
    else
        for (size_t i = 0; accepted && i < event->effect_count; i++)
            accepted = add_effect(offers, record, task, &event->effects[i]);
    if (!accepted)
        offers->outputs.count = outputs;
    offers->end += accepted ? record->size : 0;
    tallies[TALLY_EVENTS_BUFFERED] += accepted;
    return accepted;
}

void shortcut_accept_output(struct engine *engine, shortcut_output_sink *sink, void *context) {
    if (!engine->runtime)
        return;
    engine->runtime->offers.output_sink = sink;
    engine->runtime->offers.output_context = context;
}

int buffer_hand_over_output(const struct buffer *buffer) {
    struct offers *offers = &buffer->runtime->offers;
    size_t done = 0;
    for (; done < offers->outputs.count && offers->outputs.items[done].offset < offers->served;
         done++) {
        const struct fetched_output *output = &offers->outputs.items[done];
        TRY(offers->output_sink(offers->output_context, output->number, &output->effect,
                                buffer->records + output->offset));
    }
    if (done > 0)
        vec_remove(&offers->outputs, 0, done);
    return 0;
}

void shortcut_keep_copies(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->offers.keeps_copies = true;
}

void shortcut_pause_at_end(struct engine *engine) {
    engine->runtime->offers.pause_at_end = true;
}

bool shortcut_pending(const struct engine *engine, uint64_t *number, uint64_t *ticks) {
    if (!engine->runtime || engine->runtime->offers.end == 0)
        return false;
    const struct offers *offers = &engine->runtime->offers;
    const struct buffer_record *record = (const void *)(offers->records + offers->served);
    *number = record->number;
    *ticks = record->ticks;
    return true;
}

void shortcut_withdraw(struct engine *engine) {
    if (!engine->runtime)
        return;
    struct offers *offers = &engine->runtime->offers;
    offers->served = offers->sent = offers->end = offers->pause_at_end = false;
}

static int apply_piece(struct task *task, const struct buffer_piece *piece) {
    const struct buffer *buffer = task->space->buffer;
    size_t offset = (const uint8_t *)(piece + 1) - buffer->runtime->offers.records;
    if (piece->kind == PIECE_FETCH)
        return memory_read_all(task, piece->address, buffer->records + offset, piece->size);
    if (piece->kind == PIECE_WRITE)
        return memory_write(task, piece->address, piece + 1, piece->size);
    int64_t result = inject_calls(task, (const void *)(piece + 1), 1);
    return result < 0 ? (int)result : 0;
}

/* Returns the next record if the task has come to it. */
static const struct buffer_record *find_reached(const struct task *task, unsigned instruction) {
    const struct offers *offers = &task->space->buffer->runtime->offers;
    const struct buffer_record *record = (const void *)(offers->records + offers->served);
    return offers->end > 0 && record->instruction == instruction &&
                   record->pc == task->registers.pc &&
                   record->register_hash == tracefmt_register_hash(&task->registers) &&
                   (record->ticks == task->ticks || record->ticks == BUFFER_ANY_TICKS)
               ? record
               : NULL;
}

int buffer_serve_operand(struct engine *engine, struct task *task, struct stop *stop) {
    const struct buffer_record *record = find_reached(task, TRACEFMT_OPERAND);
    if (!record)
        return 0;
    const struct buffer_piece *piece = (const void *)(record + 1);
    struct operand operand = {record->words[0], record->words[1],
                              record->size > sizeof *record ? piece + 1 : NULL};
    if (hot_places_note_fault(engine, task, operand.address))
        TRY(hot_places_close_windows(task));
    TRY(hot_places_open_windows(task));
    TRY(operand_replay(engine, task, operand));
    stop->kind = STOP_PAUSED;
    return buffer_collect(task, engine->runtime->offers.served + record->size);
}

int buffer_serve(struct task *task, struct stop *stop) {
    const struct offers *offers = &task->space->buffer->runtime->offers;
    struct tracefmt_registers *registers = &task->registers;
    bool is_call = stop->kind == STOP_SYSCALL;
    const struct buffer_record *record =
        is_call || stop->kind == STOP_INSTRUCTION
            ? find_reached(task, is_call ? RUNTIME_SYSCALL : stop->instruction.intercepted)
            : NULL;
    if (!record)
        return 0;
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        TRY(apply_piece(task, piece));
        at += piece_room(piece->size);
    }
    if (is_call) {
        registers->general[RAX] = record->result;
    } else {
        memcpy(registers->general, record->words, ANSWERED_REGISTERS * sizeof *record->words);
        registers->pc += stop->instruction.length;
    }
    stop->kind = STOP_PAUSED;
    return buffer_collect(task, offers->served + record->size);
}
