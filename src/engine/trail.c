/* A note stands for a whole stretch. An excursion can begin and end in the middle of one, so this
 * file cuts the first and the last to the pieces that ran. */
#include "engine/trail.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/worker.h"
#include "engine/code_map.h"
#include "engine/excursion.h"
#include "tracee/inject.h"
#include "tracee/space.h"

enum {
    TRAIL_BYTES = TRAIL_END - TRAIL_IDS,
    HALF_ROOM = TRAIL_HALF_BYTES - PAGE_BYTES,
    PIECE_TAG = TRAIL_UNIT_TAGS,
};

struct trail {
    struct client client;
    const struct trail_reader *reader;
    uint8_t *memory; /* All tasks share it, since one runs at a time. */
    uint64_t start, half,
        cursor; /* Addresses in the task: of the ids, the half being filled, and in it. */

    /* While the task fills one half, the worker has the other, and all that follows. */
    struct worker *worker;
    struct trail_notes full;
    tracee_address
        entered_at; /* The pc at which the first stretch began, if that is in its middle. */
    bool is_damaged;
    struct trail_table tables[1 << (32 - TRAIL_INDEX_BITS)];
    VEC(uint32_t) tags_in_use;
};

/* What the reader has made of each of a unit's stretches. */
struct descriptions {
    VEC(void *) of;
};

static void release_descriptions(void *state) {
    vec_free(&((struct descriptions *)state)->of);
}

static void destroy(struct client *client) {
    struct trail *trail = (struct trail *)client;
    worker_destroy(trail->worker);
    if (trail->memory)
        munmap(trail->memory, TRAIL_BYTES);
    vec_free(&trail->tags_in_use);
    free(trail);
}

