#include "replay/cursor.h"

#include <errno.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "base/trace_error.h"
#include "engine/access_log.h"
#include "engine/trail.h"
#include "syscall/effects.h"

/* A loop with no tick cannot be interrupted, so it runs in pieces of some milliseconds. */
enum { MOST_PASSES_AT_ONCE = 1 << 22, MOST_SKIPS_AT_ONCE = 1 << 16 };

int cursor_start(struct cursor *cursor, const struct replay_options *options) {
    struct replayer *replayer = &cursor->replayer;
    cursor->traps = &cursor->no_traps;
    cursor->moment.event = 1;
    replayer->options = options;
    replayer->has_ticks = options->setup.checks_ticks;
    replayer->engine = engine_create(&options->setup, &replayer->tracer);
    if (options->taps)
        engine_set_taps(replayer->engine, &options->taps->reader);
    if (options->observer && options->observer->trail)
        engine_leave_trail(replayer->engine, options->observer->trail);
    if (options->observer && options->observer->accesses)
        engine_log_accesses(replayer->engine, options->observer->accesses);
    TRY(tracer_start(&replayer->tracer, options->setup.cpu));
    if (options->outline && options->outline->processes.count > 0)
        replayer->first_process = options->outline->processes.items[0]->id;
    return threads_make_blank(replayer);
}

void cursor_finish(struct cursor *cursor) {
    vec_each (leg, &cursor->legs)
        free(*leg);
    vec_free(&cursor->legs);
    traps_free(&cursor->no_traps);
    threads_free(&cursor->replayer);
    tracer_finish(&cursor->replayer.tracer);
    engine_destroy(cursor->replayer.engine);
    backings_release(&cursor->replayer);
    scope_free(&cursor->replayer.scope);
    vec_free(&cursor->epochs);
}

void cursor_clear(struct cursor *cursor) {
    cursor->is_somewhere = false;
    cursor->thread = NULL;
    cursor->passes = cursor->batch = 0;
    cursor->replayer.call_count = 0;
    threads_remove_all(&cursor->replayer);
    backings_drop_all(&cursor->replayer);
}

int cursor_set_moment(struct cursor *cursor, struct moment moment) {
    cursor->moment = moment;
    cursor->replayer.has_strays = true;
    TRY(cursor_load_event(cursor));
    cursor->is_somewhere = true;
    return 0;
}

void cursor_remove_strays(struct cursor *cursor) {
    if (!cursor->replayer.has_strays)
        return;
    cursor->replayer.has_strays = false;
    threads_remove_strays(&cursor->replayer, cursor->moment.event);
    backings_drop_strays(&cursor->replayer, cursor->moment.event);
}

struct epoch *cursor_epoch(const struct cursor *cursor, uint64_t work) {
    return work / EPOCH_WORK < cursor->epochs.count ? &cursor->epochs.items[work / EPOCH_WORK]
                                                    : NULL;
}

static uint64_t last_event_of_epoch(const struct cursor *cursor) {
    const struct epoch *epoch = cursor_epoch(cursor, cursor->moment.work);
    return epoch ? epoch->last_event : UINT64_MAX;
}

void cursor_read_event(struct cursor *cursor) {
    struct tracefmt_reader *reader = cursor->replayer.options->reader;
    uint64_t number = cursor->moment.event;
    if (cursor->number_read == number)
        return;
    bool is_next = cursor->event && cursor->number_read + 1 == number;
    int more = is_next ? 0 : tracefmt_reader_seek(reader, number, &cursor->damage);
    if (more == 0)
        more = tracefmt_reader_next(reader, &cursor->event, &cursor->damage);
    if (more <= 0)
        cursor->event = NULL;
    cursor->is_damaged = more < 0;
    cursor->number_read = number;
}

