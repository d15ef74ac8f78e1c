#include "record/events/draft.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "engine/portable.h"
#include "engine/shortcut.h"
#include "record/events/indexer.h"
#include "record/events/observer.h"
#include "record/events/timing.h"
#include "snapshot/lap.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum { PIECE_BYTES = 256 << 10, MOST_BYTES_IN_MEMORY = 4 << 20 };

struct tracefmt_event *draft_begin(struct thread *thread, enum tracefmt_event_kind kind,
                                   enum tracefmt_reach reach) {
    struct draft *draft = &thread->recorder->draft;
    ASSERT(!draft->thread || draft->thread == thread);
    draft->thread = thread;
    debug_place.thread = thread->id;
    draft->effects.count = draft->data.count = draft->staged = 0;
    draft->registers = thread->task->registers;
    draft->event = (struct tracefmt_event){
        .kind = kind,
        .reach = reach,
        .task = thread->id,
        .pc = draft->registers.pc,
    };
    if (reach != TRACEFMT_REACH_NOWHERE) {
        draft->event.ticks = thread->task->ticks - thread->logged_ticks;
        draft->event.registers = &draft->registers;
        draft->event.register_hash = tracefmt_linear_hash(&draft->registers);
    }
    return &draft->event;
}

void draft_fail(struct recorder *recorder, int status) {
    struct tracefmt_error *failure = &recorder->draft.failure;
    if (status >= 0 || failure->code)
        return;
    failure->code = -status;
    snprintf(failure->message, sizeof failure->message, "%s", error_message());
}

void draft_add(struct recorder *recorder, struct tracefmt_effect effect, struct object *mapped) {
    struct draft *draft = &recorder->draft;
    ASSERT(draft->thread);
    if (effect.size)
        memcpy(vec_extend(&draft->data, effect.size), effect.data, effect.size);
    vec_push(&draft->effects, effect);
    if (effect.kind == TRACEFMT_EFFECT_REBIND)
        vec_each (lane, &recorder->lanes)
            shortcut_hold_back((*lane)->engine, NULL);
    if (mapped && mapped->is_mutable)
        recorder->lanes_are_tied |= lane_shares_object(draft->thread->lane, mapped, false);
    space_apply(draft->thread->task->space, &effect, mapped);
}

/* The last `size` bytes of the draft's data join the last effect, and go to disk if need be. */
static void keep_piece(struct recorder *recorder, size_t size) {
    struct draft *draft = &recorder->draft;
    struct tracefmt_effect *effect = &draft->effects.items[draft->effects.count - 1];
    if (!effect->rest.size && draft->data.count <= MOST_BYTES_IN_MEMORY) {
        effect->size += size;
        return;
    }
    draft->data.count -= size;
    if (recorder->writer && !draft->failure.code)
        tracefmt_writer_stage(recorder->writer, draft->staged,
                              draft->data.items + draft->data.count, size, &draft->failure);
    effect->rest.position = draft->staged - effect->rest.size;
    effect->rest.size += size;
    draft->staged += size;
}

void draft_extend(struct recorder *recorder, const void *bytes, size_t size) {
    memcpy(vec_extend(&recorder->draft.data, size), bytes, size);
    keep_piece(recorder, size);
}

/* Adds the effect, with the owner's memory as its data. */
static void add_with_memory(struct thread *owner, struct tracefmt_effect effect,
                            tracee_address address, tracee_address end) {
    struct draft *draft = &owner->recorder->draft;
    tracee_address at = address;
    for (size_t got = PIECE_BYTES; at < end && got == PIECE_BYTES; at += got) {
        size_t wanted = MIN(end - at, PIECE_BYTES);
        got = memory_read(owner->task, at, vec_extend(&draft->data, wanted), wanted);
        draft->data.count -= wanted - got;
        if (got && at == address)
            vec_push(&draft->effects, effect);
        if (got)
            keep_piece(owner->recorder, got);
    }
    effect.size = at - address;
    if (effect.size)
        space_apply(owner->task->space, &effect, NULL);
}

