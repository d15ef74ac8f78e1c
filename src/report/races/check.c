/* Compares each access with those that the shadow has.
 *
 * A word is found to synchronise by a locked instruction, a futex, or a conflict of accesses that
 * turn out to be atomic. Its earlier stores then count as releases after the fact. So a store is
 * never dropped from the shadow unless a later one stands for it. */
#include <errno.h>
#include <sys/param.h>

#include "base/debug.h"
#include "base/error.h"
#include "report/races/detector.h"

enum {
    STAMP_KEY = (1 << STAMP_TIME_SHIFT) - 1,
    LABEL_MASK = (1 << LABEL_BITS) - 1,
    WITHIN_TICK = (1 << TIME_TICK_SHIFT) - 1,
    MERGE_WINDOW = 128 << TIME_TICK_SHIFT,
    LOOK_AHEAD = 24,
    FREED_HEAD_BYTES = 256, /* Beyond these, a free marks only words that have been used. */
};

struct touch {
    struct shadow_page *page;
    tracee_address word;
    uint64_t stamp;
    struct site *site;
};

static unsigned slot_of(uint64_t stamp) {
    return (stamp & STAMP_KEY) >> STAMP_SLOT_SHIFT;
}

static uint64_t time_of(uint64_t stamp) {
    return stamp >> STAMP_TIME_SHIFT;
}

static unsigned label_of(const struct shadow_word *word, int cell) {
    return word->labels >> cell * LABEL_BITS & LABEL_MASK;
}

static void put_cell(struct shadow_word *word, int cell, uint64_t stamp, uint64_t label) {
    word->stamps[cell] = stamp;
    word->labels =
        (word->labels & ~((uint64_t)LABEL_MASK << cell * LABEL_BITS)) | label << cell * LABEL_BITS;
}

static void remove_bytes(uint64_t *stamp, unsigned bytes) {
    *stamp = *stamp & STAMP_BYTES & ~bytes ? *stamp & ~(uint64_t)bytes : 0;
}

static bool touches_half(unsigned bytes, int half) {
    return bytes >> half * HALF_BYTES & ((1U << HALF_BYTES) - 1);
}

static struct sync_word *promote(struct detector *detector, struct shadow_page *page,
                                 tracee_address address, unsigned bytes) {
    struct shadow_word *word = &page->words[shadow_index(address)];
    struct sync_word *sync = shadow_sync_at(page, shadow_index(address));
    if (!(bytes & ~sync->bytes))
        return sync;
    sync->bytes |= bytes;
    for (int i = 0; i < CELLS; i++) {
        uint64_t stamp = word->stamps[i];
        if (stamp & bytes && stamp & STAMP_WRITES) {
            const struct actor *writer = detector->slots.tenants.items[slot_of(stamp)];
            uint64_t last = time_of(stamp) + (label_of(word, i) & LABEL_MERGED ? MERGE_WINDOW : 0);
            for (int half = 0; half < HALVES; half++)
                if (touches_half(stamp & bytes, half))
                    clock_learn(&sync->clocks[half], writer, MIN(last, writer->now));
        }
        remove_bytes(&word->stamps[i], bytes);
    }
    return sync;
}

static struct sync_word *promote_for_certain(struct detector *detector, struct shadow_page *page,
                                             tracee_address address, unsigned bytes) {
    for (int i = 0; detector->raced_words.count > 0 && i < WORD_BYTES; i++)
        if (bytes >> i & 1)
            findings_revise(detector, address / WORD_BYTES * WORD_BYTES + i);
    return promote(detector, page, address, bytes);
}

static unsigned bytes_of(tracee_address address, uint64_t size) {
    return ((1U << MIN(size, WORD_BYTES)) - 1) << address % WORD_BYTES & STAMP_BYTES;
}

struct sync_word *check_sync_word(struct detector *detector, tracee_address address) {
    struct shadow_page *page = shadow_page_at(&detector->runner->view->shadow, address, true);
    return promote_for_certain(detector, page, address, bytes_of(address, sizeof(uint32_t)));
}

struct vector_clock *check_sync_clock(struct detector *detector, tracee_address address) {
    return &check_sync_word(detector, address)->clocks[address / HALF_BYTES % HALVES];
}

static void synchronise(struct runner *runner, struct sync_word *sync, unsigned bytes,
                        unsigned ways) {
    for (int half = 0; half < HALVES; half++)
        if (ways & runner->conduct & CONDUCT_ACQUIRES && touches_half(bytes, half))
            actor_acquire(runner->actor, &sync->clocks[half]);
    for (int half = 0; half < HALVES; half++)
        if (ways & runner->conduct & CONDUCT_RELEASES && touches_half(bytes, half))
            actor_release(runner->actor, &sync->clocks[half]);
}

