/* Enters the handler of a signal that a thread sends to itself, and returns from any handler, as
 * the kernel would. What is out of the ordinary is left to the kernel. */
#include <sys/syscall.h>

#include "runtime/image/image.h"

enum { RSP = 4, RBP, R12 = 12, R13, R14, R15 };
enum { USER_CODE = 0x33, USER_DATA = 0x2b, TRAP_FLAG = 0x100, DIRECTION_FLAG = 0x400 };
enum { FIRST_MAGIC = 0x46505853, LAST_MAGIC = 0x46505845, SET_MASK = 2 };
enum { ON_STACK = 1, DISABLED = 2, LEGACY_STATES = 3, KEYS_STATE = 1 << 9, TILE_DATA = 1 << 18 };

/* The kernel's layouts. The C library's headers have others, or none. */
struct action {
    uint64_t handler, flags, restorer, mask;
};

struct alternate_stack {
    uint64_t start;
    uint32_t flags;
    uint64_t size;
};

struct saved_state {
    uint16_t control, status, tags, pointers[9];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t registers[432];
    uint32_t magic, extended_size;
    uint64_t components;
    uint32_t size, padding[7];
    uint64_t in_use, reserved[7];
};

struct context {
    uint64_t flags, link;
    struct alternate_stack stack;
    uint64_t general[16], pc, cpu_flags;
    uint16_t cs, gs, fs, ss;
    uint64_t error, trap, old_mask, address;
    const struct saved_state *state;
    uint64_t reserved[8], mask;
};

struct signal_info {
    int32_t signal, error, code, padding, pid, uid, rest[26];
};

struct frame {
    uint64_t restorer;
    struct context context;
    struct signal_info info;
};

static const uint8_t saved_order[] = {R8,  R9,  R10, R11, R12, R13, R14, R15,
                                      RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP};

static int64_t change_mask(const uint64_t *mask, uint64_t *old) {
    return own_call(SYS_rt_sigprocmask,
                    (uint64_t[6]){SET_MASK, (uintptr_t)mask, (uintptr_t)old, sizeof *mask});
}

static struct alternate_stack present_stack(void) {
    struct alternate_stack stack = {0};
    own_call(SYS_sigaltstack, (uint64_t[6]){0, (uintptr_t)&stack});
    return stack;
}

/* The supervisor may look at it after any instruction. */
static void set_progress(int64_t progress) {
    __asm__ volatile("" : : : "memory");
    DATA->result = progress;
    __asm__ volatile("" : : : "memory");
}

/* The special ones act when they are sent, or are the supervisor's too. */
bool signal_is_for_itself(const uint64_t *target) {
    enum { ILL = 4, TRAP, BUS = 7, FPE, KILL, SEGV = 11, CONT = 18, STOP, TSTP, TTIN, TTOU };
    enum {
        SPECIAL = 1 << ILL | 1 << TRAP | 1 << BUS | 1 << FPE | 1 << KILL | 1 << SEGV | 1 << CONT |
                  1 << STOP | 1 << TSTP | 1 << TTIN | 1 << TTOU
    };
    uint32_t signal = target[1];
    return !(signal < 32 && SPECIAL >> signal & 1) &&
           (int32_t)target[0] == own_call(SYS_gettid, (uint64_t[6]){0});
}

static bool is_on(const struct alternate_stack *stack, uint64_t pointer) {
    return pointer - stack->start - 1 < stack->size;
}

/* Where the kernel would put the saved state, with the frame below it. Empty if it would not fit.
 */
static struct runtime_range place_frame(const struct action *action,
                                        const struct alternate_stack *stack) {
    enum { RED_ZONE = 128, USES_STACK = 0x08000000, CALL_ALIGNMENT = 16 };
    uint64_t pointer = DATA->registers.general[RSP], top = pointer - RED_ZONE;
    bool enters = (action->flags & USES_STACK) && stack->size && !is_on(stack, top);
    top = enters ? stack->start + stack->size : top;
    uint64_t state = (top - SHARED->saved_state_bytes - sizeof(uint32_t)) & -SAVED_STATE_ALIGNMENT;
    uint64_t frame = ((state - sizeof(struct frame)) & -CALL_ALIGNMENT) - sizeof frame;
    bool fits = frame < top && (!(enters || is_on(stack, pointer)) || is_on(stack, frame));
    return fits ? (struct runtime_range){frame, state} : (struct runtime_range){0};
}

/* Returns zeroed room, in which `aligned` bytes from its start are aligned for a saved state. */
static void *add_room(struct buffer_record *record, enum piece_kind kind, size_t size,
                      size_t aligned) {
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    size_t padding = -((uintptr_t)(piece + 1) + aligned) % SAVED_STATE_ALIGNMENT;
    *piece = (struct buffer_piece){padding, padding + size, kind};
    record->size += piece_room(piece->size);
    char *room = (char *)(piece + 1) + padding, *to = room;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(0) : "memory");
    return room;
}

