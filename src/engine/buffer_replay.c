/* Turns upcoming events into records for the runtime to serve. */
#include "engine/buffer.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "engine/backend.h"
#include "engine/baton.h"
#include "engine/cpu.h"
#include "engine/hot_places.h"
#include "engine/portable.h"
#include "syscall/effects.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "translate/spin.h"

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
    vec_push(&offers->outputs,
             (struct fetched_output){task->space, offers->thread, record->number, *effect, offset});
    return true;
}

/* Most calls write to the mapping that the last one did. */
static bool is_writable(struct offers *offers, struct space *space, uint64_t start, uint64_t end) {
    if (space == offers->written_space && start >= offers->written.start &&
        end <= offers->written.end)
        return true;
    const struct mapping *mapping = space_find(space, start);
    if (mapping && (mapping->protection & PROT_WRITE) && end <= mapping->end) {
        offers->written_space = space;
        offers->written = (struct range){mapping->start, mapping->end};
        return true;
    }
    return space_extent(space, start, end, PROT_WRITE) == end;
}

/* xrstor would fault for much that the kernel only refuses. */
static bool add_vectors(struct offers *offers, struct buffer_record *record,
                        const struct tracefmt_effect *effect) {
    static const uint8_t zeros[SAVE_HEADER_END - XCOMP_BV_OFFSET];
    const uint8_t *area = effect->data;
    uint64_t in_use;
    uint32_t mxcsr;
    if (effect->size < SAVE_HEADER_END)
        return false;
    memcpy(&in_use, area + XSTATE_BV_OFFSET, sizeof in_use);
    memcpy(&mxcsr, area + MXCSR_OFFSET, sizeof mxcsr);
    size_t size =
        MAX(save_layout_bytes(&offers->layout, in_use & offers->loadable_states), SAVE_HEADER_END);
    size_t start = offers->end + record->size + sizeof(struct buffer_piece);
    size_t padding = -start % SAVED_STATE_ALIGNMENT;
    if ((in_use & ~offers->loadable_states) || size > effect->size || mxcsr > COMMON_MXCSR_MASK ||
        memcmp(area + XCOMP_BV_OFFSET, zeros, sizeof zeros) != 0 ||
        !add_piece(offers, record, (struct buffer_piece){padding, padding + size, PIECE_VECTORS},
                   NULL))
        return false;
    memcpy(offers->records + start + padding, area, size);
    return true;
}

static bool add_jump(struct offers *offers, struct buffer_record *record,
                     const struct tracefmt_effect *effect) {
    struct tracefmt_registers registers;
    memcpy(&registers, effect->data, sizeof registers);
    return !(registers.flags & FLAG_TRAP) &&
           add_piece(offers, record, (struct buffer_piece){0, sizeof registers, PIECE_JUMP},
                     &registers);
}

static bool add_effect(struct offers *offers, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    if (effect->kind == TRACEFMT_EFFECT_OUTPUT)
        return add_output(offers, record, task, effect);
    if (effect->kind != TRACEFMT_EFFECT_WRITE)
        return effect_layout(effect->kind)->role == EFFECT_ONLY_INFORMS;
    uint64_t start = effect->write.address, end = start + effect->size;
    return !effect->write.task && effect->size > 0 && !effect->rest.size &&
           effect->size < RUNTIME_BUFFER_BYTES / 2 && end > start &&
           is_writable(offers, task->space, start, end) &&
           add_piece(offers, record, (struct buffer_piece){start, effect->size, PIECE_WRITE},
                     effect->data);
}

/* For the entry of a handler, or its return. */
static bool add_transfer(struct offers *offers, struct buffer_record *record, struct task *task,
                         const struct tracefmt_event *event) {
    bool accepted = offers->loadable_states;
    for (size_t i = 0; accepted && i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_VECTOR_STATE)
            accepted = add_vectors(offers, record, effect);
        else if (effect->kind == TRACEFMT_EFFECT_REGISTERS)
            accepted = add_jump(offers, record, effect);
        else
            accepted =
                effect->kind != TRACEFMT_EFFECT_OUTPUT && add_effect(offers, record, task, effect);
    }
    return accepted;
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

