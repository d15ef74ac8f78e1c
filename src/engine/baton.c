#include "engine/baton.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "engine/backend.h"
#include "translate/marks.h"

static struct seat_state *seat_of(const struct runtime *runtime, const struct task *task) {
    return &runtime->baton->seats[task->seat].state;
}

/* The program can overwrite any number. */
static struct task *seated(const struct runtime *runtime, uint32_t number) {
    number &= ~BATON_WANTED;
    return number < SEATS ? runtime->seated[number] : NULL;
}

static void set_bench(struct runtime *runtime, const struct task *task, bool waits) {
    uint64_t bit = UINT64_C(1) << task->seat % 64;
    if (waits)
        runtime->baton->bench[task->seat / 64] |= bit;
    else
        runtime->baton->bench[task->seat / 64] &= ~bit;
}

bool baton_seat(struct runtime *runtime, struct task *task) {
    if (!task->space->release_buffer || task->space->buffer->spaces > 1)
        return false;
    while (!task->seat && runtime->full_seats < SEATS - 1) {
        unsigned number = ++runtime->full_seats;
        if (runtime->seated[number])
            continue;
        runtime->seated[task->seat = number] = task;
        runtime->baton->bench_words = MAX(runtime->baton->bench_words, number / 64 + 1);
        *seat_of(runtime, task) = (struct seat_state){.call.number = NO_CALL};
    }
    return task->seat;
}

void baton_unseat(struct runtime *runtime, struct task *task) {
    if (!runtime || !task->seat)
        return;
    set_bench(runtime, task, false);
    runtime->seated[task->seat] = NULL;
    runtime->full_seats = MIN(runtime->full_seats, task->seat - 1U);
    task->seat = 0;
}

static void close_all(struct runtime *runtime) {
    vec_each (buffer, &runtime->buffers)
        (*buffer)->data->patience_ns = 0;
}

void shortcut_hold_back(struct engine *engine, const struct task *task) {
    if (engine->runtime && !task)
        close_all(engine->runtime);
    else if (engine->runtime && task->space->release_buffer)
        task->space->buffer->data->patience_ns = 0;
}

/* Lets a stopped task go on from its seat: to make its call, or to wait on the bench. */
static int send_away(struct runtime *runtime, struct task *task) {
    enum { PLAIN_FLAGS = 0x202 };
    const struct runtime_entries *entries = (const struct runtime_entries *)runtime_image;
    bool has_call = seat_of(runtime, task)->call.number != NO_CALL;
    struct tracefmt_registers registers = task->registers;
    registers.pc = task->space->layout.block + (has_call ? entries->sleep : entries->await_baton);
    registers.flags = PLAIN_FLAGS;
    registers.general[RDI] =
        task_low(task, RUNTIME_BATON) + offsetof(struct baton, seats) + task->seat * SEAT_BYTES;
    registers.general[RSP] = registers.general[RDI] + SEAT_BYTES - sizeof(uint64_t);
    task->is_away = false;
    int status = task_set_going(task, &registers, RUN_FREELY, false);
    task->is_away = true;
    return status;
}

/* In replay. The supervisor may have changed a thread since its last turn. */
static int gather_successors(struct runtime *runtime, const struct task *first) {
    vec_each (successor, &runtime->offers.successors) {
        struct task *task = *successor;
        struct seat_state *seat = seat_of(runtime, task);
        buffer_send_offers(task->space->buffer);
        if (task == first)
            continue;
        if (seat->registers.fs_base != task->registers.fs_base ||
            seat->registers.gs_base != task->registers.gs_base)
            TRY(task_recall(task));
        seat->registers = task->registers;
        seat->ticks = task->ticks;
        if (task->stop != TASK_RUNNING)
            TRY(send_away(runtime, task));
    }
    return 0;
}

