/* image.h: what the runtime's C files share. They run inside the tracee, on a small stack of their
 * own, with no library and no vector registers. Their branches are not ticks.
 *
 * The supervisor may take over at any instruction, and then forgets all that has happened since
 * the entry, apart from the program's call. So nothing else may change the program's state, unless
 * `result` says so. */
#pragma once

#include "runtime/baton.h"
#include "runtime/buffer.h"

#define DATA ((struct runtime_data *)LOW_ENGINE_DATA)
#define SHARED ((const struct runtime_shared *)RUNTIME_SHARED)
#define BATON ((struct baton *)RUNTIME_BATON)
#define FILES ((const struct runtime_files *)RUNTIME_FILES)

enum { RAX, RCX, RDX, RBX, RSI = 6, RDI, R8, R9, R10, R11 };
enum { ANSWER_R11 = ANSWERED_REGISTERS };

/* entry.S */
void runtime_make_call(const uint64_t arguments[6]);
void runtime_make_seated_call(struct syscall_call *call);
void runtime_served(void);
void runtime_go_on(void);
_Noreturn void runtime_use_seat(struct seat *seat, void (*then)(struct seat *)); /* Its stack. */
_Noreturn void runtime_leave_seat(struct seat *seat); /* For runtime_arrive. */
_Noreturn void runtime_stop(void);
void runtime_finish_with_words(uint64_t *one, uint64_t value, uint64_t *other, uint64_t other_value,
                               int64_t result);
void runtime_finish_with_halves(uint32_t *one, uint32_t value, uint32_t *other,
                                uint32_t other_value, int64_t result);
/* Goes on with those registers, but for the bases. With `pauses`, that is an EXIT_SERVED. */
_Noreturn void runtime_jump(const struct tracefmt_registers *registers, bool pauses);

/* Each returns whether it has dealt with the event, and set the answer. */
bool runtime_serve(void);
bool record_call(void);
bool record_vdso_call(void);
bool record_instruction(void);
bool replay_event(void);
bool replay_call(void);
bool record_operand(void);
bool replay_operand(void);
bool record_spin(void);
bool replay_spin(void);
bool runtime_arrive(struct seat *seat);

/* For a thread that has come back. The first logs the return of the seat's call. */
bool record_waking(struct seat *seat);
bool replay_go_on(void);

/* `jump` may be NULL for a record that has no PIECE_JUMP. */
bool apply_pieces(const struct buffer_record *record, const struct tracefmt_registers **jump);

/* clocks.c */
uint64_t runtime_now_ns(void);

/* baton.c */
void runtime_sleep(struct seat *seat);
void runtime_await_baton(struct seat *seat);

/* The running thread's seat, or NULL if it must not go away. */
struct seat *seat_to_leave_by(void);

/* Whether another thread is known to want the baton. */
bool baton_is_wanted(void);

/* Ends the turn with the records so far. The thread will go on from the answer's registers, past
 * the instruction. In replay `successor` is the next to run. */
_Noreturn void go_away(struct seat *seat, uint32_t successor);

/* descriptors.c */
enum readiness { CALL_MUST_STOP = false, CALL_IS_READY = true, CALL_WOULD_SLEEP };
unsigned classify(uint32_t fd);
void forget_class(uint32_t fd);
bool copy_class(uint32_t from, uint32_t to);
bool is_nonblocking(uint32_t fd);
bool can_write(unsigned entry);
bool is_ready(uint32_t fd, short events);
enum readiness judge_transfer(const struct call_rule *rule, const uint64_t *arguments);

/* waits.c */
enum readiness judge_wait(const struct call_rule *rule, struct buffer_record *record);
bool is_readable(uint64_t address, uint64_t size);

/* Returns only if the thread cannot sleep in its seat. */
void sleep_in_call(const struct call_rule *rule, struct buffer_record *record);

/* pieces.c. Each that returns false leaves the event to the supervisor. */
bool add_piece(struct buffer_record *record, enum piece_kind kind, uint64_t address,
               const void *bytes, size_t size);
bool add_inputs(struct buffer_record *record, const struct call_rule *rule);
bool add_outputs(struct buffer_record *record, const struct call_rule *rule);

/* Of a fixed output, an array or a bitmap: the most that it can get, and what it has got. */
uint64_t output_capacity(const struct call_output *output, const uint64_t *arguments);
uint64_t output_size(const struct call_output *output, const uint64_t *arguments, int64_t result);

