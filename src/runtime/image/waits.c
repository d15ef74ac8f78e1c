/* Calls that wait. One that would sleep is made from the thread's seat, with its outputs in scratch
 * memory, laid out as record/state/scratch.c would have them. */
#include <linux/futex.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"
#include "syscall/kinds.h"

enum { LARGEST_READ_OUTPUT = 2 * PAGE_BYTES };

/* The kernel looks at the word before it finds that the request makes no sense. */
static bool can_read_word(uint64_t address) {
    return own_call(SYS_rt_sigprocmask, (uint64_t[6]){-1, address & -8, 0, 8}) != -EFAULT;
}

/* The kernel adds 0, and then finds that it does not know the comparison. So nobody wakes. */
static bool can_write_word(uint64_t address) {
    enum { NO_COMPARISON = 15 };
    return own_call(SYS_futex,
                    (uint64_t[6]){RUNTIME_STACK_TOP, FUTEX_WAKE_OP_PRIVATE, 0, 0, address & -4,
                                  FUTEX_OP(FUTEX_OP_ADD, 0, NO_COMPARISON, 0)}) == -ENOSYS;
}

static bool can_write_pages(uint64_t address, uint64_t size) {
    for (uint64_t at = address; at - address < size; at = page_floor(at) + PAGE_BYTES)
        if (!can_write_word(at))
            return false;
    return true;
}

/* The page at `end` must be mapped. The pages before it then have no room to grow, which the kernel
 * finds only after it has seen that they are in one mapping. */
static bool is_one_mapping(uint64_t start, uint64_t end) {
    return own_call(SYS_mremap, (uint64_t[6]){start, end - start, end - start + PAGE_BYTES}) ==
           -ENOMEM;
}

bool is_readable(uint64_t address, uint64_t size) {
    for (uint64_t at = address; at - address < size; at = page_floor(at) + PAGE_BYTES)
        if (at < PAGE_BYTES || !can_read_word(at))
            return false;
    return true;
}

/* A call on bad memory must fail, and consume nothing. Trying a page makes it resident, so a large
 * buffer in one mapping is tried only at its ends. */
static bool is_writable(uint64_t address, uint64_t size) {
    uint64_t first = page_floor(address), last = page_floor(address + size - 1);
    if (last - first > 2 * PAGE_BYTES && can_write_word(last) && is_one_mapping(first, last))
        size = 1;
    return can_write_pages(address, size);
}

static uint64_t room_for(const struct call_output *output, const uint64_t *arguments) {
    return arguments[output->argument]
               ? (output_capacity(output, arguments) + ROOM_ALIGNMENT - 1) & -ROOM_ALIGNMENT
               : 0;
}

/* UINT64_MAX if the outputs cannot move. */
static uint64_t room_needed(const struct call_rule *rule, const uint64_t *arguments) {
    uint64_t total = 0;
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &outputs_of(rule)[i];
        uint64_t room = room_for(output, arguments);
        if (output->shape > SHAPE_BITMAP ? arguments[output->argument] || arguments[output->count]
            : output->shape == SHAPE_BITMAP
                ? room > sizeof(fd_set)
                : (output->traits & OUTPUT_IS_READ) && room > LARGEST_READ_OUTPUT)
            return UINT64_MAX;
        total += room;
    }
    return total;
}

static bool move_outputs(const struct call_rule *rule, const uint64_t *arguments, uint64_t *moved,
                         uint64_t room) {
    copy_bytes(moved, arguments, 6 * sizeof *moved);
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &outputs_of(rule)[i];
        uint64_t address = arguments[output->argument], size = output_capacity(output, arguments);
        if (!room_for(output, arguments))
            continue;
        if (output->traits & OUTPUT_IS_READ) {
            if (!is_readable(address, size))
                return false;
            copy_bytes((void *)room, (void *)address, size);
        }
        moved[output->argument] = room;
        room += room_for(output, arguments);
    }
    return true;
}