int baton_lend(struct engine *engine, struct task *task, bool may_pass) {
    struct runtime *runtime = engine->runtime;
    struct baton *baton = runtime->baton;
    struct runtime_data *data = task->space->buffer->data;
    struct turn_terms terms = {0};
    if (runtime->clearings != tallies[TALLY_UNITS_CLEARED]) /* Any space's tables may lead there. */
        close_all(runtime);
    runtime->clearings = tallies[TALLY_UNITS_CLEARED];
    if (runtime->recorder)
        runtime->recorder->set_terms(task, &terms);
    else if (runtime->offers.successors.count)
        terms.patience_ns = UINT64_MAX;
    runtime->is_lent = may_pass && terms.patience_ns && task->tracer->batches &&
                       !engine->client->instrument && baton_seat(runtime, task);
    data->patience_ns = runtime->is_lent ? terms.patience_ns : 0;
    data->seat = runtime->is_lent ? task->seat : 0;
    data->gives_way = terms.gives_way;
    data->has_rivals = terms.has_rivals;
    data->spin_ticks = NO_SPIN;
    data->spins_left = data->spin_gap = baton->spin_gap = terms.gives_way ? FIRST_SPIN_GAP
                                                          : runtime->offers.has_spins ? 1
                                                                                      : UINT32_MAX;
    runtime->drained = 0;
    if (!runtime->is_lent)
        return 0;
    seat_of(runtime, task)->room = terms.room.start;
    seat_of(runtime, task)->room_size = terms.room.end - terms.room.start;
    baton->mode = runtime->recorder ? RUNTIME_RECORDING : data->mode;
    baton->buffer_end = data->buffer_end;
    baton->budget = runtime->recorder ? ENDLESS_BUDGET / RUNTIME_BUDGETS
                                      : runtime->offers.reach + MOST_CHARGED_TICKS - 1;
    baton->turns[0] = (struct turn){.seat = task->seat, .began_ns = clock_now_ns()};
    baton->turn_count = 1;
    runtime->lent_ns = baton->turns[0].began_ns;
    TRY(gather_successors(runtime, task));
    baton->holder = task->seat | (terms.has_rivals ? BATON_WANTED : 0);
    return 0;
}

static struct task *find_holder(const struct runtime *runtime, struct task *first) {
    return runtime->is_lent ? seated(runtime, runtime->baton->holder) : first;
}

/* Returns 1 if it has sent an interrupt. Any report means work for the supervisor. */
static int await_holder(struct runtime *runtime, struct task *first, struct task **holder) {
    struct tracer *tracer = first->tracer;
    uint64_t reports = tracer->reports;
    bool is_due = false, has_interrupted = false;
    for (;;) {
        bool has_news = reports != tracer->reports;
        reports = tracer->reports;
        if (has_news || is_due)
            runtime->baton->holder |= BATON_WANTED;
        *holder = find_holder(runtime, first);
        if (*holder ? (*holder)->stop != TASK_RUNNING : runtime->baton->holder == BATON_WANTED)
            return has_interrupted;
        if (has_news && *holder)
            (*holder)->space->buffer->data->has_rivals = true;
        if (!is_due) {
            is_due = tracer_wants_interrupt(tracer) ||
                     (has_news && tracer->is_live && tracer->should_interrupt(tracer->context));
            if (is_due || reports != tracer->reports)
                continue;
        } else if (!*holder) {
            return buffer_damaged(first);
        } else if (!has_interrupted) {
            TRY(task_ptrace(*holder, PTRACE_INTERRUPT, 0, NULL));
            has_interrupted = true;
        }
        if (is_due || !*holder || !(tracer->is_live || runtime->is_lent))
            TRY(tracer_wait_aside(tracer, *holder));
        else
            TRY(tracer_wait_beside(*holder));
    }
}

/* A tracee in a time namespace has other times. */
static uint64_t within_run(struct runtime *runtime, uint64_t ns, uint64_t now_ns) {
    return MIN(MAX(ns, runtime->lent_ns), now_ns);
}

/* Returns the task whose turn has not ended, if there is one. */
static int follow_turns(struct engine *engine, struct task **present) {
    struct runtime *runtime = engine->runtime;
    const struct baton *baton = runtime->baton;
    uint64_t now_ns = clock_now_ns();
    uint32_t count = MIN(baton->turn_count, MOST_TURNS);
    for (uint32_t i = 0; i < count; i++) {
        struct task *task = seated(runtime, baton->turns[i].seat);
        if (task)
            task->reported_ns = task->space->shared_run_ns = now_ns;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct turn turn = baton->turns[i];
        struct task *task = seated(runtime, turn.seat);
        if (!task || (!turn.end && i + 1 < count))
            return error_set(EFAULT, "the program has overwritten reprise's memory");
        *present = task;
        turn.began_ns = within_run(runtime, turn.began_ns, now_ns);
        turn.returned_ns = MIN(turn.returned_ns, turn.began_ns);
        runtime->lent_ns = turn.began_ns;
        runtime->lent_ns = turn.ended_ns = within_run(runtime, turn.ended_ns, now_ns);
        runtime->turn = turn;
        task->is_away = turn.end;
        if (i > 0 && runtime->recorder)
            runtime->recorder->begin_turn(task, turn.began_ns);
        if (!turn.end)
            return 1;
        engine->eldest->used |= marks_take(task->space->buffer->data->marks);
        TRY(buffer_collect(task, turn.end));
        task->registers = seat_of(runtime, task)->registers;
        task->ticks = seat_of(runtime, task)->ticks;
    }
    return 0;
}

