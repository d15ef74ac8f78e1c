/* Tells the runtime what it may do while recording, and turns its records into events. */
#include "engine/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/common_lock.h"
#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "engine/call_rules.h"
#include "engine/cpu.h"
#include "tracee/memory.h"

static void describe_frames(struct runtime_shared *shared) {
    enum { KEYS_STATE = 9, TILE_DATA_STATE = 18 };
    uint64_t states = cpu_xcr0(), tiles = 1 << TILE_DATA_STATE;
    if (states == STATE_LEGACY)
        return;
    shared->may_have_tiles = states & tiles;
    shared->saved_components = states & ~tiles;
    shared->saved_state_bytes = cpu_answer(XSAVE_LEAF, states & tiles ? TILE_DATA_STATE : 0).ebx;
    shared->saved_keys_offset = cpu_answer(XSAVE_LEAF, KEYS_STATE).ebx;
}

int shortcut_prepare(struct engine *engine) {
    return engine->backend == &translated_backend ? runtime_create(engine) : 0;
}

int shortcut_start(struct engine *engine, struct task *task,
                   const struct shortcut_recorder *recorder, bool calls) {
    if (!engine->runtime)
        return 0;
    engine->runtime->recorder = recorder;
    int status = calls ? inject_leave_filter(task) : -ENOTSUP;
    if (status < 0)
        return status == -ESRCH ? status : 0;
    call_rules_build(engine->runtime->shared);
    if (engine->vdso == VDSO_KEPT)
        vdso_find_functions(engine->runtime->shared->vdso);
    if (!engine->setup.level) /* Under one, the trace's vector state is not the CPU's. */
        describe_frames(engine->runtime->shared);
    engine->runtime->shared->buffers_calls = task->tracer->batches = true;
    return 0;
}

void shortcut_stop_calls(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->shared->buffers_calls = false;
}

void shortcut_stop_call(struct engine *engine, int number) {
    if (engine->runtime)
        engine->runtime->shared->first_rule[number] = 0;
}

static bool locks_file(uint64_t number, const uint64_t *arguments) {
    int command = number == SYS_fcntl ? (int)arguments[1] : -1;
    return number == SYS_flock || command == F_SETLK || command == F_SETLKW ||
           command == F_OFD_SETLK || command == F_OFD_SETLKW;
}

void shortcut_note_call(struct engine *engine, uint64_t number, const uint64_t *arguments) {
    if (engine->runtime && locks_file(number, arguments))
        engine->runtime->shared->has_file_locks = true;
}

void shortcut_note_low_mark(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->shared->has_low_marks = true;
}

void shortcut_avoid_fifos(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->shared->avoids_fifos = true;
}

int shortcut_set_descriptors(struct engine *engine, struct task *task,
                             const struct descriptors *table, bool buffers_output) {
    if (!engine->runtime)
        return 0;
    uint32_t entries[RUNTIME_DESCRIPTOR_COUNT + 1] = {0};
    for (size_t fd = 0; fd < table->streams_end; fd++)
        if (table->entries.items[fd].stream)
            entries[MIN(fd, RUNTIME_DESCRIPTOR_COUNT)] =
                buffers_output && fd < RUNTIME_DESCRIPTOR_COUNT ? CLASS_STREAM : CLASS_NO_WRITES;
    return memory_write(task, task_low(task, RUNTIME_DESCRIPTORS), entries, sizeof entries);
}

void runtime_learn_cpuid(struct runtime *runtime, struct tracefmt_cpuid answer) {
    if (!cpu_leaf_has_subleaves(answer.leaf))
        answer.subleaf = ANY_SUBLEAF;
    if (runtime && runtime->shared->cpuid_count < MOST_CPUID_ANSWERS)
        runtime->shared->cpuid[runtime->shared->cpuid_count++] = answer;
}