/* Whether every translation of the event's instruction calls the runtime. */
static bool is_spin(struct engine *engine, struct task *task, const struct tracefmt_event *event) {
    struct offers *offers = &engine->runtime->offers;
    uint64_t key = event->pc ^ (uint64_t)task->tid << 48;
    if (event->kind != TRACEFMT_EVENT_PREEMPTION || event->reach != TRACEFMT_REACH_ARRIVAL ||
        event->arrivals != 1 || !event->ticks || !offers->accepts_spins)
        return false;
    if (map_get(&offers->known_spins, key))
        return true;
    const struct mapping *mapping = space_find(task->space, event->pc);
    uint8_t bytes[SPIN_BYTES];
    struct instruction head;
    if (!mapping || !mapping->object || mapping->shared || (mapping->protection & PROT_WRITE))
        return false;
    size_t size = memory_read(task, event->pc, bytes, sizeof bytes);
    instruction_decode(&head, event->pc, bytes, size);
    if (!spin_find(&head, bytes, size))
        return false;
    map_put(&offers->known_spins, key, true);
    return true;
}

/* The kind of record that stands for the event, or 0. */
static unsigned form_of(struct engine *engine, struct task *task,
                        const struct tracefmt_event *event) {
    if (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT && event->reach == TRACEFMT_REACH_NOWHERE)
        return engine->runtime->offers.end ? RUNTIME_WAKING : 0;
    if (event->reach != TRACEFMT_REACH_STOP)
        return is_spin(engine, task, event) ? RUNTIME_SPIN : 0;
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        return RUNTIME_SLEEP;
    return event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_INSTRUCTION
               ? RUNTIME_SYSCALL
               : 0;
}

static bool add_event(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                      uint64_t ticks, const struct injected_call *call) {
    struct offers *offers = &engine->runtime->offers;
    unsigned form = form_of(engine, task, event);
    if (!form || (call && form != RUNTIME_SYSCALL))
        return false;
    struct buffer_record *record = (void *)(offers->records + offers->end);
    /* The words are left alone: whoever needs some sets them. */
    record->size = sizeof *record;
    record->instruction = form;
    offers->thread = event->task;
    record->ticks = engine->setup.checks_ticks ? ticks : BUFFER_ANY_TICKS;
    record->pc = event->pc;
    record->register_hash = event->register_hash;
    record->number = event->number;
    record->result = event->result;
    size_t outputs = offers->outputs.count;
    bool accepted = true;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        accepted = event->code == TRACEFMT_OPERAND ? add_operand(offers, record, event)
                                                   : add_answer(record, event);
    else if (form == RUNTIME_SYSCALL && event->code == SYS_rt_sigreturn)
        accepted = add_transfer(offers, record, task, event);
    else if (call)
        accepted =
            add_piece(offers, record, (struct buffer_piece){0, sizeof *call, PIECE_CALL}, call);
    else
        for (size_t i = 0; accepted && i < event->effect_count; i++)
            accepted = add_effect(offers, record, task, &event->effects[i]);
    if (!accepted)
        offers->outputs.count = outputs;
    else
        offers->latest = offers->end;
    offers->end += accepted ? record->size : 0;
    offers->has_spins |= accepted && form == RUNTIME_SPIN;
    return accepted;
}

/* No code runs between the call and the signal, so one record does for both. */
static bool offer_signal(struct offers *offers, struct task *task,
                         const struct tracefmt_event *event) {
    struct buffer_record *record = (void *)(offers->records + offers->latest);
    uint32_t size = record->size;
    if (offers->end != offers->latest + size || !offers->end || task != offers->last ||
        record->instruction != RUNTIME_SYSCALL || event->result != TRACEFMT_SIGNAL_HANDLED)
        return false;
    offers->end = offers->latest;
    bool accepted = add_transfer(offers, record, task, event);
    if (!accepted)
        record->size = size;
    offers->end += record->size;
    return accepted;
}

static bool can_hand_over(struct engine *engine, struct task *task) {
    struct runtime *runtime = engine->runtime;
    return !engine->client->instrument && runtime->offers.handovers < MOST_TURNS - 1 &&
           baton_seat(runtime, runtime->offers.last) && baton_seat(runtime, task);
}