int cursor_load_event(struct cursor *cursor) {
    cursor_read_event(cursor);
    cursor->thread = NULL;
    if (cursor->is_damaged)
        return error_from_trace(&cursor->damage);
    debug_place =
        (struct debug_place){cursor->event ? cursor->event->task : 0, cursor->moment.event};
    if (!cursor->event || cursor->event->kind == TRACEFMT_EVENT_START ||
        !scope_has_thread(&cursor->replayer.scope, cursor->event->task, cursor->moment.event))
        return 0;
    TRY(threads_find(&cursor->replayer, cursor->event->task, &cursor->thread));
    return threads_check_image(cursor->thread);
}

/* Whether the next event brings a thread into the scope. */
static bool brings_newcomer(const struct cursor *cursor) {
    const struct tracefmt_effect *image =
        cursor->thread ? NULL : effect_find(cursor->event, TRACEFMT_EFFECT_IMAGE);
    return image && scope_has_effect(&cursor->replayer.scope, cursor->event, image);
}

bool cursor_is_observed(struct cursor *cursor) {
    const struct replay_observer *observer = cursor->replayer.options->observer;
    const struct tracefmt_event *event = cursor->event;
    if (observer && cursor->number_shown != event->number) {
        const struct replay_taps *taps = cursor->replayer.options->taps;
        const struct replayed_thread *thread = cursor->thread;
        if (taps && thread)
            taps->approaches(taps->reader.context, event,
                             cursor->replayer.has_ticks ? thread->ticks : thread->resumed_ticks);
        cursor->number_shown = event->number;
        cursor->is_observed =
            (cursor->thread || brings_newcomer(cursor)) &&
            observer->wants(observer->context,
                            cursor->thread ? cursor->thread->process : event->task, event);
    }
    return cursor->is_observed;
}

bool cursor_is_chosen(const struct cursor *cursor, const struct replayed_thread *thread) {
    return thread && thread->process == cursor->process;
}

unsigned cursor_catches(const struct cursor *cursor) {
    const struct session_options *options = cursor->options;
    return cursor->is_catching && options->catches && cursor_is_chosen(cursor, cursor->thread)
               ? options->catches(options->context, cursor->event)
               : 0;
}

static uint64_t ticks_at_event(const struct cursor *cursor) {
    return cursor->thread->ticks + cursor->event->ticks;
}

/* For an event that is reached at a position. The caller frees `*words`. */
static int find_position(const struct cursor *cursor, struct position *position,
                         struct watched_word **words) {
    const struct tracefmt_event *event = cursor->event;
    *words = alloc_zeroed((event->effect_count + 1) * sizeof **words);
    *position = (struct position){
        .ticks = ticks_at_event(cursor),
        .pc = event->pc,
        .arrivals = event->reach == TRACEFMT_REACH_ARRIVAL ? event->arrivals : 0,
        .registers = event->registers,
        .words = *words,
    };
    if (!position->arrivals && !position->registers)
        return error_set(EBADMSG, "the event has no position");
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_WATCH && effect->range.length <= sizeof(uint64_t))
            (*words)[position->word_count++] = (struct watched_word){
                effect->range.address, effect->range.value, effect->range.length};
        if (effect->kind == TRACEFMT_EFFECT_VECTOR_CHECK)
            position->vector_hash = effect->range.value;
    }
    return 0;
}

/* Whether the event lies at a position, with no tick left before it. */
static bool counts_passes(const struct cursor *cursor) {
    return cursor->event->reach != TRACEFMT_REACH_STOP &&
           cursor->thread->task->ticks == ticks_at_event(cursor);
}

/* Returns 1 if the thread need run no further for its event. */
static int is_due(struct cursor *cursor) {
    const struct tracefmt_event *event = cursor->event;
    if (!cursor->thread || event->reach == TRACEFMT_REACH_NOWHERE)
        return 1;
    if (!counts_passes(cursor) || cursor->thread->task->registers.pc != event->pc)
        return 0;
    struct position position;
    AUTO_FREE struct watched_word *words = NULL;
    TRY(find_position(cursor, &position, &words));
    return position.arrivals ? cursor->passes + 1 == position.arrivals
                             : engine_may_be_at(cursor->thread->task, &position);
}

