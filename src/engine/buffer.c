#include "engine/buffer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "engine/call_rules.h"
#include "tracee/memory.h"
#include "tracee/space.h"

enum {
    SHARED_OFFSET = RUNTIME_SHARED - LOW_RUNTIME,
    IMAGE_BYTES = LOW_ENGINE_DATA - LOW_RUNTIME,
    MOST_PIECES = 8,
    ANSWERED_REGISTERS = 4,
};
_Static_assert(SHARED_OFFSET + sizeof(struct runtime_shared) <= IMAGE_BYTES, "it must fit");

int buffer_create(struct engine *engine) {
    struct buffer *buffer = engine->buffer = alloc_zeroed(sizeof *buffer);
    buffer->records = alloc_zeroed(RUNTIME_BUFFER_BYTES);
    buffer->image_fd = memfd_create("reprise-runtime", MFD_CLOEXEC);
    uint8_t *image =
        buffer->image_fd < 0 || ftruncate(buffer->image_fd, IMAGE_BYTES)
            ? MAP_FAILED
            : mmap(NULL, IMAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->image_fd, 0);
    if (image == MAP_FAILED)
        return error_from_errno("cannot make room for the runtime");
    memcpy(image, runtime_image, RUNTIME_SIZE(runtime_image));
    buffer->shared = (struct runtime_shared *)(image + SHARED_OFFSET);
    buffer->shared->cpu = engine->setup.cpu;
    return 0;
}

void buffer_destroy(struct buffer *buffer) {
    if (!buffer)
        return;
    if (buffer->shared)
        munmap((uint8_t *)buffer->shared - SHARED_OFFSET, IMAGE_BYTES);
    release_descriptor(&buffer->image_fd);
    free(buffer->records);
    free(buffer);
}

int buffer_start_image(const struct buffer *buffer, struct task *task) {
    return inject_code_mapping(task, buffer->image_fd, LOW_RUNTIME, IMAGE_BYTES);
}

/* ---- Recording ---- */

int shortcut_start(struct engine *engine, struct task *task, shortcut_sink *sink, bool calls) {
    if (!engine->buffer)
        return 0;
    engine->buffer->sink = sink;
    int status = calls ? inject_leave_filter(task) : -ENOTSUP;
    if (status < 0)
        return status == -ESRCH ? status : 0;
    call_rules_build(engine->buffer->shared);
    engine->buffer->shared->buffers_calls = task->tracer->batches = true;
    /* The program may open its output streams anew, by name. */
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && !S_ISCHR(stream.st_mode))
            shortcut_guard_file(engine, stream.st_ino, 1);
    return 0;
}

void shortcut_stop_calls(struct engine *engine) {
    if (engine->buffer)
        engine->buffer->shared->buffers_calls = false;
}

void shortcut_guard_file(struct engine *engine, ino_t inode, int change) {
    if (engine->buffer)
        engine->buffer->shared->guarded[inode % GUARD_SLOTS] += change;
}

void shortcut_know_file(struct engine *engine, const struct known_file *file) {
    if (engine->buffer)
        engine->buffer->shared->files[file->inode % KNOWN_FILES] = *file;
}

int shortcut_set_descriptors(struct engine *engine, struct task *task,
                             const struct descriptors *table) {
    if (!engine->buffer)
        return 0;
    uint16_t entries[RUNTIME_DESCRIPTOR_COUNT] = {0};
    for (size_t fd = 0; fd < table->entries.count && fd < RUNTIME_DESCRIPTOR_COUNT; fd++)
        if (table->entries.items[fd].stream)
            entries[fd] = CLASS_NO_WRITES;
    return memory_write(task, RUNTIME_DESCRIPTORS, entries, sizeof entries);
}

void buffer_learn_cpuid(struct buffer *buffer, uint32_t subleaf, struct tracefmt_cpuid answer) {
    answer.subleaf = subleaf;
    if (buffer && buffer->shared->cpuid_count < MOST_CPUID_ANSWERS)
        buffer->shared->cpuid[buffer->shared->cpuid_count++] = answer;
}

static int complain_of_damage(const struct task *task) {
    return error_set(EFAULT, "thread %d has overwritten reprise's memory at %#x", task->tid,
                     RUNTIME_BUFFER);
}