int baton_await(struct engine *engine, struct task **task, struct task **arriving,
                bool *was_interrupted) {
    struct runtime *runtime = engine->runtime;
    struct task *first = *task, *holder = first;
    int status = await_holder(runtime, first, &holder);
    *was_interrupted = status > 0;
    if (!runtime->is_lent)
        return status < 0 ? status : 1;
    runtime->baton->holder = BATON_WANTED;
    TRY(status == -ESRCH ? 0 : status);
    int is_present = follow_turns(engine, task);
    TRY(is_present);
    DEBUG_LOG("%u turns, the last of thread %d", runtime->baton->turn_count, (*task)->tid);
    if (is_present) {
        shortcut_hold_back(engine, *task);
        return status < 0 ? status : 1;
    }
    const struct seat_state *last = seat_of(runtime, *task);
    if (!runtime->recorder) {
        *task = seated(runtime, last->successor);
        return *task ? task_recall(*task) : buffer_damaged(first);
    }
    /* It has stopped only to hand the baton back. An interrupt may be pending, and wake it. */
    bool is_sent_on = holder == *task && holder->stop == TASK_CALL_ENTRY &&
                      last->call.result == RUNTIME_NOT_RUN && !*was_interrupted;
    *task = NULL;
    *arriving = is_sent_on ? NULL : holder;
    status = is_sent_on ? send_away(runtime, holder) : 0;
    return status == -ESRCH ? 0 : status;
}

void shortcut_note_company(struct engine *engine, bool has_company) {
    if (engine->runtime)
        engine->runtime->baton->has_company = has_company;
}

uint64_t shortcut_wanted_room(const struct engine *engine, const struct task *task) {
    return task->seat ? seat_of(engine->runtime, task)->wanted_room : 0;
}

uint32_t shortcut_turns(const struct engine *engine) {
    const struct baton *baton = engine->runtime ? engine->runtime->baton : NULL;
    return baton && baton->holder != BATON_WANTED ? baton->turn_count : 0;
}

static struct task *first_on_bench(const struct runtime *runtime, unsigned start) {
    for (unsigned word = start / 64; word < MIN(runtime->baton->bench_words, SEATS / 64); word++) {
        uint64_t waiting = runtime->baton->bench[word];
        for (waiting &= word == start / 64 ? UINT64_MAX << start % 64 : UINT64_MAX; waiting;
             waiting &= waiting - 1)
            if (runtime->seated[word * 64 + __builtin_ctzll(waiting)])
                return runtime->seated[word * 64 + __builtin_ctzll(waiting)];
    }
    return NULL;
}

struct task *shortcut_next_on_bench(const struct engine *engine, const struct task *after) {
    const struct runtime *runtime = engine->runtime;
    if (!runtime)
        return NULL;
    const struct baton *baton = runtime->baton;
    unsigned seat =
        after ? after->seat : baton->turns[MIN(baton->turn_count - 1, MOST_TURNS - 1U)].seat;
    return first_on_bench(runtime, seat + 1) ?: first_on_bench(runtime, 0);
}

bool shortcut_is_on_bench(const struct engine *engine, const struct task *task) {
    return task->is_away && engine->runtime->baton->bench[task->seat / 64] >> task->seat % 64 & 1;
}

int shortcut_claim(struct engine *engine, struct task *task, struct stop *stop,
                   struct claimed_call *call) {
    const struct runtime_entries *entries = (const struct runtime_entries *)runtime_image;
    const struct seat_state *seat = seat_of(engine->runtime, task);
    TRY(task_recall(task));
    TRY(task_fetch_registers(task));
    set_bench(engine->runtime, task, false);
    task->is_away = false;
    bool has_signal = task->stop == TASK_SIGNALLED;
    if (has_signal)
        TRY(task_ptrace(task, PTRACE_GETSIGINFO, 0, &task->signal));
    /* A fault came from a buffer that another thread has unmapped. */
    has_signal = has_signal && !signal_is_fault(&task->signal);
    *stop = (struct stop){
        .kind = has_signal ? STOP_SIGNAL : STOP_PAUSED,
        .task = task,
        .signal = has_signal ? task->signal : (siginfo_t){0},
    };
    bool has_returned = seat->call.result != RUNTIME_NOT_RUN;
    *call = (struct claimed_call){
        .issued = seat->call,
        .uses_room = seat->uses_room,
        .returned_ns = MIN(seat->returned_ns ?: UINT64_MAX, task->reported_ns),
    };
    if ((uint32_t)task->kernel.rip == entries->slept) /* The layout may have moved since. */
        call->issued.result = (int64_t)task->kernel.rax;
    else if (!has_returned)
        call->issued.result = -SYSCALL_ERESTARTNOINTR;
    return 0;
}