/* Replay cannot write through a view of outside memory, and keeps a copy only for debuggers. */
static void add_memory(struct thread *owner, tracee_address at, uint64_t size, bool only_outside) {
    uint32_t task = owner == owner->recorder->draft.thread ? 0 : owner->id;
    struct space *space = owner->task->space;
    for (uint64_t end = space_extent(space, at, at + size, 0), next; at < end; at = next) {
        const struct mapping *view;
        next = space_split_outside(space, at, end, &view);
        if (!view && !only_outside)
            add_with_memory(owner, EFFECT(WRITE, .write = {at, task}), at, next);
        else if (view && !view->object->is_device && (view->shared || !view->altered))
            add_with_memory(
                owner,
                EFFECT(OBJECT_WRITE, .change = {.object = view->object->id,
                                                .offset = view->offset + at - view->start}),
                at, next);
    }
}

void draft_memory(struct thread *owner, tracee_address address, uint64_t size) {
    add_memory(owner, address, size, false);
}

void draft_outside_memory(struct thread *owner, tracee_address address, uint64_t size) {
    add_memory(owner, address, size, true);
}

bool draft_store(struct thread *thread, tracee_address address, const void *bytes, size_t size) {
    if (!space_permits(thread->task->space, address, size, PROT_WRITE) ||
        memory_write(thread->task, address, bytes, size) < 0)
        return false;
    draft_memory(thread, address, size);
    return true;
}

void draft_output_memory(struct thread *thread, int stream, tracee_address address, uint64_t size) {
    const struct mapping *view;
    if (space_split_outside(thread->task->space, address, address + size, &view) < address + size ||
        view) {
        add_with_memory(thread, EFFECT(OUTPUT_DATA, .output.stream = stream), address,
                        address + size);
        return;
    }
    uint64_t hash, length = memory_hash(thread->task, address, size, &hash);
    DRAFT(thread->recorder, OUTPUT, .output = {stream, address, length, hash});
}

void draft_output_file(struct recorder *recorder, int stream, int fd, uint64_t size) {
    AUTO_FREE void *bytes = alloc_checked(malloc(MIN(size, PIECE_BYTES) + 1));
    DRAFT(recorder, OUTPUT_DATA, .output.stream = stream);
    for (ssize_t got = 1; size > 0 && got > 0; size -= got) {
        got = TEMP_FAILURE_RETRY(read(fd, bytes, MIN(size, PIECE_BYTES)));
        if (got < 0)
            draft_fail(recorder, error_from_errno("cannot read what the program sent as output"));
        else if (got > 0)
            draft_extend(recorder, bytes, got);
    }
}

void draft_registers(struct thread *thread) {
    DRAFT(thread->recorder, REGISTERS, .data = &thread->task->registers,
          .size = sizeof thread->task->registers);
}

int draft_vector_state(struct thread *thread) {
    uint8_t area[VECTOR_STATE_ROOM];
    size_t size;
    TRY(portable_get_vector_state(&thread->recorder->options->setup, thread->task, area, &size));
    memset(area + X87_POINTERS_OFFSET, 0, X87_POINTERS_SIZE);
    DRAFT(thread->recorder, VECTOR_STATE, .data = area, .size = size);
    return 0;
}

void draft_warn(struct recorder *recorder, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    uint64_t key = XXH3_64bits(text, strlen(text));
    if (map_get(&recorder->warnings_given, key))
        return;
    map_put(&recorder->warnings_given, key, true);
    log_message("warning: %s", text);
    DRAFT(recorder, NOTE, .data = text, .size = strlen(text));
}

