/* A thread's way out of its turn and back: see runtime/baton.h. */
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"

enum {
    LONG_TURN_NS = 2000000, /* A thread that wakes into one has the supervisor end it. */
    LAST_SPIN_GAP = 1 << 16,
};

static bool is_replaying(void) {
    return BATON->mode >= RUNTIME_REPLAYING;
}

static uint32_t number_of(const struct seat *seat) {
    return seat - BATON->seats;
}

static struct turn *last_turn(void) {
    return &BATON->turns[BATON->turn_count - 1];
}

/* Returns the first seat on the bench after this one, going round, or 0. */
static uint32_t next_on_bench(uint32_t after) {
    uint32_t words = BATON->bench_words;
    for (uint32_t i = 0, word = after / 64; i <= words;
         i++, word = word + 1 < words ? word + 1 : 0) {
        uint64_t waiting = BATON->bench[word] & (i == 0 ? ~UINT64_C(1) << after % 64 : UINT64_MAX);
        if (waiting)
            return word * 64 + __builtin_ctzll(waiting);
    }
    return 0;
}

static bool move_baton(uint32_t from, uint32_t to) {
    return atomic_compare_exchange_strong(&BATON->holder, &from, to);
}

static void ring(uint32_t number) {
    uint32_t *bell = &BATON->seats[number].state.bell;
    if (__atomic_exchange_n(bell, 0, __ATOMIC_SEQ_CST))
        own_call(SYS_futex, (uint64_t[6]){(uintptr_t)bell, FUTEX_WAKE, 1});
}

void runtime_await_baton(struct seat *seat) {
    uint32_t number = number_of(seat);
    for (;;) {
        __atomic_store_n(&seat->state.bell, 1, __ATOMIC_SEQ_CST);
        if ((BATON->holder & ~BATON_WANTED) == number || move_baton(0, number))
            break;
        own_call(SYS_futex, (uint64_t[6]){(uintptr_t)&seat->state.bell, FUTEX_WAIT, 1});
    }
    seat->state.bell = 0;
    BATON->bench[number / 64] &= ~(UINT64_C(1) << number % 64);
    runtime_leave_seat(seat);
}

static void sit_on_bench(uint32_t number) {
    BATON->bench[number / 64] |= UINT64_C(1) << number % 64;
}

/* Passing the baton is all that a yield has to do. The kernel would give the CPU to strangers. */
static bool only_gives_way(const struct seat *seat) {
    return seat->state.call.number == NO_CALL || seat->state.call.number == SYS_sched_yield;
}

void runtime_sleep(struct seat *seat) {
    struct seat_state *state = &seat->state;
    if (only_gives_way(seat)) {
        state->call.result = 0;
        state->returned_ns = runtime_now_ns();
        runtime_await_baton(seat);
        return;
    }
    runtime_make_seated_call(&state->call);
    state->returned_ns = runtime_now_ns();
    if (syscall_interrupted(state->call.result))
        runtime_stop();
    if (move_baton(0, number_of(seat)))
        runtime_leave_seat(seat);
    /* The first of a crowd tells the supervisor, which also looks at the bench every period. */
    bool is_first = !next_on_bench(0);
    sit_on_bench(number_of(seat));
    uint32_t holder = BATON->holder;
    const struct turn *turn = last_turn();
    if (is_first &&
        (holder == BATON_WANTED ||
         (holder && !turn->end && (int64_t)(state->returned_ns - turn->began_ns) > LONG_TURN_NS)))
        runtime_stop();
    runtime_await_baton(seat);
}

/* If the supervisor wants the baton, it resumes the thread at one of the two calls at the end. */
static void pass_baton(struct seat *seat) {
    uint32_t number = number_of(seat);
    uint32_t next = is_replaying() ? seat->state.successor : next_on_bench(number);
    bool has_call = seat->state.call.number != NO_CALL;
    if (only_gives_way(seat) && !is_replaying())
        sit_on_bench(number);
    if (!move_baton(number, next))
        runtime_stop();
    if (!next && (next = next_on_bench(number)) && !move_baton(0, next))
        next = 0;
    if (next)
        ring(next);
    (has_call ? runtime_sleep : runtime_await_baton)(seat);
}