static void take_as_atomic(struct detector *detector, const struct touch *touch, unsigned bytes) {
    synchronise(detector->runner, promote(detector, touch->page, touch->word, bytes), bytes,
                touch->stamp & STAMP_WRITES ? CONDUCT_RELEASES : CONDUCT_ACQUIRES);
}

static bool is_conflict_atomic(struct detector *detector, const struct touch *touch, int cell) {
    const struct shadow_word *word = &touch->page->words[shadow_index(touch->word)];
    uint64_t earlier = word->stamps[cell];
    if (touch->page->is_outside) {
        races_leave_out(detector->races, "memory that is shared with unrecorded processes");
        return true;
    }
    struct conflict conflict = {
        {{detector->sites->all.items[label_of(word, cell) & ~LABEL_MERGED],
          slots_find(&detector->slots, slot_of(earlier), time_of(earlier)), time_of(earlier)},
         {touch->site, detector->runner->actor, time_of(touch->stamp)}},
        {earlier & STAMP_WRITES, touch->stamp & STAMP_WRITES},
        touch->word + __builtin_ctzl(earlier & touch->stamp),
    };
    return findings_judge(detector, &conflict);
}

/* For a word whose cells are all taken. Returns one to overwrite, or -1. */
static int make_room(struct detector *detector, const struct touch *touch) {
    struct shadow_word *word = &touch->page->words[shadow_index(touch->word)];
    const struct actor *actor = detector->runner->actor;
    int read = -1, past[CELLS], past_count = 0;
    unsigned all_bytes = touch->stamp & STAMP_BYTES;
    for (int i = 0; i < CELLS; i++) {
        uint64_t stamp = word->stamps[i];
        bool is_past = actor_is_after(actor, slot_of(stamp), time_of(stamp));
        if (!(stamp & STAMP_WRITES) && (read < 0 || is_past))
            read = i;
        if (is_past)
            past[past_count++] = i;
        all_bytes |= stamp & STAMP_BYTES;
    }
    if (read >= 0 || !(touch->stamp & STAMP_WRITES))
        return read;
    if (past_count < 2) {
        take_as_atomic(detector, touch, all_bytes);
        return -1;
    }
    uint64_t bytes = (word->stamps[past[0]] | word->stamps[past[1]]) & STAMP_BYTES;
    put_cell(word, past[0], (touch->stamp & ~(uint64_t)STAMP_BYTES) | bytes, SITE_BLURRED);
    return past[1];
}

static __attribute__((noinline)) void compare(struct detector *detector, struct shadow_page *page,
                                              tracee_address address, uint64_t stamp,
                                              struct site *site) {
    struct shadow_word *word = &page->words[shadow_index(address)];
    const struct actor *actor = detector->runner->actor;
    const struct touch touch = {page, address / WORD_BYTES * WORD_BYTES, stamp, site};
    unsigned bytes = stamp & STAMP_BYTES;
    int room = -1, neighbour = -1;
    for (int i = CELLS; i-- > 0;) {
        uint64_t *cell = &word->stamps[i];
        if (*cell & bytes) {
            if (actor_is_after(actor, slot_of(*cell), time_of(*cell))) {
                if (stamp & STAMP_WRITES || !(*cell & STAMP_WRITES))
                    remove_bytes(cell, bytes);
            } else if ((*cell | stamp) & STAMP_WRITES && is_conflict_atomic(detector, &touch, i)) {
                take_as_atomic(detector, &touch, bytes);
                return;
            }
        }
        if (!*cell)
            room = i;
        else if (!((*cell ^ stamp) & STAMP_KEY & ~STAMP_BYTES) &&
                 time_of(stamp) - time_of(*cell) < MERGE_WINDOW &&
                 time_of(*cell) > actor->released &&
                 (label_of(word, i) & ~LABEL_MERGED) == site->number)
            neighbour = i;
    }
    if (neighbour >= 0)
        put_cell(word, neighbour, word->stamps[neighbour] | bytes, site->number | LABEL_MERGED);
    else if (room >= 0 || (room = make_room(detector, &touch)) >= 0)
        put_cell(word, room, stamp, site->number);
}

/* What stays the same from one access to the next, until the thread synchronises. */
struct stint {
    const struct actor *actor;
    uint64_t turn_floor;    /* The least stamp since another thread has run, */
    uint64_t release_floor; /* and since this one has released as well. */
};