bool cursor_is_at_breakpoint(struct cursor *cursor) {
    return !cursor->moment.arrived && cursor_is_chosen(cursor, cursor->thread) &&
           traps_has_breakpoint(cursor->traps, cursor->thread->task->registers.pc) &&
           is_due(cursor) == 0;
}

bool cursor_accepts_breakpoint(const struct cursor *cursor) {
    const struct session_options *options = cursor->options;
    return !options->accepts ||
           options->accepts(options->context, cursor->thread->id, cursor->thread->task);
}

static void drop_anchor(struct cursor *cursor, uint64_t work) {
    cursor->moment =
        (struct moment){.work = cursor->moment.work + work, .event = cursor->moment.event};
}

/* Names the present point, at which a trap has stopped the task. */
static void add_leg(struct cursor *cursor) {
    struct moment *moment = &cursor->moment;
    const struct tracefmt_registers *registers = &cursor->thread->task->registers;
    struct leg *earlier = moment->has_leg ? alloc_copy(&moment->leg, sizeof moment->leg) : NULL;
    if (earlier)
        vec_push(&cursor->legs, earlier);
    moment->leg =
        (struct leg){earlier, moment->steps, registers->pc, tracefmt_register_hash(registers)};
    moment->has_leg = true;
    moment->steps = 0;
}

static int arrive(struct cursor *cursor, const struct stop *stop, struct move *move) {
    struct replayed_thread *thread = cursor->thread;
    if (thread && cursor->event->reach != TRACEFMT_REACH_NOWHERE) {
        thread->ticks += cursor->event->ticks;
        TRY(divergence_check_arrival(&cursor->replayer, thread, cursor->event, stop));
    }
    cursor->moment.arrived = true;
    if (cursor->moment.event == last_event_of_epoch(cursor)) {
        struct epoch *epoch = cursor_epoch(cursor, cursor->moment.work);
        epoch->final_work = cursor->moment.work;
        epoch->is_measured = cursor->moment.has_leapt = true;
        cursor->moment.work = work_after_leap(cursor->moment.work);
    }
    move->caught = cursor_catches(cursor) & SESSION_CATCH_BEFORE;
    return 0;
}

/* A fault leaves the resume flag set, and a step to the same place does not. */
static void forget_how_it_stopped(struct task *task) {
    task->registers.flags &= ~(uint64_t)FLAG_RESUME;
}

static int visit(const struct cursor *cursor, replay_visit *look) {
    const struct replayed_thread *thread = cursor->thread;
    void *context = cursor->replayer.options->observer->context;
    return look && thread->task ? look(context, thread->task, thread->process, cursor->event) : 0;
}