static int hand_over(struct buffer *buffer, struct task *task, const struct buffer_record *record) {
    struct tracefmt_effect effects[MOST_PIECES];
    struct tracefmt_registers after;
    bool is_call = record->instruction == RUNTIME_SYSCALL;
    struct shortcut_event done = {.ticks = record->ticks};
    struct tracefmt_event *event = &done.event;
    event->kind = is_call ? TRACEFMT_EVENT_SYSCALL : TRACEFMT_EVENT_INSTRUCTION;
    event->reach = TRACEFMT_REACH_STOP;
    event->pc = record->pc;
    event->register_hash = record->register_hash;
    event->code = is_call ? record->number : record->instruction;
    event->effects = effects;
    if (is_call) {
        event->result = record->result;
        memcpy(event->arguments, record->words, sizeof event->arguments);
    }
    for (size_t at = sizeof *record; at < record->size;) {
        const struct buffer_piece *piece = (const void *)((const char *)record + at);
        at += piece_room(piece->size);
        if (at > record->size || event->effect_count == MOST_PIECES)
            return complain_of_damage(task);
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
        if (piece->kind == PIECE_REGISTERS && piece->size == sizeof after) {
            event->registers = effect->data;
            after = *event->registers;
            memcpy(after.general, record->words, ANSWERED_REGISTERS * sizeof *after.general);
            after.pc += record->result;
            effect->kind = TRACEFMT_EFFECT_REGISTERS;
            effect->data = &after;
        }
    }
    tallies[TALLY_EVENTS_BUFFERED]++;
    return buffer->sink(task, &done);
}

static int drain(struct buffer *buffer, struct task *task, uint64_t end) {
    if (end > RUNTIME_BUFFER_BYTES)
        return complain_of_damage(task);
    TRY(memory_read_all(task, RUNTIME_BUFFER, buffer->records, end));
    for (size_t at = 0; at < end;) {
        const struct buffer_record *record = (const void *)(buffer->records + at);
        if (record->size < sizeof *record || (at += record->size) > end)
            return complain_of_damage(task);
        TRY(hand_over(buffer, task, record));
    }
    return 0;
}

/* ---- Replay ---- */

static bool add_piece(struct buffer *buffer, struct buffer_record *record, struct buffer_piece head,
                      const void *bytes) {
    if (buffer->offered + record->size + piece_room(head.size) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    *piece = head;
    memcpy(piece + 1, bytes, head.size);
    record->size += piece_room(head.size);
    return true;
}

static bool add_effect(struct buffer *buffer, struct buffer_record *record, struct task *task,
                       const struct tracefmt_effect *effect) {
    if (effect->kind >= TRACEFMT_EFFECT_ARGUMENT)
        return true;
    uint64_t start = effect->write.address, end = start + effect->size;
    return effect->kind == TRACEFMT_EFFECT_WRITE && !effect->write.task && effect->size > 0 &&
           effect->size < RUNTIME_BUFFER_BYTES / 2 && end > start &&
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
    bool accepted = event->kind == TRACEFMT_EVENT_SYSCALL;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        accepted = add_answer(record, event);
    else if (call)
        accepted = accepted && add_piece(buffer, record,
                                         (struct buffer_piece){0, sizeof *call, PIECE_CALL}, call);
    else
        for (size_t i = 0; accepted && i < event->effect_count; i++)
            accepted = add_effect(buffer, record, task, &event->effects[i]);
    buffer->offered += accepted ? record->size : 0;
    tallies[TALLY_EVENTS_BUFFERED] += accepted;
    return accepted;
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

static int apply_piece(struct task *task, const struct buffer_piece *piece) {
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
    return buffer_collect(buffer, task, buffer->served + record->size);
}

/* ---- Both ---- */

int buffer_prepare(struct buffer *buffer, struct task *task, struct runtime_data *data) {
    if (task->tracer->is_live) {
        data->mode = task->next_call_stops ? RUNTIME_STOPPING : RUNTIME_RECORDING;
        return 0;
    }
    data->mode = buffer->pause_at_end ? RUNTIME_REPLAYING_TO_END : RUNTIME_REPLAYING;
    data->cursor = buffer->served;
    data->buffer_end = buffer->offered;
    size_t sent = buffer->sent;
    buffer->sent = buffer->offered;
    return memory_write(task, RUNTIME_BUFFER + sent, buffer->records + sent,
                        buffer->offered - sent);
}

int buffer_collect(struct buffer *buffer, struct task *task, uint64_t cursor) {
    if (task->tracer->is_live)
        return drain(buffer, task, cursor);
    if (cursor > buffer->offered)
        return complain_of_damage(task);
    buffer->served = cursor;
    if (cursor == buffer->offered)
        buffer->served = buffer->sent = buffer->offered = buffer->pause_at_end = false;
    return 0;
}