static struct stint stint_of(const struct runner *runner) {
    return (struct stint){runner->actor, runner->turn_start << STAMP_TIME_SHIFT,
                          MAX(runner->turn_start, runner->actor->released + 1) << STAMP_TIME_SHIFT};
}

static inline bool is_after_writes(const struct actor *actor, const struct shadow_page *page) {
    return page->last_write != UNORDERED_WRITES &&
           actor_is_after(actor, slot_of(page->last_write), time_of(page->last_write));
}

/* A read that is not remembered can still be the load of an atomic. */
static __attribute__((noinline)) void compare_read(struct detector *detector,
                                                   struct shadow_page *page, tracee_address address,
                                                   uint64_t stamp, struct site *site) {
    const struct touch touch = {page, address / WORD_BYTES * WORD_BYTES, stamp, site};
    for (int i = 0; i < CELLS; i++) {
        uint64_t cell = page->words[shadow_index(address)].stamps[i];
        if (cell & stamp & STAMP_BYTES && cell & STAMP_WRITES &&
            !actor_is_after(detector->runner->actor, slot_of(cell), time_of(cell)) &&
            is_conflict_atomic(detector, &touch, i))
            take_as_atomic(detector, &touch, stamp & STAMP_BYTES);
    }
}

/* An access that the thread has made before in its turn has been compared already. */
static inline __attribute__((always_inline)) void
check_word(struct detector *detector, const struct stint *stint, struct shadow_page *page,
           tracee_address address, uint64_t stamp, struct site *site) {
    struct shadow_word *word = &page->words[shadow_index(address)];
    const uint64_t *cells = word->stamps;
    if (stamp & STAMP_WRITES) {
        page->last_write = is_after_writes(stint->actor, page) ? stamp : UNORDERED_WRITES;
    } else if (site->kind == CODE_STRIPPED) {
        if (!is_after_writes(stint->actor, page))
            compare_read(detector, page, address, stamp, site);
        return;
    } else {
        uint64_t compared = STAMP_KEY & ~STAMP_WRITES & (stamp | ~(uint64_t)STAMP_BYTES);
        bool is_covered = false;
#pragma GCC unroll 3
        for (int i = 0; i < CELLS; i++)
            is_covered |= !((cells[i] ^ stamp) & compared) & (cells[i] >= stint->release_floor);
        if (is_covered)
            return;
    }
#pragma GCC unroll 3
    for (int i = 0; i < CELLS; i++) {
        if (!((cells[i] ^ stamp) & STAMP_KEY) && cells[i] >= stint->turn_floor) {
            put_cell(word, i, stamp, site->number);
            return;
        }
    }
    if (cells[0] | cells[1] | cells[2])
        compare(detector, page, address, stamp, site);
    else
        put_cell(word, 0, stamp, site->number);
}

static uint64_t stamp_for(const struct actor *actor, uint64_t time, bool writes) {
    return time << STAMP_TIME_SHIFT | actor->slot << STAMP_SLOT_SHIFT | (writes ? STAMP_WRITES : 0);
}

static unsigned sync_bytes(const struct shadow_page *page, tracee_address address) {
    size_t index = shadow_index(address);
    return page->syncs && page->words[index].labels & WORD_SYNCHRONISES ? page->syncs[index]->bytes
                                                                        : 0;
}

/* Until then no access could be reported, so none needs putting in order either. */
static bool can_race(const struct detector *detector) {
    return detector->runner->view->has_company && detector->has_met_debug_info;
}

void check_range(struct detector *detector, struct occasion occasion, tracee_address start,
                 uint64_t size, enum range_use use) {
    struct runner *runner = detector->runner;
    if (!can_race(detector) || start >= USER_SPACE_END)
        return;
    tracee_address end = start + MIN(size, USER_SPACE_END);
    if (size > PAGE_BYTES) /* The call may be about to fault. */
        end = space_extent(runner->view->shadow.space, start, end, 0);
    bool writes = use != RANGE_READ;
    uint64_t stamp = stamp_for(runner->actor, occasion.time, writes);
    struct stint stint = stint_of(runner);
    for (tracee_address at = start; at < end;) {
        bool marks_all = use != RANGE_FREED || at - start < FREED_HEAD_BYTES;
        struct shadow_page *page = shadow_page_at(&runner->view->shadow, at, marks_all);
        tracee_address last = MIN(end, page_ceiling(at + 1));
        if (page && !writes && occasion.site->kind == CODE_STRIPPED &&
            is_after_writes(runner->actor, page))
            page = NULL;
        for (; page && at < last; at = (at | (WORD_BYTES - 1)) + 1) {
            const uint64_t *stamps = page->words[shadow_index(at)].stamps;
            unsigned bytes = bytes_of(at, end - at) & ~sync_bytes(page, at);
            if (bytes && (use != RANGE_FREED || at - start < FREED_HEAD_BYTES ||
                          stamps[0] | stamps[1] | stamps[2]))
                check_word(detector, &stint, page, at, stamp | bytes, occasion.site);
        }
        at = last;
    }
}