static int apply(struct cursor *cursor, struct move *move) {
    enum { BEGINS = 1, ENDS = 2 };
    static const uint8_t part_in_step[TRACEFMT_EVENT_KINDS] = {
        [TRACEFMT_EVENT_SYSCALL] = ENDS,
        [TRACEFMT_EVENT_SYSCALL_EXIT] = ENDS,
        [TRACEFMT_EVENT_INSTRUCTION] = BEGINS | ENDS,
        [TRACEFMT_EVENT_SIGNAL] = BEGINS | ENDS,
        [TRACEFMT_EVENT_RESTART] = BEGINS | ENDS,
    };
    const struct tracefmt_event *event = cursor->event;
    if (event->kind != TRACEFMT_EVENT_SIGNAL || event->result == TRACEFMT_SIGNAL_HANDLED) {
        move->began_step = part_in_step[event->kind] & BEGINS;
        move->ended_step = part_in_step[event->kind] & ENDS;
    }
    DEBUG_LOG("applies kind %d, code %lu, at %#lx", event->kind, (uint64_t)event->code, event->pc);
    move->caught = cursor_catches(cursor) & SESSION_CATCH_AFTER;
    const struct watchpoint *written = watcher_find_write(cursor, &move->touched);
    if (written)
        move->watched = *written;
    struct replayer *replayer = &cursor->replayer;
    if (brings_newcomer(cursor))
        TRY(threads_add_newcomer(replayer, event, &cursor->thread));
    struct replayed_thread *thread = cursor->thread;
    const struct replay_observer *observer = replayer->options->observer;
    if (cursor->is_observed)
        TRY(visit(cursor, observer->arrived));
    replayer->wants_any_child = move->caught; /* A debugger looks at it. */
    bool is_access =
        thread && event->kind == TRACEFMT_EVENT_INSTRUCTION && event->code == TRACEFMT_ACCESS;
    struct tracefmt_registers before =
        is_access ? thread->task->registers : (struct tracefmt_registers){0};
    TRY(effects_apply(replayer, thread, event));
    if (is_access && thread->task)
        engine_note_replaced(replayer->engine, thread->task, &before);
    if (cursor->is_observed)
        TRY(visit(cursor, observer->left));
    if (thread && thread->task) {
        forget_how_it_stopped(thread->task);
        thread->resumed_ticks = thread->task->ticks;
    }
    move->execed = move->thread && effect_find(event, TRACEFMT_EFFECT_IMAGE);
    if (move->execed)
        move->thread = thread->process;
    if (thread && (event->kind == TRACEFMT_EVENT_EXIT || !thread->task))
        threads_remove(replayer, thread);
    replayer->has_strays |= scope_shrinks_after(&replayer->scope, event->number);
    cursor->passes = 0;
    cursor->moment.event++;
    drop_anchor(cursor, EVENT_WORK);
    return cursor_load_event(cursor);
}

static void note_watchpoint(const struct cursor *cursor, const struct stop *stop,
                            struct move *move) {
    const struct watchpoint *whole = traps_find_slot(cursor->traps, stop->watched);
    move->watched_by_cpu = whole;
    if (!whole)
        return;
    move->watched = *whole;
    move->touched =
        (struct range){stop->watched.address, stop->watched.address + stop->watched.length};
}

static bool has_run_past(const struct cursor *cursor) {
    return cursor->replayer.has_ticks && cursor->thread->task->ticks > ticks_at_event(cursor);
}

int cursor_enter_call(struct cursor *cursor, struct task *task, struct stop *stop) {
    engine_set_traps(cursor->replayer.engine, NULL);
    do
        TRY(engine_run(cursor->replayer.engine, task, task->ticks + 1, stop));
    while (stop->kind == STOP_PAUSED || stop->kind == STOP_SIGNAL);
    return 0;
}

static int step_instruction(struct cursor *cursor, struct move *move) {
    struct task *task = cursor->thread->task;
    uint64_t ticks = task->ticks, pc = task->registers.pc;
    bool is_pass = counts_passes(cursor) && pc == cursor->event->pc;
    struct stop stop;
    do
        TRY(engine_step(cursor->replayer.engine, task, &stop));
    while (stop.kind == STOP_SIGNAL);
    if (stop.kind == STOP_BEFORE_SYSCALL)
        TRY(cursor_enter_call(cursor, task, &stop));
    note_watchpoint(cursor, &stop, move);
    /* A trap such as int3 has run, unlike a fault. A system call ends with its event. */
    move->began_step = stop.kind == STOP_PAUSED || task->registers.pc != pc;
    move->ended_step = move->began_step && stop.kind != STOP_SYSCALL;
    cursor->passes += is_pass;
    if (is_pass || task->ticks != ticks)
        drop_anchor(cursor, task->ticks - ticks + is_pass);
    else
        cursor->moment.steps++;
    return stop.kind == STOP_PAUSED && !has_run_past(cursor) ? 0 : arrive(cursor, &stop, move);
}

static bool is_trap(const struct stop *stop) {
    return stop->kind == STOP_BREAKPOINT || (stop->kind == STOP_PAUSED && stop->watched.length);
}

static bool is_on_the_way(const struct cursor *cursor, const struct stop *stop) {
    return stop->kind == STOP_SIGNAL ||
           (stop->kind == STOP_PAUSED && !is_trap(stop) && !has_run_past(cursor));
}