struct seat *seat_to_leave_by(void) {
    const struct runtime_range *sealed = (void *)RUNTIME_SEALED;
    return DATA->patience_ns && !sealed->end && BATON->turn_count < MOST_TURNS
               ? &BATON->seats[DATA->seat]
               : NULL;
}

bool baton_is_wanted(void) {
    return DATA->has_rivals || (DATA->seat && (BATON->holder & BATON_WANTED)) || next_on_bench(0);
}

void go_away(struct seat *seat, uint32_t successor) {
    struct runtime_data *data = DATA;
    struct seat_state *state = &seat->state;
    copy_bytes(&state->registers, &data->registers, sizeof state->registers);
    for (int i = 0; i < ANSWERED_REGISTERS; i++)
        state->registers.general[i] = data->answer[i];
    state->registers.general[R11] = data->answer[ANSWER_R11];
    state->registers.pc += data->instruction_length;
    state->ticks = current_ticks();
    state->call.result = RUNTIME_NOT_RUN;
    state->returned_ns = 0;
    if (successor)
        state->successor = successor;
    else
        last_turn()->ended_ns = data->left_ns = runtime_now_ns();
    __atomic_store_n(&last_turn()->end, data->cursor, __ATOMIC_RELEASE);
    runtime_use_seat(seat, pass_baton);
}

static void take_state(const struct seat *seat) {
    struct runtime_data *data = DATA;
    copy_bytes(&data->registers, &seat->state.registers, sizeof data->registers);
    for (int i = 0; i < RUNTIME_BUDGETS; i++)
        data->budgets[i] = BATON->budget;
    data->tick_base = seat->state.ticks + RUNTIME_BUDGETS * (uint64_t)BATON->budget;
    data->cursor = last_turn()->end;
    data->repeats_end = NO_REPEATS;
    data->mode = BATON->mode;
    data->buffer_end = BATON->buffer_end;
    data->seat = number_of(seat);
    data->instruction = RUNTIME_SPIN;
    data->instruction_length = 0;
    data->result = RUNTIME_NOT_RUN;
    data->resume = (uintptr_t)runtime_go_on;
    data->spins_left = data->spin_gap = BATON->spin_gap;
    data->spin_ticks = NO_SPIN;
    data->has_rivals = false;
}

bool runtime_arrive(struct seat *seat) {
    struct runtime_data *data = DATA;
    uint64_t now_ns = is_replaying() ? data->left_ns : runtime_now_ns();
    if (now_ns - data->left_ns >= data->patience_ns)
        runtime_stop();
    take_state(seat);
    if (seat->state.call.number != NO_CALL && !record_waking(seat))
        runtime_stop();
    data->cursor_at_entry = data->cursor;
    take_answer();
    last_turn()[1] = (struct turn){data->seat, 0, now_ns, 0, seat->state.returned_ns};
    BATON->turn_count++;
    return !is_replaying() || replay_go_on();
}

/* The first call only notes the ticks. One with other ticks is the first arrival since a tick,
 * which makes a position. */
bool record_spin(void) {
    struct runtime_data *data = DATA;
    uint64_t last = data->spin_ticks, ticks = data->spin_ticks = current_ticks();
    data->spins_left = data->gives_way ? 1 : UINT32_MAX;
    if (!data->gives_way || last == NO_SPIN || last == ticks)
        return true;
    data->spin_ticks = NO_SPIN;
    bool spins = data->operand_size == SPIN_BY_PAUSE || ticks - last == data->operand_size;
    /* A thread that has been woken may not have had the CPU. */
    if (spins && !baton_is_wanted() && SHARED->buffers_calls)
        own_call(SYS_sched_yield, (uint64_t[6]){0});
    if (!spins || !baton_is_wanted()) {
        data->spin_gap *= data->spin_gap < LAST_SPIN_GAP ? 2 : 1;
        data->spins_left = data->spin_gap;
        return true;
    }
    struct seat *seat = seat_to_leave_by();
    struct buffer_record *record = begin_record();
    if (!seat || !record)
        return false;
    describe_position(record);
    data->cursor += record->size;
    seat->state.call.number = NO_CALL;
    go_away(seat, 0);
}