/* If the run has come to need more of a CPU, the event says so. */
static int write_event(struct recorder *recorder, const struct tracefmt_event *event,
                       struct tracefmt_error *error) {
    cpu_features needs = engine_needs(recorder->engine);
    if (needs == recorder->draft.cpu_needs)
        return tracefmt_writer_append(recorder->writer, event, error);
    recorder->draft.cpu_needs = needs;
    AUTO_FREE struct tracefmt_effect *effects =
        alloc_zeroed((event->effect_count + 1) * sizeof *effects);
    for (size_t i = 0; i < event->effect_count; i++)
        effects[i] = event->effects[i];
    struct tracefmt_event noted = *event;
    noted.effects = effects;
    effects[noted.effect_count++] =
        (struct tracefmt_effect){.kind = TRACEFMT_EFFECT_CPU_NEEDS, .cpu_needs.features = needs};
    return tracefmt_writer_append(recorder->writer, &noted, error);
}

int draft_defer(struct recorder *recorder, int status) {
    if (status >= 0 || !recorder->defers_failures)
        return status;
    if (!recorder->cut_short_by)
        recorder->cut_short_by = alloc_printf("%s", error_message());
    if (recorder->writer)
        indexer_close_trace(recorder, false);
    return 0;
}

static int append(struct recorder *recorder, struct tracefmt_event *event) {
    struct tracefmt_error error;
    const struct tracefmt_error *failure = &recorder->draft.failure;
    if (failure->code)
        return error_from_trace(failure);
    TRY(procfs_check());
    DEBUG_LOG("an event of kind %d, code %lu, at %#lx", event->kind, event->code, event->pc);
    event->number = ++recorder->event_count;
    debug_place.event = event->number + 1;
    if (!recorder->writer)
        return 0;
    if (recorder->lap)
        TRY(lap_follow(recorder->lap, event));
    if (write_event(recorder, event, &error) < 0)
        return error_from_trace(&error);
    outline_add(&recorder->outline, event);
    return 0;
}

int draft_append(struct recorder *recorder, struct tracefmt_event *event) {
    return draft_defer(recorder, append(recorder, event));
}

int draft_repeat(struct recorder *recorder, const struct tracefmt_event *event,
                 const struct tracefmt_repeat *repeats, size_t count, uint64_t ticks) {
    struct tracefmt_error error;
    recorder->event_count += count;
    debug_place.event = recorder->event_count + 1;
    if (!recorder->writer)
        return 0;
    int status = recorder->lap ? lap_follow_repeats(recorder->lap, event, repeats, count) : 0;
    if (status < 0)
        return draft_defer(recorder, status);
    if (tracefmt_writer_repeat(recorder->writer, event, repeats, count, &error) < 0)
        return draft_defer(recorder, error_from_trace(&error));
    outline_repeat(&recorder->outline, count, ticks);
    return 0;
}

int draft_commit(struct recorder *recorder) {
    struct draft *draft = &recorder->draft;
    AUTO_LOGGING;
    if (draft->thread->call.phase != CALL_BUFFERED)
        timing_stamp_draft(recorder);
    size_t offset = 0;
    vec_each (effect, &draft->effects) {
        effect->data = effect->size ? draft->data.items + offset : NULL;
        offset += effect->size;
    }
    draft->event.effects = draft->effects.items;
    draft->event.effect_count = draft->effects.count;
    draft->thread->logged_ticks += draft->event.ticks;
    draft->thread->adrift = false;
    const struct thread *thread = draft->thread;
    draft->thread = NULL;
    TRY(draft_append(recorder, &draft->event));
    return observer_note_event(thread, &draft->event);
}

void draft_cut_trace_short(struct recorder *recorder, const char *cause) {
    if (!recorder->writer)
        return;
    recorder->cut_short_by =
        alloc_printf("the trace ends at event %lu, since %s", recorder->event_count, cause);
    log_message("warning: %s", recorder->cut_short_by);
    indexer_close_trace(recorder, false);
}

int draft_flush(struct recorder *recorder) {
    struct tracefmt_error error;
    if (recorder->writer && tracefmt_writer_flush(recorder->writer, &error) < 0)
        return draft_defer(recorder, error_from_trace(&error));
    return 0;
}

void draft_free(struct draft *draft) {
    vec_free(&draft->effects);
    vec_free(&draft->data);
}