bool shortcut_offer(struct engine *engine, struct task *task, const struct tracefmt_event *event,
                    uint64_t ticks, const struct injected_call *call) {
    if (!engine->runtime || !task->tracer->batches)
        return false;
    struct offers *offers = &engine->runtime->offers;
    if (event->kind == TRACEFMT_EVENT_SIGNAL && event->reach == TRACEFMT_REACH_NOWHERE)
        return offer_signal(offers, task, event);
    struct buffer_record *record = (void *)(offers->records + offers->end);
    if (call || offers->end == 0)
        offers->written_space = NULL;
    bool hands_over = offers->end && task != offers->last;
    if (offers->end + 2 * sizeof *record > RUNTIME_BUFFER_BYTES ||
        (hands_over && !can_hand_over(engine, task)))
        return false;
    offers->end += hands_over ? sizeof *record : 0;
    if (!add_event(engine, task, event, ticks, call)) {
        offers->end -= hands_over ? sizeof *record : 0;
        return false;
    }
    offers->last = task;
    if (!hands_over)
        return true;
    *record = (struct buffer_record){
        .size = sizeof *record, .instruction = RUNTIME_HANDOVER, .number = task->seat};
    offers->handovers++;
    if (!map_get(&offers->known_successors, task->seat))
        vec_push(&offers->successors, task);
    map_put(&offers->known_successors, task->seat, true);
    return true;
}

void shortcut_accept_spins(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->offers.accepts_spins = !engine->client->instrument;
}

void shortcut_set_reach(struct engine *engine, uint64_t ticks) {
    engine->runtime->offers.reach = (int64_t)MIN(ticks, ENDLESS_BUDGET / RUNTIME_BUDGETS);
}

size_t shortcut_room_for_repeats(const struct engine *engine) {
    size_t room = RUNTIME_BUFFER_BYTES - engine->runtime->offers.end;
    return MIN(room / sizeof(struct buffer_repeat), MOST_REPEATS);
}

uint64_t shortcut_offer_repeats(struct engine *engine, const struct tracefmt_repeat *repeats,
                                size_t count) {
    struct offers *offers = &engine->runtime->offers;
    const struct buffer_record *first = (const void *)(offers->records + offers->latest);
    struct buffer_repeat *next = (void *)(offers->records + offers->end);
    uint64_t ticks = 0, first_ticks = first->ticks;
    for (size_t i = 0; i < count; i++, next++) {
        ticks += repeats[i].ticks;
        next->size = sizeof *next;
        next->instruction = RUNTIME_REPEAT;
        next->distance = (const char *)next - (const char *)first;
        next->ticks = first_ticks == BUFFER_ANY_TICKS ? first_ticks : first_ticks + ticks;
        next->register_hash = repeats[i].register_hash;
        memcpy(next->words, repeats[i].words, sizeof next->words);
    }
    offers->end += count * sizeof *next;
    return ticks;
}

static const struct buffer_record *next_as_stored(const struct offers *offers) {
    return (const void *)(offers->records + offers->served);
}

/* The same, but a repeat is spelt out. */
static const struct buffer_record *next_record(struct offers *offers) {
    const struct buffer_repeat *repeat = (const void *)next_as_stored(offers);
    if (repeat->instruction != RUNTIME_REPEAT)
        return next_as_stored(offers);
    const struct buffer_record *first = (const void *)((const char *)repeat - repeat->distance);
    struct repeated_record *whole = memcpy(&offers->spelt_out, first, first->size);
    whole->head.ticks = repeat->ticks;
    whole->head.register_hash = repeat->register_hash;
    whole->head.number += (repeat->distance - first->size) / sizeof *repeat + 1;
    memcpy(whole->words, repeat->words, sizeof whole->words);
    return &whole->head;
}

void shortcut_accept_output(struct engine *engine, shortcut_output_sink *sink, void *context) {
    if (!engine->runtime)
        return;
    engine->runtime->offers.output_sink = sink;
    engine->runtime->offers.output_context = context;
}

int buffer_hand_over_output(struct offers *offers) {
    size_t done = 0;
    for (; done < offers->outputs.count && offers->outputs.items[done].offset < offers->served;
         done++) {
        const struct fetched_output *output = &offers->outputs.items[done];
        TRY(offers->output_sink(offers->output_context, output->thread, output->number,
                                &output->effect, output->space->buffer->records + output->offset));
    }
    if (done > 0)
        vec_remove(&offers->outputs, 0, done);
    return 0;
}

void shortcut_keep_copies(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->offers.keeps_copies = true;
}

