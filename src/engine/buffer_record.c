/* Tells the runtime what it may do while recording, and turns its records into events. */
#include "engine/buffer.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "engine/call_rules.h"
#include "engine/cpu.h"
#include "tracee/memory.h"

enum { MOST_PIECES = 8 };

int shortcut_start(struct engine *engine, struct task *task, shortcut_sink *sink, bool calls) {
    if (!engine->runtime)
        return 0;
    engine->runtime->sink = sink;
    int status = calls ? inject_leave_filter(task) : -ENOTSUP;
    if (status < 0)
        return status == -ESRCH ? status : 0;
    call_rules_build(engine->runtime->shared);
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

void shortcut_guard_file(struct engine *engine, ino_t inode, int change) {
    if (engine->runtime)
        engine->runtime->shared->guarded[inode % GUARD_SLOTS] += change;
}

void shortcut_stop_reads(struct engine *engine, ino_t inode) {
    if (engine->runtime)
        engine->runtime->shared->edited[inode % GUARD_SLOTS / 8] |= 1 << inode % 8;
}

void shortcut_stop_openings(struct engine *engine, ino_t inode) {
    if (!engine->runtime)
        return;
    engine->runtime->shared->watches_openings = true;
    engine->runtime->shared->watched[inode % GUARD_SLOTS / 8] |= 1 << inode % 8;
}

void shortcut_avoid_fifos(struct engine *engine) {
    if (engine->runtime)
        engine->runtime->shared->avoids_fifos = true;
}

void shortcut_know_file(struct engine *engine, const struct known_file *file) {
    if (engine->runtime)
        engine->runtime->shared->files[file->inode % KNOWN_FILES] = *file;
}

int shortcut_set_descriptors(struct engine *engine, struct task *task,
                             const struct descriptors *table, bool buffers_output) {
    if (!engine->runtime)
        return 0;
    uint16_t entries[RUNTIME_DESCRIPTOR_COUNT] = {0};
    for (size_t fd = 0; fd < table->entries.count && fd < RUNTIME_DESCRIPTOR_COUNT; fd++)
        if (table->entries.items[fd].stream)
            entries[fd] = buffers_output ? CLASS_STREAM : CLASS_NO_WRITES;
    return memory_write(task, task_low(task, RUNTIME_DESCRIPTORS), entries, sizeof entries);
}

void runtime_learn_cpuid(struct runtime *runtime, struct tracefmt_cpuid answer) {
    if (!cpu_leaf_has_subleaves(answer.leaf))
        answer.subleaf = ANY_SUBLEAF;
    if (runtime && runtime->shared->cpuid_count < MOST_CPUID_ANSWERS)
        runtime->shared->cpuid[runtime->shared->cpuid_count++] = answer;
}

static int hand_over(struct task *task, const struct buffer_record *record) {
    struct tracefmt_effect effects[MOST_PIECES];
    struct tracefmt_registers after;
    bool is_call = record->instruction == RUNTIME_SYSCALL;
    uint64_t last_call = task->space->buffer->data->registers.general[RAX];
    struct shortcut_event done = {.ticks = record->ticks,
                                  .precedes_opening =
                                      last_call == SYS_open || last_call == SYS_openat};
    struct tracefmt_event *event = &done.event;
    event->kind = is_call ? TRACEFMT_EVENT_SYSCALL : TRACEFMT_EVENT_INSTRUCTION;
    event->reach = TRACEFMT_REACH_STOP;
    event->pc = record->pc;
    event->register_hash = record->register_hash;
    event->code = is_call ? record->number : record->instruction;
    event->effects = effects;
    event->result = is_call ? record->result : 0;
    if (is_call || record->instruction == TRACEFMT_OPERAND)
        memcpy(event->arguments, record->words, sizeof event->arguments);
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        at += piece_room(piece->size);
        if (at > record->size || event->effect_count == MOST_PIECES)
            return buffer_damaged(task);
        if (piece->kind == PIECE_HOOK) {
            done.needs_hook = true;
            done.object = piece->address;
            continue;
        }
        struct tracefmt_effect *effect = &effects[event->effect_count++];
        *effect = (struct tracefmt_effect){
            .kind = piece->kind == PIECE_WRITE ? TRACEFMT_EFFECT_WRITE : TRACEFMT_EFFECT_ARGUMENT,
            .words = {piece->address},
            .data = piece + 1,
            .size = piece->size,
        };
        if (piece->kind == PIECE_OUTPUT)
            *effect = (struct tracefmt_effect){
                .kind = TRACEFMT_EFFECT_OUTPUT,
                .output = {0, piece->address, piece->size, XXH3_64bits(piece + 1, piece->size)},
            };
        if (piece->kind == PIECE_REGISTERS && piece->size == sizeof after) {
            event->registers = effect->data;
            after = *event->registers;
            memcpy(after.general, record->words, ANSWERED_REGISTERS * sizeof *after.general);
            after.pc += record->result;
            effect->kind = TRACEFMT_EFFECT_REGISTERS;
            effect->data = &after;
        }
    }
    if (event->effect_count && effects[event->effect_count - 1].kind == TRACEFMT_EFFECT_OUTPUT)
        done.output = &effects[event->effect_count - 1];
    tallies[TALLY_EVENTS_BUFFERED]++;
    return task->space->buffer->runtime->sink(task, &done);
}

int buffer_drain(struct task *task, uint64_t end) {
    if (end > RUNTIME_BUFFER_BYTES)
        return buffer_damaged(task);
    for (size_t at = 0; at < end;) {
        const struct buffer_record *record = (const void *)(task->space->buffer->records + at);
        if (record->size < sizeof *record || (at += record->size) > end)
            return buffer_damaged(task);
        TRY(hand_over(task, record));
    }
    return 0;
}