static int conclude_run(struct cursor *cursor, const struct stop *stop, struct move *move) {
    note_watchpoint(cursor, stop, move);
    if (is_trap(stop))
        add_leg(cursor);
    return is_trap(stop) || is_on_the_way(cursor, stop) ? 0 : arrive(cursor, stop, move);
}

/* Runs to the event's position, but no further than to the pass that would make this much work. */
static int run_passes(struct cursor *cursor, uint64_t work, struct move *move) {
    struct task *task = cursor->thread->task;
    struct position position;
    struct stop stop;
    AUTO_FREE struct watched_word *words = NULL;
    TRY(find_position(cursor, &position, &words));
    position.last_arrival = work < MOST_PASSES_AT_ONCE ? work : MOST_PASSES_AT_ONCE;
    if (position.arrivals)
        position.arrivals = MIN(position.arrivals - cursor->passes, position.last_arrival);
    cursor->is_counting_passes = true;
    int status = engine_run_to(cursor->replayer.engine, task, &position, &stop);
    cursor->is_counting_passes = false;
    TRY(status);
    cursor->passes += stop.passes;
    if (stop.passes)
        drop_anchor(cursor, stop.passes);
    if (!is_trap(&stop))
        add_leg(cursor);
    return conclude_run(cursor, &stop, move);
}

/* Nothing stops a one-way cursor short of a position, so the engine may choose its own way. */
static int run_to_position(struct cursor *cursor, struct move *move) {
    struct task *task = cursor->thread->task;
    uint64_t ticks = task->ticks;
    struct position position;
    struct stop stop;
    AUTO_FREE struct watched_word *words = NULL;
    TRY(find_position(cursor, &position, &words));
    TRY(engine_run_to(cursor->replayer.engine, task, &position, &stop));
    drop_anchor(cursor, task->ticks - ticks + stop.passes);
    return arrive(cursor, &stop, move);
}

/* Runs towards the next event, until there are `room` more ticks at most. Returns 1 if there are
 * that many, and the task has paused just after the last. */
static int run_unbatched(struct cursor *cursor, uint64_t room, struct stop *stop) {
    struct engine *engine = cursor->replayer.engine;
    struct task *task = cursor->thread->task;
    uint64_t left =
        cursor->replayer.has_ticks ? ticks_at_event(cursor) - task->ticks : ENDLESS_WORK / 2;
    if (cursor->event->reach == TRACEFMT_REACH_STOP && left < room)
        return engine_run(engine, task, task->ticks + left + 1, stop);
    uint64_t ticks = task->ticks + MIN(room, left);
    TRY(engine_run_to_tick(engine, task, ticks, stop));
    return task->ticks == ticks;
}

static int run_ticks(struct cursor *cursor, struct goal goal, struct move *move) {
    struct task *task = cursor->thread->task;
    uint64_t ticks = task->ticks, event = cursor->moment.event;
    struct stop stop;
    int outcome = batch_run(cursor, goal, &stop), is_anchor = outcome == BATCH_FINISHED;
    TRY(outcome);
    if (cursor->moment.event != event)
        DEBUG_LOG("a batch went on to event %lu", cursor->moment.event);
    if (outcome == BATCH_EMPTY && cursor->replayer.is_one_way &&
        cursor->event->reach != TRACEFMT_REACH_STOP)
        return run_to_position(cursor, move);
    if (outcome == BATCH_EMPTY)
        is_anchor = run_unbatched(cursor, goal.work - cursor->moment.work, &stop);
    TRY(is_anchor);
    /* The timer leaves the task at a point that has no name. The next tick has one. */
    bool needs_name = !is_anchor && !cursor->replayer.is_one_way;
    for (uint64_t next = task->ticks + 1;
         needs_name && task->ticks < next && is_on_the_way(cursor, &stop);)
        TRY(engine_run_to_tick(cursor->replayer.engine, task, next, &stop));
    uint64_t work = task->ticks - ticks + (cursor->moment.event - event) * EVENT_WORK;
    if (work)
        drop_anchor(cursor, work);
    return outcome == BATCH_FINISHED ? 0 : conclude_run(cursor, &stop, move);
}