/* Tries the call with no timeout, on copies in the free part of the buffer. */
static enum readiness try_poll(const struct call_rule *rule, const struct buffer_record *record) {
    uint64_t arguments[6], room = room_needed(rule, record->words);
    struct timespec no_time = {0};
    if (room > RUNTIME_BUFFER_BYTES - DATA->cursor - record->size ||
        !move_outputs(rule, record->words, arguments, (uintptr_t)(record + 1)))
        return CALL_MUST_STOP;
    arguments[rule->timeout] = rule->kinds[rule->timeout] == TIMEOUT_MS ? 0 : (uintptr_t)&no_time;
    int64_t result = own_call(rule->number, arguments);
    return result < 0 ? CALL_MUST_STOP : result > 0 ? CALL_IS_READY : CALL_WOULD_SLEEP;
}

enum readiness judge_wait(const struct call_rule *rule, struct buffer_record *record) {
    const uint64_t *arguments = record->words;
    if (rule->policy == POLICY_SLEEP)
        return CALL_WOULD_SLEEP;
    if (rule->policy == POLICY_YIELD)
        return seat_to_leave_by() && !baton_is_wanted() ? CALL_IS_READY : CALL_WOULD_SLEEP;
    if (rule->mask && arguments[rule->mask])
        return CALL_MUST_STOP;
    if (rule->kinds[rule->timeout] == TIMEOUT_MS && (uint32_t)arguments[rule->timeout] == 0)
        return CALL_IS_READY;
    if (rule->policy == POLICY_POLL)
        return try_poll(rule, record);
    return is_ready(arguments[0], POLLIN) ? CALL_IS_READY : CALL_WOULD_SLEEP;
}

static bool can_take_outputs(const struct call_rule *rule, const uint64_t *arguments) {
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &outputs_of(rule)[i];
        if (room_for(output, arguments) && (output->traits & OUTPUT_ON_SUCCESS) &&
            !is_writable(arguments[output->argument], output_capacity(output, arguments)))
            return false;
    }
    return true;
}

static bool can_show_inputs(const struct call_rule *rule, const uint64_t *arguments) {
    for (unsigned rest = rule->displayed; rest; rest &= rest - 1)
        if (rule->kinds[__builtin_ctz(rest)] != TIME_IN ||
            !is_readable(arguments[__builtin_ctz(rest)], sizeof(struct timespec)))
            return false;
    return true;
}

void sleep_in_call(const struct call_rule *rule, struct buffer_record *record) {
    struct seat *seat = seat_to_leave_by();
    uint64_t room = room_needed(rule, record->words);
    /* TCP counts bytes under MSG_TRUNC that it does not write. */
    if (!seat || room > LARGEST_ROOM || (rule->flags && (record->words[rule->flags] & MSG_TRUNC)))
        return;
    struct seat_state *state = &seat->state;
    if (room > state->room_size) {
        state->wanted_room = room;
        return;
    }
    record->instruction = RUNTIME_SLEEP;
    record->result = 0;
    if (!can_show_inputs(rule, record->words) || !add_inputs(record, rule) ||
        !can_take_outputs(rule, record->words) ||
        !move_outputs(rule, record->words, state->call.arguments, state->room))
        return;
    state->call.number = rule->number;
    state->rule = rule - SHARED->rules;
    state->uses_room = room > 0;
    DATA->cursor += record->size;
    go_away(seat, 0);
}

bool record_waking(struct seat *seat) {
    const struct syscall_call *call = &seat->state.call;
    const struct call_rule *rule = &SHARED->rules[seat->state.rule];
    struct buffer_record *record = begin_record();
    /* The supervisor hides an ignored signal from a signalfd. */
    if (!record || call->result == -EFAULT ||
        (call->number == SYS_read && call->result == sizeof(struct signalfd_siginfo)))
        return false;
    take_arguments(record);
    record->instruction = RUNTIME_WAKING;
    record->pc = DATA->registers.pc;
    record->number = call->number;
    record->result = call->result;
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &outputs_of(rule)[i];
        uint64_t address = record->words[output->argument];
        uint64_t size = output_size(output, record->words, call->result);
        void *bytes = (void *)call->arguments[output->argument];
        if (!can_write_pages(address, size)) /* Another thread has taken it away. */
            return false;
        syscall_keep_others(bytes, (const void *)address, size, output->unit ?: size,
                            output->members);
        if (size && !add_piece(record, PIECE_WRITE, address, bytes, size))
            return false;
    }
    apply_pieces(record, NULL);
    DATA->registers.general[RAX] = call->result;
    DATA->cursor += record->size;
    return true;
}