void shortcut_accept_signals(struct engine *engine) {
    struct offers *offers = engine->runtime ? &engine->runtime->offers : NULL;
    if (!offers || offers->has_asked_cpu)
        return;
    offers->has_asked_cpu = true;
    uint64_t states = cpu_xcr0();
    if (states == STATE_LEGACY || portable_converts(&engine->setup) || engine->client->instrument)
        return;
    offers->loadable_states = states & STATE_FIXED_SIZE;
    offers->layout = cpu_save_layout();
}

void shortcut_pause_at_end(struct engine *engine) {
    engine->runtime->offers.pause_at_end = true;
}

bool shortcut_pending(const struct engine *engine, uint64_t *number, uint64_t *ticks) {
    if (!engine->runtime || engine->runtime->offers.end == 0)
        return false;
    const struct buffer_record *record = next_record(&engine->runtime->offers);
    bool changes_task = record->instruction == RUNTIME_HANDOVER;
    *number = record[changes_task].number;
    *ticks = changes_task ? BUFFER_ANY_TICKS : record->ticks;
    return true;
}

void shortcut_withdraw(struct engine *engine) {
    if (engine->runtime)
        buffer_clear_offers(engine->runtime);
}

static int apply_piece(struct task *task, const struct buffer_piece *piece) {
    const struct buffer *buffer = task->space->buffer;
    size_t offset = (const uint8_t *)(piece + 1) - buffer->runtime->offers.records;
    if (piece->kind == PIECE_FETCH)
        return memory_read_all(task, piece->address, buffer->records + offset, piece->size);
    if (piece->kind == PIECE_WRITE)
        return memory_write(task, piece->address, piece + 1, piece->size);
    if (piece->kind == PIECE_VECTORS)
        return task_set_vector_state(task, (const uint8_t *)(piece + 1) + piece->address,
                                     piece->size - piece->address);
    if (piece->kind == PIECE_JUMP) {
        memcpy(&task->registers, piece + 1, sizeof task->registers);
        return 0;
    }
    int64_t result = inject_calls(task, (const void *)(piece + 1), 1);
    return result < 0 ? (int)result : 0;
}

static int apply_pieces(struct task *task, const struct buffer_record *record) {
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        TRY(apply_piece(task, piece));
        at += piece_room(piece->size);
    }
    return 0;
}

/* Returns the next record if the task has come to it. */
static const struct buffer_record *find_reached(const struct task *task, unsigned instruction) {
    struct runtime *runtime = task->space->buffer->runtime;
    if (runtime->offers.end == 0)
        return NULL;
    const struct buffer_record *record = next_record(&runtime->offers);
    unsigned wanted = record->instruction == RUNTIME_SLEEP ? RUNTIME_SYSCALL : record->instruction;
    return wanted == instruction && record->pc == task->registers.pc &&
                   record->register_hash ==
                       tracefmt_event_hash(runtime->shared->intercepts, &task->registers) &&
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
    if (record->instruction == RUNTIME_SYSCALL) {
        registers->general[RAX] = record->result;
    } else if (!is_call) {
        memcpy(registers->general, record->words, ANSWERED_REGISTERS * sizeof *record->words);
        registers->pc += stop->instruction.length;
    }
    TRY(apply_pieces(task, record));
    stop->kind = STOP_PAUSED;
    return buffer_collect(task, offers->served + next_as_stored(offers)->size);
}

int buffer_serve_turns(struct stop *stop) {
    const struct runtime *runtime = stop->task->space->buffer->runtime;
    const struct offers *offers = &runtime->offers;
    int has_served = 0;
    for (; offers->end > 0; has_served = 1) {
        const struct buffer_record *record = next_as_stored(offers);
        if (record->instruction == RUNTIME_HANDOVER) {
            if (record->number >= SEATS || !runtime->seated[record->number])
                return buffer_damaged(stop->task);
            stop->task = runtime->seated[record->number];
        } else if (record->instruction == RUNTIME_WAKING) {
            TRY(apply_pieces(stop->task, record));
            stop->task->registers.general[RAX] = record->result;
        } else if (!find_reached(stop->task, RUNTIME_SPIN)) {
            break;
        }
        TRY(buffer_collect(stop->task, offers->served + record->size));
    }
    return has_served;
}