static void save_state(struct saved_state *state) {
    uint64_t components = SHARED->saved_components;
    __asm__ volatile("xsave64 (%0)"
                     :
                     : "r"(state), "a"((uint32_t)components), "d"(components >> 32)
                     : "memory");
    for (size_t i = 0; i < sizeof state->pointers / sizeof *state->pointers; i++)
        state->pointers[i] = 0;
    state->in_use |= LEGACY_STATES;
    state->magic = FIRST_MAGIC;
    state->components = components;
    state->size = SHARED->saved_state_bytes;
    state->extended_size = state->size + sizeof(uint32_t);
    *(uint32_t *)((char *)state + state->size) = LAST_MAGIC;
}

/* A handler starts with the state of a new program. That has these protection keys. */
static bool start_afresh(struct saved_state *state, const struct saved_state *old) {
    enum { INITIAL_CONTROL = 0x37f, INITIAL_MXCSR = 0x1f80, INITIAL_KEYS = 0x55555554 };
    state->control = INITIAL_CONTROL;
    state->mxcsr = INITIAL_MXCSR;
    state->mxcsr_mask = old->mxcsr_mask;
    state->in_use = LEGACY_STATES | (old->components & KEYS_STATE);
    if (!(old->components & KEYS_STATE))
        return true;
    *(uint32_t *)((char *)state + SHARED->saved_keys_offset) = INITIAL_KEYS;
    return *(const uint32_t *)((const char *)old + SHARED->saved_keys_offset) == INITIAL_KEYS;
}

static bool has_tiles(void) {
    uint32_t in_use = 0, high;
    if (SHARED->may_have_tiles)
        __asm__ volatile("xgetbv" : "=a"(in_use), "=d"(high) : "c"(1));
    return in_use & TILE_DATA;
}

/* Whether the kernel would do nothing but enter the handler. A real-time signal can be refused. */
static bool is_plainly_handled(unsigned signal, struct action *action, uint64_t *mask) {
    enum { IGNORES = 1, HAS_RESTORER = 0x04000000, RESETS_HANDLER = 0x80000000, REAL_TIME = 32 };
    return signal - 1 < REAL_TIME - 1 &&
           own_call(SYS_rt_sigaction, (uint64_t[6]){signal, 0, (uintptr_t)action, sizeof *mask}) ==
               0 &&
           action->handler > IGNORES && action->handler < USER_SPACE_END &&
           (action->flags & (HAS_RESTORER | RESETS_HANDLER)) == HAS_RESTORER &&
           change_mask(NULL, mask) == 0 && !(*mask >> (signal - 1) & 1);
}

static void describe_context(struct context *context, const struct tracefmt_registers *registers) {
    enum { HAS_EXTENDED_STATE_AND_SS = 7 };
    context->flags = HAS_EXTENDED_STATE_AND_SS;
    for (size_t i = 0; i < sizeof saved_order; i++)
        context->general[i] = registers->general[saved_order[i]];
    context->pc = registers->pc;
    context->cpu_flags = registers->flags;
    context->cs = USER_CODE;
    context->ss = USER_DATA;
}