static void log_synchronisation(const struct access_note *note, unsigned ways) {
    DEBUG_LOG("%#lx synchronises by %#lx, in ways %u", (uint64_t)note->pc, note->value, ways);
}

/* For a locked access, or one to bytes that synchronise. */
static __attribute__((noinline)) void check_atomic(struct detector *detector, struct site *site,
                                                   const struct access_note *note,
                                                   tracee_address address, unsigned bytes) {
    struct runner *runner = detector->runner;
    unsigned ways = note->kind == NOTE_LOCKED  ? site_locked_ways(site)
                    : note->kind == NOTE_WRITE ? CONDUCT_RELEASES
                                               : CONDUCT_ACQUIRES;
    if (check_is_private_lock(runner, site, note->pc, address))
        return;
    struct shadow_page *page = shadow_page_at(&runner->view->shadow, address, true);
    if (note->kind == NOTE_LOCKED && bytes & ~sync_bytes(page, address))
        promote_for_certain(detector, page, address, bytes);
    log_synchronisation(note, ways & runner->conduct);
    synchronise(runner, page->syncs[shadow_index(address)], bytes, ways);
}

/* The time of a note, after one at `now`. */
static inline uint64_t advance(uint64_t now, uint64_t origin, const struct access_note *note) {
    uint64_t tick = origin - ((note->budget + note->credit) << TIME_TICK_SHIFT);
    return MAX(tick, now + ((now & WITHIN_TICK) != WITHIN_TICK));
}

/* For any single access. */
static __attribute__((noinline)) void check_access(struct detector *detector, struct site *site,
                                                   const struct access_note *note, bool is_kept) {
    struct runner *runner = detector->runner;
    struct stint stint = stint_of(runner);
    uint64_t stamp = stamp_for(runner->actor, runner->actor->now, note->kind == NOTE_WRITE);
    tracee_address end = note->value + note->size;
    for (tracee_address at = note->value; at < end; at = (at | (WORD_BYTES - 1)) + 1) {
        struct shadow_page *page = shadow_page_at(&runner->view->shadow, at, is_kept);
        unsigned bytes = bytes_of(at, end - at);
        if (note->kind == NOTE_LOCKED || (page && sync_bytes(page, at) & bytes))
            check_atomic(detector, site, note, at, bytes);
        else if (is_kept)
            check_word(detector, &stint, page, at, stamp | bytes, site);
    }
}

static const struct access_note *note_at(const uint8_t *bytes) {
    return (const struct access_note *)bytes;
}

/* Takes the notes up to one that is no single access, and returns that. */
static __attribute__((noinline)) const uint8_t *check_accesses(struct detector *detector,
                                                               const uint8_t *next,
                                                               const uint8_t *end,
                                                               uint64_t origin) {
    const size_t step = note_bytes(NOTE_READ);
    struct runner *runner = detector->runner;
    struct actor *actor = runner->actor;
    struct view *view = runner->view;
    struct read_filter *filter = detector->filter;
    struct stint stint = stint_of(runner);
    uint64_t era = read_filter_renew(filter, actor, stint.release_floor);
    bool filters = false;
    for (; next < end && note_at(next)->kind <= NOTE_LOCKED; next += step) {
        const struct access_note *note = note_at(next);
        tracee_address at = note->value;
        unsigned kind = note->kind, size = note->size;
        uint64_t *entry = read_filter_entry(filter, at, size), key = read_filter_key(era, at, size);
        if (filters && kind == NOTE_READ && *entry == key)
            continue;
        actor->now = advance(actor->now, origin, note);
        if (next + LOOK_AHEAD * step < end) /* It misses if a longer note lies between. */
            shadow_prefetch(&view->shadow, note_at(next + LOOK_AHEAD * step)->value);
        struct site *site = detector_site(detector, view, note->pc);
        bool is_kept = runner->conduct & CONDUCT_ACCESSES && code_is_checked(site->kind);
        filters = site->kind != CODE_STRIPPED; /* Such reads cost less without. */
        if (filters && kind == NOTE_READ && is_kept && runner->conduct & CONDUCT_ACQUIRES)
            *entry = key;
        struct shadow_page *page = shadow_page_at(&view->shadow, at, is_kept);
        if (kind == NOTE_LOCKED || at % WORD_BYTES + size > WORD_BYTES ||
            (page && sync_bytes(page, at))) {
            check_access(detector, site, note, is_kept);
            stint = stint_of(runner);
            era = read_filter_renew(filter, actor, stint.release_floor);
        } else if (is_kept) {
            uint64_t stamp = stamp_for(actor, actor->now, kind == NOTE_WRITE);
            check_word(detector, &stint, page, at, stamp | ((1U << size) - 1) << at % WORD_BYTES,
                       site);
        }
    }
    return next;
}