/* For a piece of a handler's entry or return. Returns whether it makes sense. */
static bool describe_transfer(const struct buffer_record *record, const struct buffer_piece *piece,
                              struct tracefmt_effect *effect) {
    static const uint8_t kinds[] = {[PIECE_JUMP] = TRACEFMT_EFFECT_REGISTERS,
                                    [PIECE_VECTORS] = TRACEFMT_EFFECT_VECTOR_STATE,
                                    [PIECE_SIGINFO] = TRACEFMT_EFFECT_SIGINFO,
                                    [PIECE_FRAME] = TRACEFMT_EFFECT_WRITE};
    if (piece->kind >= ARRAY_LENGTH(kinds) || piece->address + sizeof(siginfo_t) > piece->size ||
        piece->address >= SAVED_STATE_ALIGNMENT)
        return false;
    uint8_t *bytes = (uint8_t *)(piece + 1) + piece->address;
    *effect = (struct tracefmt_effect){
        .kind = kinds[piece->kind],
        .words = {piece->kind == PIECE_FRAME ? record->words[SIGNAL_FRAME] : 0},
        .data = bytes,
        .size = piece->size - piece->address,
    };
    if (piece->kind == PIECE_VECTORS)
        memset(bytes + X87_POINTERS_OFFSET, 0, X87_POINTERS_SIZE);
    return piece->kind != PIECE_JUMP || effect->size == sizeof(struct tracefmt_registers);
}

int buffer_enter_handler(struct task *task, uint64_t call_offset) {
    const uint8_t *records = task->space->buffer->records;
    const struct buffer_record *record = (const void *)(records + call_offset + sizeof *record);
    if (call_offset + 2 * sizeof *record > RUNTIME_BUFFER_BYTES ||
        record->instruction != RUNTIME_SIGNAL)
        return buffer_damaged(task);
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        struct tracefmt_effect effect;
        at += piece_room(piece->size);
        if (!describe_transfer(record, piece, &effect))
            return buffer_damaged(task);
        if (piece->kind == PIECE_FRAME)
            TRY(memory_write(task, effect.write.address, effect.data, effect.size));
        else if (piece->kind == PIECE_VECTORS)
            TRY(task_set_vector_state(task, effect.data, effect.size));
        else if (piece->kind == PIECE_JUMP)
            memcpy(&task->registers, effect.data, sizeof task->registers);
    }
    return task_ptrace(task, PTRACE_SETSIGMASK, sizeof(uint64_t),
                       (void *)&record->words[SIGNAL_MASK]);
}

/* Kept from one record to the next, since clearing it would cost more than all the rest. */
struct handover {
    struct shortcut_event done;
    struct tracefmt_effect effects[MOST_PIECES + 1]; /* The recorder may add one. */
    struct tracefmt_registers after;
    struct tracefmt_repeat *repeats;
};

static bool take_piece(struct handover *handover, const struct buffer_record *record,
                       const struct buffer_piece *piece) {
    struct shortcut_event *done = &handover->done;
    if (piece->kind == PIECE_HOOK) {
        done->needs_hook = true;
        done->object = piece->address;
        return true;
    }
    struct tracefmt_effect *effect = &handover->effects[done->event.effect_count++];
    if (piece->kind >= PIECE_JUMP)
        return describe_transfer(record, piece, effect);
    effect->kind = piece->kind == PIECE_WRITE ? TRACEFMT_EFFECT_WRITE : TRACEFMT_EFFECT_ARGUMENT;
    memset(effect->words, 0, sizeof effect->words);
    effect->words[0] = piece->address;
    effect->data = piece + 1;
    effect->size = piece->size;
    memset(&effect->rest, 0, sizeof effect->rest);
    if (piece->kind == PIECE_OUTPUT) {
        *effect = (struct tracefmt_effect){
            .kind = TRACEFMT_EFFECT_OUTPUT,
            .output = {0, piece->address, piece->size, XXH3_64bits(piece + 1, piece->size)},
        };
        done->output = effect;
    } else if (piece->kind == PIECE_REGISTERS && piece->size == sizeof handover->after) {
        struct tracefmt_registers *after = &handover->after;
        done->event.registers = effect->data;
        *after = *done->event.registers;
        memcpy(after->general, record->words, ANSWERED_REGISTERS * sizeof *after->general);
        after->pc += record->result;
        effect->kind = TRACEFMT_EFFECT_REGISTERS;
        effect->data = after;
    }
    return true;
}