void record_own_signal(struct buffer_record *call, unsigned signal) {
    enum { FROM_KILL = 0, FROM_TKILL = -6, KEEPS_UNBLOCKED = 0x40000000, MOST_SMALL_PIECES = 2048 };
    struct runtime_data *data = DATA;
    const struct runtime_range *sealed = (void *)RUNTIME_SEALED;
    size_t state_bytes = SHARED->saved_state_bytes;
    struct action action = {0};
    uint64_t mask = 0, number = data->registers.general[RAX];
    if (!state_bytes || sealed->end || data->guarded.end || has_tiles() ||
        data->cursor + MOST_SMALL_PIECES + 2 * state_bytes > RUNTIME_BUFFER_BYTES ||
        !is_plainly_handled(signal, &action, &mask))
        return;
    struct signal_info info = {.signal = (int32_t)signal,
                               .code = number == SYS_kill ? FROM_KILL : FROM_TKILL,
                               .pid = (int32_t)own_call(SYS_getpid, (uint64_t[6]){0}),
                               .uid = (int32_t)own_call(SYS_getuid, (uint64_t[6]){0})};
    struct alternate_stack stack = present_stack();
    struct runtime_range place = place_frame(&action, &stack);
    if (!place.end || (stack.flags & ~DISABLED) ||
        (number != SYS_tkill && (int32_t)call->words[0] != info.pid))
        return;
    size_t below = place.end - place.start, frame_bytes = below + state_bytes + sizeof(uint32_t);
    /* A fault here leaves it all to the kernel. */
    for (uint64_t at = place.start; at < place.start + frame_bytes;
         at = page_floor(at) + PAGE_BYTES)
        __asm__ volatile("lock orb $0, %0" : "+m"(*(char *)at));

    struct tracefmt_registers next;
    copy_bytes(&next, &data->registers, sizeof next);
    next.general[RAX] = 0;
    next.pc = next.general[RCX] = data->answer[RCX];
    next.general[R11] = R11_AFTER_SYSCALL;
    struct buffer_record *record = (void *)((char *)call + call->size);
    *record = (struct buffer_record){.size = sizeof *record,
                                     .instruction = RUNTIME_SIGNAL,
                                     .ticks = call->ticks,
                                     .pc = next.pc,
                                     .number = signal};
    add_piece(record, PIECE_SIGINFO, 0, &info, sizeof info);
    record->words[SIGNAL_FRAME] = place.start;
    struct frame *frame = add_room(record, PIECE_FRAME, frame_bytes, below);
    struct saved_state *saved = (void *)((char *)frame + below);
    frame->restorer = action.restorer;
    describe_context(&frame->context, &next);
    frame->context.stack = stack;
    frame->context.mask = frame->context.old_mask = mask;
    frame->context.state = (void *)place.end;
    copy_bytes(&frame->info, &info, sizeof info);
    save_state(saved);

    next.general[RDI] = signal;
    next.general[RSI] = place.start + offsetof(struct frame, info);
    next.general[RDX] = place.start + offsetof(struct frame, context);
    next.general[RSP] = place.start;
    next.pc = action.handler;
    next.flags &= ~(uint64_t)DIRECTION_FLAG;
    const struct buffer_piece *jump = (const void *)((char *)record + record->size);
    add_piece(record, PIECE_JUMP, 0, &next, sizeof next);
    struct saved_state *fresh = add_room(record, PIECE_VECTORS, state_bytes, 0);
    if (!start_afresh(fresh, saved))
        return;
    record->words[SIGNAL_MASK] =
        mask | action.mask | (action.flags & KEEPS_UNBLOCKED ? 0 : 1ULL << (signal - 1));
    call->number = number;
    call->result = 0;
    data->cursor += call->size + record->size;
    set_progress(RUNTIME_ENTERING_HANDLER);
    change_mask(&record->words[SIGNAL_MASK], NULL);
    copy_bytes((void *)place.start, frame, frame_bytes);
    load_vectors(fresh, saved->components);
    runtime_jump((const void *)(jump + 1), false);
}

/* As the kernel makes it for a thread that has never used tiles. */
static bool is_usual_state(const struct saved_state *state) {
    if (!state || (uintptr_t)state % SAVED_STATE_ALIGNMENT || state->magic != FIRST_MAGIC ||
        !state->size || state->size != SHARED->saved_state_bytes ||
        state->size > state->extended_size || state->components != SHARED->saved_components)
        return false;
    uint64_t reserved = state->in_use & ~state->components;
    for (size_t i = 0; i < sizeof state->reserved / sizeof *state->reserved; i++)
        reserved |= state->reserved[i];
    return !reserved && *(const uint32_t *)((const char *)state + state->size) == LAST_MAGIC;
}

static bool keeps_stack(const struct alternate_stack *saved) {
    struct alternate_stack now = present_stack();
    return now.start == saved->start && now.size == saved->size &&
           !((now.flags | saved->flags) & ~(now.size ? ON_STACK : ON_STACK | DISABLED));
}

/* Whenever the supervisor takes over, it has the kernel do all of this again. */
bool record_sigreturn(struct buffer_record *record) {
    enum { RESTORED_FLAGS = 0x50dd5 };
    struct runtime_data *data = DATA;
    set_progress(RUNTIME_BEGUN);
    const struct context *context = (const void *)data->registers.general[RSP];
    if (context->cs != USER_CODE || context->ss != USER_DATA || (context->cpu_flags & TRAP_FLAG) ||
        !is_usual_state(context->state) || has_tiles() || !keeps_stack(&context->stack))
        return false;
    struct tracefmt_registers next;
    for (size_t i = 0; i < sizeof saved_order; i++)
        next.general[saved_order[i]] = context->general[i];
    next.pc = context->pc;
    next.flags = (data->registers.flags & ~RESTORED_FLAGS) | (context->cpu_flags & RESTORED_FLAGS);
    next.fs_base = data->registers.fs_base;
    next.gs_base = data->registers.gs_base;
    describe_position(record);
    record->number = SYS_rt_sigreturn;
    record->result = (int64_t)next.general[RAX];
    const struct buffer_piece *jump = (const void *)((char *)record + record->size);
    if (!add_piece(record, PIECE_JUMP, 0, &next, sizeof next) ||
        !add_piece(record, PIECE_VECTORS, 0, context->state, context->state->size))
        return false;
    load_vectors(context->state, context->state->components);
    if (change_mask(&context->mask, NULL) != 0)
        return false;
    data->cursor += record->size;
    runtime_jump((const void *)(jump + 1), false);
}