struct site *check_find_site(struct detector *detector, tracee_address pc) {
    struct view *view = detector->runner->view;
    struct site *site = race_sites_find(detector->sites, view->shadow.space, pc);
    view->recent[recent_site_index(pc)] = (struct recent_site){pc, site};
    detector->has_met_debug_info |= site->kind == CODE_PROGRAM;
    if (site->kind == CODE_STRIPPED && site->file && view->has_company &&
        !(detector->runner->conduct &
          CONDUCT_SHOWS_LOCKS)) /* Every library runs a little at exit. */
        site->file->was_left_out = true;
    vec_each (loaded, &view->files)
        if (loaded->file == site->file && loaded->bias == pc - site->address)
            return site;
    if (site->file)
        vec_push(&view->files, {site->file, .bias = pc - site->address});
    return site;
}

static void check_other(struct detector *detector, const struct access_note *note) {
    struct runner *runner = detector->runner;
    if (note->kind == NOTE_RETURN) {
        library_return(detector, note);
    } else if (note->kind == NOTE_CALL || note->kind == NOTE_JUMP) {
        library_call(detector, note);
    } else if (note->kind == NOTE_SYSCALL) {
        kernel_enter(detector, note);
    } else if (note->kind <= NOTE_WRITE_MANY && runner->conduct & CONDUCT_ACCESSES) {
        struct site *site = detector_site(detector, runner->view, note->pc);
        if (code_is_checked(site->kind))
            check_range(detector, (struct occasion){site, runner->actor, runner->actor->now},
                        note->value, note->count * note->size,
                        note->kind == NOTE_READ_MANY ? RANGE_READ : RANGE_WRITTEN);
    }
}

static int check_limits(struct detector *detector) {
    const struct runner *runner = detector->runner;
    if (races_are_overdue(detector->options))
        return error_set(ECANCELED, "the time is up");
    if (runner->actor->now >> (TIME_BITS - 1)) {
        races_leave_out(detector->races, "all that follows thread %u's first %lu ticks",
                        runner->actor->id, 1UL << (TIME_BITS - 1 - TIME_TICK_SHIFT));
        return error_set(ECANCELED, "the clocks have run out");
    }
    vec_each (loaded, &runner->view->files) {
        if (loaded->file->kind == CODE_FOREIGN) {
            races_leave_out(
                detector->races,
                "process %u, since %s has a runtime with its own scheduler or shadow memory",
                runner->actor->process, loaded->file->binary->path);
            return error_set(ECANCELED, "the runtime is foreign");
        }
    }
    return 0;
}

int check_notes(void *context, const struct access_notes *notes) {
    struct detector *detector = context;
    struct runner *runner = detector->runner;
    if (!runner || notes->start == notes->end)
        return 0;
    struct actor *actor = runner->actor;
    detector->task = notes->task;
    runner->view->shadow.space = notes->task->space;
    if (detector->last_runner != runner)
        runner->turn_start = actor->now + 1;
    detector->last_runner = runner;
    kernel_return(detector);

    uint64_t origin =
        actor->first_time + ((notes->tick_base - runner->first_ticks) << TIME_TICK_SHIFT);
    unsigned kind = NOTE_READ;
    for (const uint8_t *next = notes->start; next < notes->end;) {
        const struct access_note *note = note_at(next);
        kind = note->kind;
        if (kind <= NOTE_LOCKED && (!can_race(detector) || !runner->conduct)) {
            next += note_bytes(NOTE_READ);
            if (kind == NOTE_LOCKED && runner->conduct) /* A plain store may unlock it later. */
                check_access(detector, detector_site(detector, runner->view, note->pc), note,
                             false);
        } else if (kind <= NOTE_LOCKED) {
            next = check_accesses(detector, next, notes->end, origin);
        } else {
            actor->now = advance(actor->now, origin, note);
            next += note_bytes(kind);
            check_other(detector, note);
        }
    }
    if (kind != NOTE_SYSCALL) { /* Otherwise other threads may run before it returns. */
        runner->awaits_kernel = false;
        runner->awaited_futex = 0;
    }
    return check_limits(detector);
}
