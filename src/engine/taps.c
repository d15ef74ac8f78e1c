/* Translated code makes most notes. This file makes the same ones for an instruction that is
 * stepped, and takes back that of one which the task has stopped short of. */
#include "engine/taps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/code_map.h"
#include "engine/excursion.h"
#include "engine/shortcut.h"
#include "runtime/buffer.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "translate/taps.h"

_Static_assert(offsetof(struct buffer_record, number) == 32, "tap_code.S reads it");

enum { RECIPE_ROOM = TAP_SHARED_BYTES - TAP_RECIPES, LOG_ROOM = TAP_RECIPES - TAP_LOG };

struct placed_file {
    struct tapped_code code;
    struct taps *owner;
    const struct map *taps;
    uint64_t bias;
    struct map ids; /* By pc, plus one. */
};

struct placed_tap {
    struct tap *tap;
    tracee_address pc;
    uint32_t recipe;
};

struct taps {
    struct client client;
    struct engine *engine;
    const struct tap_reader *reader;
    uint8_t *memory;
    struct map files;              /* By their taps and bias. */
    VEC(struct placed_tap) placed; /* By id. */
    struct map recipes;            /* Their offsets, by their hash. */
    uint32_t recipe_bytes;
    bool lacks_room;
};

uint32_t tap_captures_add(struct tap_captures *captures, uint32_t source, int64_t addend,
                          uint32_t size, bool is_string) {
    uint32_t target = sizeof(struct tap_note) + captures->bytes;
    uint32_t room = (sizeof(struct tap_copy) + size + 15) & ~15U;
    if (size == 0 || size > TAP_MOST_NOTE_BYTES || target + room > TAP_MOST_NOTE_BYTES)
        return 0;
    vec_push(&captures->list, (struct tap_capture){source, target, size, is_string, addend});
    captures->bytes += room;
    return target;
}

static uint64_t *logged(const struct taps *taps) {
    return (uint64_t *)(taps->memory + TAP_LOGGED);
}

static struct tap_note *note_at(const struct taps *taps, uint64_t offset) {
    return (struct tap_note *)(taps->memory + TAP_LOG + offset);
}

static struct tap_recipe *recipe_at(const struct taps *taps, uint32_t offset) {
    return (struct tap_recipe *)(taps->memory + TAP_RECIPES + offset);
}

static void destroy(struct client *client) {
    struct taps *taps = (struct taps *)client;
    if (taps->memory)
        munmap(taps->memory, TAP_SHARED_BYTES);
    for (size_t i = 0; i < taps->files.capacity; i++) {
        struct placed_file *file = (void *)taps->files.slots[i].value;
        if (file)
            map_free(&file->ids);
        free(file);
    }
    map_free(&taps->files);
    map_free(&taps->recipes);
    vec_free(&taps->placed);
    free(taps);
}