/* Maps the trail into the task, for it and its descendants. */
static int start_image(struct client *client, struct task *task) {
    struct trail *trail = (struct trail *)client;
    AUTO_CLOSE int fd = memfd_create("reprise-trail", MFD_CLOEXEC);
    void *memory = fd < 0 || ftruncate(fd, TRAIL_BYTES)
                       ? MAP_FAILED
                       : mmap(NULL, TRAIL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return error_from_errno("cannot make room for the profile's counts");
    trail->memory = memory;
    uint64_t start = task_low(task, LOW(TRAIL_IDS));
    int remote = inject_descriptor(task, fd, O_RDWR);
    TRY(remote);
    struct injected_call calls[] = {
        {SYS_mmap, {start, TRAIL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, remote}},
        {SYS_mprotect, {start + HALF_ROOM, PAGE_BYTES, PROT_NONE}},
        {SYS_mprotect, {start + TRAIL_HALF_BYTES + HALF_ROOM, PAGE_BYTES, PROT_NONE}},
        {SYS_close, {remote}},
    };
    return (int)inject_calls(task, calls, ARRAY_LENGTH(calls));
}

static struct stretch stretch_of(const struct unit *unit, const struct unit_stretch *kept) {
    return (struct stretch){kept->pc, unit->memory + kept->shapes, kept->count, kept->exit,
                            kept->target};
}

/* Returns its unit, or NULL if no translation can have written the id. */
static struct unit *find_stretch(struct trail *trail, const struct task *task, uint32_t id,
                                 struct stretch *stretch) {
    uint32_t tag = id >> TRAIL_INDEX_BITS, index = id % (1 << TRAIL_INDEX_BITS);
    struct unit *unit =
        tag < TRAIL_UNIT_TAGS
            ? code_map_unit_at(task, trail_unit_base(task->space->layout.block, tag))
            : NULL;
    if (!unit || index >= trail_stretches(unit).count) {
        trail->is_damaged = true;
        return NULL;
    }
    *stretch = stretch_of(unit, &trail_stretches(unit).items[index]);
    return unit;
}

bool trail_describe(const struct trail_notes *notes, uint32_t id) {
    const struct trail_reader *reader = notes->trail->reader;
    struct stretch stretch;
    struct unit *unit = find_stretch(notes->trail, notes->task, id, &stretch);
    if (!unit)
        return false;
    static const struct attachment_kind kind = {sizeof(struct descriptions), release_descriptions};
    struct descriptions *described = unit_attachment(unit, &kind);
    size_t added = trail_stretches(unit).count - described->of.count;
    memset(vec_extend(&described->of, added), 0, added * sizeof(void *));
    struct trail_table *table = &notes->trail->tables[id >> TRAIL_INDEX_BITS];
    if (table->count == 0)
        vec_push(&notes->trail->tags_in_use, id >> TRAIL_INDEX_BITS);
    *table = (struct trail_table){described->of.items, described->of.count};
    void **known = &described->of.items[id % (1 << TRAIL_INDEX_BITS)];
    if (!*known)
        *known = reader->describe(reader->context, notes->task, &stretch);
    return true;
}

/* The tables are good for one task, and until its units change. */
static void hand_over(struct trail *trail, struct trail_notes notes) {
    notes.trail = trail;
    notes.tables = trail->tables;
    trail->reader->follow(trail->reader->context, &notes);
    while (trail->tags_in_use.count > 0)
        trail->tables[trail->tags_in_use.items[--trail->tags_in_use.count]].count = 0;
}

static void hand_over_piece(struct trail *trail, struct task *task, const struct stretch *piece,
                            tracee_address stack) {
    if (piece->count == 0)
        return;
    void *described = trail->reader->describe(trail->reader->context, task, piece);
    trail->tables[PIECE_TAG] = (struct trail_table){&described, 1};
    hand_over(trail, (struct trail_notes){task, 1, &(uint32_t){PIECE_TAG << TRAIL_INDEX_BITS},
                                          .stacks = &stack});
    trail->tables[PIECE_TAG] = (struct trail_table){0};
}

/* How many of the stretch's instructions lie before `pc`. */
static size_t count_before(const struct stretch *stretch, tracee_address pc) {
    size_t count = 0;
    for (tracee_address at = stretch->pc; at < pc && count < stretch->count; count++)
        at += stretch->shapes[count] & SHAPE_LENGTH;
    return count;
}

/* For an excursion's first stretch. */
static void cut_to_entry(struct trail *trail, struct stretch *stretch) {
    if (!trail->entered_at)
        return;
    size_t skipped = count_before(stretch, trail->entered_at);
    stretch->pc = trail->entered_at;
    stretch->shapes += skipped;
    stretch->count -= skipped;
    trail->entered_at = 0;
}

static struct trail_notes notes_so_far(struct trail *trail, struct task *task) {
    uint64_t offset = trail->half - trail->start, used = trail->cursor - trail->half;
    trail->is_damaged |= used > HALF_ROOM;
    return (struct trail_notes){
        .task = task,
        .dialect = code_map_edition(task),
        .count = trail->is_damaged ? 0 : used / sizeof(uint32_t),
        .ids = (const uint32_t *)(trail->memory + offset),
        .stacks = (const uint64_t *)(trail->memory + (TRAIL_STACKS - TRAIL_IDS) + 2 * offset),
    };
}

static void hand_over_notes(struct trail *trail, struct trail_notes notes) {
    struct stretch first;
    if (trail->entered_at && notes.count > 0 &&
        find_stretch(trail, notes.task, *notes.ids, &first)) {
        cut_to_entry(trail, &first);
        hand_over_piece(trail, notes.task, &first, *notes.stacks++);
        notes.ids++;
        notes.count--;
    }
    hand_over(trail, notes);
}

static void hand_over_full(void *context) {
    struct trail *trail = context;
    hand_over_notes(trail, trail->full);
}

static bool has_filled_half(const struct trail *trail, const struct task *task) {
    uint64_t end = trail->half + HALF_ROOM;
    return task->stop == TASK_SIGNALLED && task->signal.si_signo == SIGSEGV &&
           signal_is_fault(&task->signal) && (uintptr_t)task->signal.si_addr == end &&
           task->kernel.r10 == end;
}

static int run_on(struct client *client, struct task *task, enum task_run_mode mode,
                  bool interruptible) {
    struct trail *trail = (struct trail *)client;
    while (has_filled_half(trail, task)) {
        trail->cursor = task->kernel.r10;
        trail->full = notes_so_far(trail, task);
        trail->half = trail->start + (trail->half == trail->start ? TRAIL_HALF_BYTES : 0);
        struct tracefmt_registers reached;
        registers_from_kernel(&reached, &task->kernel);
        reached.general[R10] = trail->half;
        worker_start(trail->worker);
        int status = task_run(task, &reached, mode, interruptible);
        worker_wait(trail->worker);
        TRY(status);
        task->moved = true;
    }
    return 0;
}

/* The last stretch of the run whose code contains `offset`, which has all of its instructions. */
static const struct unit_stretch *find_run(const struct unit *unit, uint32_t offset) {
    struct unit_stretches all = trail_stretches(unit);
    size_t low = vec_count_leading(item, &all, item->start <= offset);
    return low > 0 && offset <= all.items[low - 1].end ? &all.items[low - 1] : NULL;
}

static void set_out(struct client *client, struct task *task, struct excursion *excursion) {
    struct trail *trail = (struct trail *)client;
    const struct unit *unit = code_map_unit_at(task, excursion->address);
    uint32_t offset = unit_offset(unit, excursion->address);
    const struct unit_stretch *run = find_run(unit, offset);
    bool in_middle = run && offset < run->noted && task->registers.pc != run->pc;
    trail->entered_at = in_middle ? task->registers.pc : 0;
    excursion->cursor = trail->half = trail->start = task_low(task, LOW(TRAIL_IDS));
}

/* Takes the latest note back if the task has stopped at the instruction that it was ahead of. */
static bool take_back(struct trail *trail, const struct task *task, const struct stretch *noted) {
    if (count_before(noted, task->registers.pc) + 1 != noted->count)
        return false;
    trail->cursor -= sizeof(uint32_t);
    return true;
}

/* Finds the stretch that the task has begun, and that the trail does not have. */
static bool find_unfinished(struct trail *trail, struct task *task,
                            const struct excursion *excursion, struct stretch *stretch) {
    int reason = excursion->reason;
    if (reason == EXIT_LINK || reason == EXIT_LOOKUP || reason == EXIT_SERVED)
        return false;
    struct cache_address address = reason < EXIT_LOOKUP
                                       ? unit_address(excursion->unit, excursion->offset)
                                       : (struct cache_address){task->kernel.rip};
    const struct unit *unit = code_map_unit_at(task, address);
    if (!unit) { /* It was in the runtime. */
        struct trail_notes notes = notes_so_far(trail, task);
        return notes.count > 0 && find_stretch(trail, task, notes.ids[notes.count - 1], stretch) &&
               take_back(trail, task, stretch);
    }
    const struct unit_stretch *run = find_run(unit, unit_offset(unit, address));
    if (!run)
        return false;
    *stretch = stretch_of(unit, run);
    return unit_offset(unit, address) < run->noted || take_back(trail, task, stretch);
}

static int come_back(struct client *client, struct task *task, const struct excursion *excursion) {
    struct trail *trail = (struct trail *)client;
    trail->cursor = excursion->cursor;
    struct stretch last;
    bool is_unfinished = find_unfinished(trail, task, excursion, &last);
    hand_over_notes(trail, notes_so_far(trail, task));
    if (trail->is_damaged)
        return error_set(EFAULT, "the program has overwritten reprise's memory at %#lx",
                         trail->start);
    if (is_unfinished) {
        last.count = count_before(&last, task->registers.pc);
        last.exit = STRETCH_FALLS_THROUGH;
        cut_to_entry(trail, &last);
        hand_over_piece(trail, task, &last, 0);
    }
    return 0;
}

static void note_step(struct client *client, struct task *task,
                      const struct tracefmt_registers *before, const struct stop *stop) {
    const struct instruction *instruction = &stop->instruction;
    /* An instruction that faults has not run, but one that traps has. The caller completes those
     * that stop for it. */
    bool failed = stop->kind == STOP_FAULT || stop->kind == STOP_SIGNAL;
    if (instruction->length == 0 || (failed && task->registers.pc == instruction->pc))
        return;
    uint8_t shape = shape_of(instruction);
    struct stretch piece = {instruction->pc, &shape, 1, stretch_exit_of(instruction),
                            instruction->target};
    if (piece.exit == STRETCH_TAKES_BRANCH && task->registers.pc != instruction->target)
        piece.exit = STRETCH_FALLS_THROUGH;
    hand_over_piece((struct trail *)client, task, &piece, before->general[RSP]);
}

void engine_leave_trail(struct engine *engine, const struct trail_reader *reader) {
    struct trail *trail = alloc_zeroed(sizeof *trail);
    trail->client = (struct client){
        &trail_instrument, start_image, set_out, come_back, run_on, note_step, .destroy = destroy};
    trail->reader = reader;
    trail->worker = worker_create(hand_over_full, trail);
    engine_set_client(engine, &trail->client);
}