static inline const struct call_output *outputs_of(const struct call_rule *rule) {
    return &SHARED->outputs[rule->first_output];
}

static inline struct buffer_record *begin_record(void) {
    if (DATA->cursor + sizeof(struct buffer_record) > RUNTIME_BUFFER_BYTES)
        return NULL;
    struct buffer_record *record = (void *)(RUNTIME_BUFFER + DATA->cursor);
    record->size = sizeof *record;
    record->piece_count = 0;
    return record;
}

static inline uint64_t call_argument(int index) {
    static const uint8_t registers[] = {RDI, RSI, RDX, R10, R8, R9};
    return DATA->registers.general[registers[index]];
}

static inline void take_arguments(struct buffer_record *record) {
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++)
        record->words[i] = call_argument(i);
}

/* Starts with an answer that changes nothing. */
static inline void take_answer(void) {
#pragma GCC unroll 4
    for (int i = 0; i < ANSWERED_REGISTERS; i++)
        DATA->answer[i] = DATA->registers.general[i];
    DATA->answer[ANSWER_R11] = DATA->registers.general[R11];
}

static inline uint64_t current_ticks(void) {
    const struct runtime_data *data = DATA;
    uint64_t ticks = data->tick_base + (data->has_cursor ? data->budgets[0] : 0);
#pragma GCC unroll 8
    for (int i = 0; i < RUNTIME_BUDGETS; i++)
        ticks -= data->budgets[i];
    return ticks;
}

/* Of the registers at the event: the one in hash.S, and that of older traces. */
uint64_t runtime_linear_hash(void);
uint64_t mixed_hash(void);

static inline uint64_t current_hash(void) {
    return SHARED->intercepts & TRACEFMT_INTERCEPT_COMPACT ? runtime_linear_hash() : mixed_hash();
}

/* signals.c */
bool record_sigreturn(struct buffer_record *record);

/* For a call that sends the signal to its own thread. It returns only if the call is still to be
 * made. The kernel then stops the thread for the signal. */
void record_own_signal(struct buffer_record *call, unsigned signal);

/* `target` is among the call's arguments. */
bool signal_is_for_itself(const uint64_t *target);

static inline void load_vectors(const void *area, uint64_t components) {
    __asm__ volatile("xrstor64 (%0)"
                     :
                     : "r"(area), "a"((uint32_t)components), "d"(components >> 32)
                     : "memory");
}

/* Fills in where the program is: ticks, pc and the hash of its registers. */
void describe_position(struct buffer_record *record);

/* Whether the call can change these addresses, or make this mapping. Mapping a module takes its
 * stable address, which goes into `arguments`. */
bool range_is_plain(uint64_t start, uint64_t length);
bool range_has_code(uint64_t start, uint64_t length);
bool protection_spoils_code(const uint64_t *arguments);
bool break_is_plain(uint64_t address);
bool mapping_is_plain(uint64_t *arguments, uint64_t *object);

void copy_bytes(void *target, const void *source, size_t size);

static inline uint64_t marks_of(uint32_t key) {
    uint32_t changes = SHARED->mark_changes;
    uint64_t marks = FILES->marks[map_probe(FILES->marks, SHARED->mark_slots, key)].value;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return changes % 2 || changes != SHARED->mark_changes ? MARK_GUARDED | MARK_WATCHED
                                                          : marks | SHARED->common_marks;
}

static inline bool call_is_stopped(uint64_t number) {
    return DATA->stopping_calls[number / 8] >> number % 8 & 1;
}

/* Returns the window that has the operand, or NULL. */
static inline const struct runtime_window *find_window(void) {
    for (const struct runtime_window *window = DATA->windows;
         window < DATA->windows + RUNTIME_WINDOWS; window++)
        if (DATA->operand >= window->start && DATA->operand + DATA->operand_size <= window->end)
            return window;
    return NULL;
}

/* Where an instruction finds a copy of its operand, aligned as the original is. */
static inline void *stand_in_for(uint64_t address) {
    uintptr_t room = (uintptr_t)DATA->stand_in;
    return (void *)(room + (address - room) % LARGEST_OPERAND);
}

static inline int64_t own_call(uint64_t number, const uint64_t arguments[6]) {
    register uint64_t r10 __asm__("r10") = arguments[3], r8 __asm__("r8") = arguments[4],
                          r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return (int64_t)number;
}