/* For the task and its descendants. */
static int start_image(struct client *client, struct task *task) {
    struct taps *taps = (struct taps *)client;
    AUTO_CLOSE int fd = memfd_create("reprise-taps", MFD_CLOEXEC);
    void *memory = fd < 0 || ftruncate(fd, TAP_SHARED_BYTES)
                       ? MAP_FAILED
                       : mmap(NULL, TAP_SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_from_errno("cannot make room for the notes of calls");
    taps->memory = memory;
    memcpy(taps->memory + TAP_CODE, tap_code, RUNTIME_SIZE(tap_code));
    uint64_t start = task_low(task, LOW(USUAL_TAPS));
    int remote = inject_descriptor(task, fd, O_RDWR), rights = PROT_READ | PROT_WRITE;
    TRY(remote);
    struct injected_call calls[] = {
        {SYS_mmap, {start, TAP_SHARED_BYTES, rights, MAP_SHARED | MAP_FIXED, remote}},
        {SYS_mprotect, {start + TAP_CODE, PAGE_BYTES, PROT_READ | PROT_EXEC}},
        {SYS_mmap,
         {start + TAP_HEADS, TAP_END - TAP_HEADS, rights,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1}},
        {SYS_close, {remote}},
    };
    return (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
}

/* Most taps capture what some other does. */
static uint32_t need_recipe(struct taps *taps, const struct tap_captures *captures, uint64_t bias,
                            uint32_t on_return) {
    size_t size = sizeof(struct tap_recipe) + captures->list.count * sizeof(struct tap_capture);
    if (taps->recipe_bytes + size > RECIPE_ROOM) {
        taps->lacks_room = true;
        return 0;
    }
    struct tap_recipe *recipe = recipe_at(taps, taps->recipe_bytes);
    *recipe = (struct tap_recipe){sizeof(struct tap_note) + captures->bytes, captures->list.count,
                                  bias, on_return};
    for (size_t i = 0; i < captures->list.count; i++)
        recipe->captures[i] = captures->list.items[i];
    uint64_t key = XXH3_64bits(recipe, size), known;
    for (; (known = map_get(&taps->recipes, key)); key++)
        if (memcmp(recipe_at(taps, known), recipe, size) == 0)
            return known;
    map_put(&taps->recipes, key, taps->recipe_bytes);
    return (taps->recipe_bytes += size) - size;
}

static bool find_site(struct tapped_code *code, tracee_address pc, struct tap_site *site) {
    struct placed_file *file = (struct placed_file *)code;
    struct taps *taps = file->owner;
    struct tap *tap = map_get_pointer(file->taps, pc - file->bias);
    if (!tap)
        return false;
    if (!map_get(&file->ids, pc)) {
        uint32_t on_return = tap->on_return ? need_recipe(taps, tap->on_return, 0, 0) : 0;
        uint32_t recipe = need_recipe(taps, &tap->captures, file->bias, on_return);
        vec_push(&taps->placed, (struct placed_tap){tap, pc, recipe});
        map_put(&file->ids, pc, taps->placed.count);
    }
    site->id = map_get(&file->ids, pc) - 1;
    site->recipe = taps->placed.items[site->id].recipe;
    return !taps->lacks_room;
}

static const struct instrument *instrument_for(struct client *client,
                                               const struct mapping *mapping) {
    struct taps *taps = (struct taps *)client;
    uint64_t bias;
    const struct map *found = mapping && mapping->object
                                  ? taps->reader->find(taps->reader->context, mapping, &bias)
                                  : NULL;
    if (!found)
        return &untapped_instrument;
    uint64_t key = XXH3_64bits_withSeed(&bias, sizeof bias, (uintptr_t)found);
    struct placed_file *file;
    for (; (file = map_get_pointer(&taps->files, key)); key++)
        if (file->taps == found && file->bias == bias)
            return &file->code.instrument;
    file = alloc_zeroed(sizeof *file);
    *file = (struct placed_file){{tapped_instrument, find_site}, taps, found, .bias = bias};
    map_put_pointer(&taps->files, key, file);
    return &file->code.instrument;
}

/* ---- What tap_code.S does, for a task that is stopped ---- */

static tracee_address head_for(const struct task *task, tracee_address slot) {
    return task_low(task, LOW(USUAL_TAPS + TAP_HEADS)) + (slot & 0xfff8);
}

/* Returns its offset, or 0. */
static uint32_t find_slot(struct task *task, tracee_address address, struct tap_slot *slot) {
    tracee_address slots = task_low(task, LOW(USUAL_TAPS + TAP_SLOTS));
    uint32_t at = 0;
    memory_read(task, head_for(task, address), &at, sizeof at);
    for (; at && memory_read(task, slots + at, slot, sizeof *slot) == sizeof *slot; at = slot->next)
        if (slot->high == (uint32_t)(address >> 16))
            return at;
    return 0;
}

static bool watch_slot(struct task *task, tracee_address address, uint32_t recipe,
                       uint64_t argument) {
    tracee_address slots = task_low(task, LOW(USUAL_TAPS + TAP_SLOTS));
    struct tap_slot slot = {0}, keeper = {0};
    uint32_t at = find_slot(task, address, &slot);
    if (!at) {
        memory_read(task, slots, &keeper, sizeof keeper);
        at = keeper.high += sizeof slot;
        if (at > TAP_SLOT_BYTES - sizeof slot)
            return false;
        slot.high = address >> 16;
        memory_read(task, head_for(task, address), &slot.next, sizeof slot.next);
        memory_write(task, slots, &keeper, sizeof keeper);
        memory_write(task, head_for(task, address), &at, sizeof at);
    }
    slot.recipe = recipe;
    slot.argument = argument;
    return memory_write(task, slots + at, &slot, sizeof slot) == 0;
}

static void capture(struct task *task, struct tap_note *note, const struct tap_capture *capture) {
    struct tap_copy *copy = (void *)((char *)note + capture->target);
    uint64_t base;
    memcpy(&base, (char *)note + capture->source, sizeof base);
    memset(copy->bytes, 0, sizeof base);
    copy->size = memory_read(task, base + capture->addend, copy->bytes, capture->size);
    const uint8_t *zero = capture->is_string ? memchr(copy->bytes, 0, copy->size) : NULL;
    if (zero)
        copy->size = zero + 1 - copy->bytes;
}

static void add_note(struct taps *taps, struct task *task,
                     const struct tracefmt_registers *registers, uint32_t kind,
                     struct tap_site site, uint64_t argument) {
    const struct tap_recipe *recipe = recipe_at(taps, site.recipe);
    struct tap_note *note = note_at(taps, *logged(taps));
    *note = (struct tap_note){
        recipe->note_bytes, kind,
        site.recipe,        site.id,
        task->ticks,        .base = kind == TAP_REACHED ? recipe->bias : argument};
    shortcut_pending(taps->engine, &note->event, &(uint64_t){0});
    memcpy(note->general, registers->general, sizeof note->general);
    task_request(task, PTRACE_GETFPREGS, 0, &note->vectors);
    for (uint32_t i = 0; i < recipe->capture_count; i++)
        capture(task, note, &recipe->captures[i]);
    if (recipe->on_return)
        note->is_unwatched =
            !watch_slot(task, registers->general[RSP], recipe->on_return, argument);
    *logged(taps) += note->size;
}

static void note_arrival(struct taps *taps, struct task *task) {
    tracee_address pc = task->registers.pc;
    const struct instrument *instrument =
        instrument_for(&taps->client, space_find(task->space, pc));
    struct tap_site site;
    if (instrument != &untapped_instrument &&
        find_site((struct tapped_code *)instrument, pc, &site))
        add_note(taps, task, &task->registers, TAP_REACHED, site, task->registers.general[RDI]);
}

/* ---- Reading the log ---- */

/* `last` is the offset of the last note of a tap, or else the log's end. */
static int check_log(const struct taps *taps, const struct task *task, uint64_t *last) {
    uint64_t end = *logged(taps);
    bool is_sound = end <= LOG_ROOM;
    *last = end;
    for (uint64_t at = 0; is_sound && at < end; at += note_at(taps, at)->size) {
        const struct tap_note *note = note_at(taps, at);
        is_sound = note->size >= sizeof *note && note->size <= end - at &&
                   (note->kind != TAP_REACHED || note->id < taps->placed.count);
        *last = note->kind == TAP_REACHED ? at : *last;
    }
    if (taps->lacks_room)
        return error_hint(error_set(E2BIG, "too many different functions have been called"),
                          "give a pattern that matches fewer");
    return is_sound ? 0
                    : error_set(EFAULT, "the program has overwritten reprise's memory at %#lx",
                                task_low(task, LOW(USUAL_TAPS)));
}

/* Empties the log. The instruction of the note at offset `faulted`, if there is one, has. */
static void hand_over(struct taps *taps, uint64_t faulted) {
    const struct tap_reader *reader = taps->reader;
    for (uint64_t at = 0; at < *logged(taps); at += note_at(taps, at)->size) {
        const struct tap_note *note = note_at(taps, at);
        tracee_address slot = note->general[RSP] - (note->kind == TAP_ABANDONED) * sizeof slot;
        if (note->kind == TAP_REACHED)
            reader->reached(reader->context, taps->placed.items[note->id].tap, note, at == faulted);
        else
            reader->ended(reader->context, slot, note);
    }
    *logged(taps) = 0;
}

static int run_on(struct client *client, struct task *task, enum task_run_mode mode,
                  bool interruptible) {
    struct taps *taps = (struct taps *)client;
    tracee_address code = task_low(task, LOW(USUAL_TAPS + TAP_CODE));
    while (task->stop == TASK_SIGNALLED && signal_is_fault(&task->signal) &&
           task->signal.si_signo != SIGTRAP) {
        bool is_full = task->kernel.rip == code + (tap_full - tap_code);
        if (!is_full && task->kernel.rip != code + (tap_load - tap_code))
            break;
        if (is_full) {
            TRY(check_log(taps, task, &(uint64_t){0}));
            hand_over(taps, UINT64_MAX);
        }
        struct tracefmt_registers registers;
        registers_from_kernel(&registers, &task->kernel);
        registers.pc = code + ((is_full ? tap_emptied : tap_loaded) - tap_code);
        TRY(task_run(task, &registers, mode, interruptible));
        task->moved = true;
    }
    return 0;
}

static bool is_past_tap(const struct task *task, struct cache_address address) {
    const struct unit *unit = code_map_unit_at(task, address);
    return !unit /* The runtime has that instruction. */ ||
           taps_are_behind(unit, unit_offset(unit, address), task->registers.pc);
}

static void set_out(struct client *client, struct task *task, struct excursion *excursion) {
    struct taps *taps = (struct taps *)client;
    *logged(taps) = 0;
    if (is_past_tap(task, excursion->address))
        note_arrival(taps, task);
}

static bool has_stopped_at(const struct taps *taps, const struct task *task,
                           const struct excursion *excursion, const struct tap_note *note) {
    int reason = excursion->reason;
    if (reason == EXIT_LINK || reason == EXIT_LOOKUP || reason == EXIT_SERVED ||
        taps->placed.items[note->id].pc != task->registers.pc || note->ticks != task->ticks)
        return false;
    return is_past_tap(task, reason < EXIT_LOOKUP ? unit_address(excursion->unit, excursion->offset)
                                                  : (struct cache_address){task->kernel.rip});
}

static int come_back(struct client *client, struct task *task, const struct excursion *excursion) {
    struct taps *taps = (struct taps *)client;
    uint64_t last;
    TRY(check_log(taps, task, &last));
    if (last == *logged(taps) || !has_stopped_at(taps, task, excursion, note_at(taps, last))) {
        last = UINT64_MAX;
    } else if (task->stop != TASK_SIGNALLED || !signal_is_fault(&task->signal) ||
               task->signal.si_signo == SIGTRAP) {
        uint64_t next = last + note_at(taps, last)->size;
        if (next < *logged(taps)) { /* The same instruction's, which it will make again. */
            const struct tap_note *end = note_at(taps, next);
            watch_slot(task, end->general[RSP] - (end->kind == TAP_ABANDONED) * sizeof(uint64_t),
                       end->recipe, end->base);
        }
        *logged(taps) = last;
    }
    hand_over(taps, last);
    return 0;
}

static void before_step(struct client *client, struct task *task) {
    *logged((struct taps *)client) = 0;
    note_arrival((struct taps *)client, task);
}

/* The slot stays watched, which costs one idle note. */
static void after_step(struct client *client, struct task *task,
                       const struct tracefmt_registers *before, const struct stop *stop) {
    struct taps *taps = (struct taps *)client;
    bool has_stayed = task->registers.pc == before->pc;
    if (has_stayed && stop->kind == STOP_SIGNAL)
        *logged(taps) = 0;
    bool calls = instruction_is_call(&stop->instruction);
    struct tap_slot slot;
    if (task->registers.general[RSP] != before->general[RSP] &&
        (calls || stop->instruction.kind == INSTRUCTION_RETURN) &&
        find_slot(task, before->general[RSP] - calls * sizeof(uint64_t), &slot) &&
        slot.recipe < taps->recipe_bytes)
        add_note(taps, task, before, calls ? TAP_ABANDONED : TAP_RETURNED,
                 (struct tap_site){.recipe = slot.recipe}, slot.argument);
    hand_over(taps, has_stayed && stop->kind == STOP_FAULT ? 0 : UINT64_MAX);
}

void engine_set_taps(struct engine *engine, const struct tap_reader *reader) {
    struct taps *taps = alloc_zeroed(sizeof *taps);
    taps->client = (struct client){
        .instrument = &untapped_instrument,
        .start_image = start_image,
        .set_out = set_out,
        .come_back = come_back,
        .run_on = run_on,
        .stepped = after_step,
        .destroy = destroy,
        .stepping = before_step,
        .instrument_for = instrument_for,
    };
    taps->engine = engine;
    taps->reader = reader;
    taps->recipe_bytes = sizeof(struct tap_recipe); /* No recipe has the offset 0. */
    engine_set_client(engine, &taps->client);
}