/* With no goal, it is a step. */
static int make_move(struct cursor *cursor, const struct goal *goal, struct move *move) {
    if (cursor->moment.arrived)
        return apply(cursor, move);
    cursor_is_observed(cursor); /* It must know the thread before that runs. */
    int due = is_due(cursor);
    TRY(due);
    if (due)
        return arrive(cursor, &(struct stop){.kind = STOP_PAUSED}, move);
    struct task *task = cursor->thread->task;
    bool is_looping = !cursor->replayer.is_one_way && counts_passes(cursor);
    int status;
    engine_set_traps(cursor->replayer.engine, move->thread ? cursor->traps : NULL);
    if (!goal || cursor_is_at_breakpoint(cursor) ||
        (is_looping && task->registers.pc == cursor->event->pc))
        status = step_instruction(cursor, move);
    else if (is_looping)
        status = run_passes(cursor, goal->work - cursor->moment.work, move);
    else
        status = run_ticks(cursor, *goal, move);
    forget_how_it_stopped(task);
    return status;
}

static bool can_skip(const struct cursor *cursor) {
    return cursor->event && !cursor->thread &&
           cursor->moment.event != last_event_of_epoch(cursor) &&
           !scope_has_event(&cursor->replayer.scope, cursor->event);
}

/* Passes over events that are out of the scope, and does not read those that need not be. */
static int skip(struct cursor *cursor, const struct goal *goal) {
    const struct scope *scope = &cursor->replayer.scope;
    struct moment *now = &cursor->moment;
    if (goal && goal->event <= now->event && !now->arrived) {
        now->arrived = true;
        return 0;
    }
    uint64_t first = now->event, reads = 0;
    uint64_t end = goal ? MIN(goal->event, first + MAX(goal->work, now->work) - now->work) : 0;
    end = MAX(MIN(end, scope->outline->events + 1), first + 1);
    do {
        now->event = MIN(scope_next_event(scope, now->event + 1) ?: end, end);
        cursor_read_event(cursor);
    } while (now->event < end && ++reads < MOST_SKIPS_AT_ONCE && can_skip(cursor));
    drop_anchor(cursor, now->event - first);
    return cursor_load_event(cursor);
}

static int make_watched_move(struct cursor *cursor, const struct goal *goal, struct move *move) {
    ASSERT(cursor->event && cursor->number_read == cursor->moment.event);
    uint32_t id = cursor->event->task;
    *move = (struct move){.thread = cursor_is_chosen(cursor, cursor->thread) ? id : 0};
    cursor_remove_strays(cursor);
    if (can_skip(cursor))
        return skip(cursor, goal);
    struct watcher watcher;
    watcher_begin(&watcher, cursor);
    int status = make_move(cursor, goal, move);
    const struct watchpoint *changed =
        status < 0 || move->execed ? NULL : watcher_end(&watcher, cursor);
    vec_free(&watcher.hashes);
    if (status == -EDIVERGED && cursor->thread) {
        divergence_report(&cursor->replayer, cursor->thread, cursor->moment.event);
        return error_set(EDIVERGED, "the replay has diverged");
    }
    if (status < 0 && !cursor->event) /* The reader has said where. */
        return status;
    TRY(error_prepend(status, "cannot replay event %lu", cursor->moment.event));
    if (changed && !move->watched.length)
        move->watched = *changed;
    return 0;
}

int cursor_step(struct cursor *cursor, struct move *move) {
    return make_watched_move(cursor, NULL, move);
}

int cursor_run(struct cursor *cursor, struct goal goal, struct move *move) {
    goal.event = MIN(goal.event, last_event_of_epoch(cursor));
    return make_watched_move(cursor, &goal, move);
}