/* Returns false if the record makes no sense. */
static bool take_record(struct handover *handover, const struct buffer_record *record) {
    struct shortcut_event *done = &handover->done;
    struct tracefmt_event *event = &done->event;
    static const struct {
        uint8_t kind, reach;
    } forms[UINT8_MAX + 1] = {
        [RUNTIME_SIGNAL] = {TRACEFMT_EVENT_SIGNAL, TRACEFMT_REACH_NOWHERE},
        [RUNTIME_SPIN] = {TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_ARRIVAL},
        [RUNTIME_SLEEP] = {TRACEFMT_EVENT_SYSCALL_ENTRY, TRACEFMT_REACH_STOP},
        [RUNTIME_WAKING] = {TRACEFMT_EVENT_SYSCALL_EXIT, TRACEFMT_REACH_NOWHERE},
        [RUNTIME_SYSCALL] = {TRACEFMT_EVENT_SYSCALL, TRACEFMT_REACH_STOP},
    };
    uint8_t form = record->instruction;
    bool is_call = form >= RUNTIME_SLEEP;
    done->ticks = record->ticks;
    done->needs_hook = false;
    done->output = NULL;
    event->kind = forms[form].kind ?: TRACEFMT_EVENT_INSTRUCTION;
    event->reach = forms[form].kind ? forms[form].reach : TRACEFMT_REACH_STOP;
    event->arrivals = form == RUNTIME_SPIN;
    event->wall_ns = 0;
    event->pc = record->pc;
    event->register_hash = event->reach == TRACEFMT_REACH_NOWHERE ? 0 : record->register_hash;
    event->registers = NULL;
    event->code = is_call || form == RUNTIME_SIGNAL ? record->number
                  : form == RUNTIME_SPIN            ? 0
                                                    : form;
    event->result = is_call ? record->result : form == RUNTIME_SIGNAL ? TRACEFMT_SIGNAL_HANDLED : 0;
    event->effect_count = 0;
    if (is_call || record->instruction == TRACEFMT_OPERAND)
        memcpy(event->arguments, record->words, sizeof event->arguments);
    else
        memset(event->arguments, 0, sizeof event->arguments);
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        at += piece_room(piece->size);
        if (at > record->size || event->effect_count == MOST_PIECES ||
            !take_piece(handover, record, piece))
            return false;
    }
    return true;
}

/* Takes the repeats from `start` of the record just taken, and returns their size. */
static size_t take_repeats(struct handover *handover, const uint8_t *start, const uint8_t *end) {
    struct shortcut_event *done = &handover->done;
    const struct buffer_repeat *next = (const void *)start;
    size_t most = MIN((size_t)(end - start) / sizeof *next, MOST_REPEATS), count = 0;
    uint64_t ticks = done->ticks;
    for (; count < most && next->instruction == RUNTIME_REPEAT; ticks = next++->ticks)
        handover->repeats[count++] = (struct tracefmt_repeat){
            next->ticks - ticks, next->register_hash, {next->words[0], next->words[1]}};
    done->repeat_count = count;
    done->repeat_ticks = ticks - done->ticks;
    return count * sizeof *next;
}

int buffer_drain(struct task *task, uint64_t end) {
    const struct buffer *buffer = task->space->buffer;
    struct runtime *runtime = buffer->runtime;
    if (end <= runtime->drained || end > RUNTIME_BUFFER_BYTES)
        return end > RUNTIME_BUFFER_BYTES ? buffer_damaged(task) : 0;
    AUTO_LOGGING;
    uint64_t last_call = buffer->data->registers.general[RAX];
    struct tracefmt_repeat repeats[MOST_REPEATS];
    struct handover handover; /* Its effects are set as they are taken. */
    handover.repeats = repeats;
    handover.done = (struct shortcut_event){
        .repeats = repeats,
        .event.effects = handover.effects,
        .precedes_opening = last_call == SYS_open || last_call == SYS_openat,
        .turn = &runtime->turn,
    };
    size_t count = 0;
    for (size_t at = runtime->drained; at < end; count += 1 + handover.done.repeat_count) {
        const struct buffer_record *record = (const void *)(buffer->records + at);
        if (record->size < sizeof *record || (at += record->size) > end ||
            !take_record(&handover, record))
            return buffer_damaged(task);
        if (record->instruction == RUNTIME_SYSCALL && locks_file(record->number, record->words))
            runtime->shared->has_file_locks = true;
        at += take_repeats(&handover, buffer->records + at, buffer->records + end);
        TRY(runtime->recorder->take_event(task, &handover.done));
    }
    runtime->drained = end;
    tallies[TALLY_EVENTS_BUFFERED] += count;
    return 0;
}
