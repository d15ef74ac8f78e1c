/* The hops. Memory is followed with a watchpoint, and a register by steps, since its last write is
 * mostly near. leap.c is for when it is not. */
#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "engine/engine.h"
#include "gdb/origin/origin.h"
#include "syscall/call_event.h"
#include "syscall/effects.h"
#include "tracee/space.h"

enum { MOST_HOPS = 1000, STEPS_BEFORE_LEAPING = 4096, POPS_BEFORE_LEAPING = 8 };

static int conclude_move(struct origin *origin, int status, const struct session_stop *stop) {
    traps_free(session_traps(origin->session));
    TRY(status);
    return stop->reason == SESSION_INTERRUPTED ? error_set(EINTR, "interrupted") : 0;
}

int origin_run(struct origin *origin, enum session_direction direction, uint32_t stepping,
               struct session_stop *stop) {
    return conclude_move(origin, session_run(origin->session, direction, stepping, stop), stop);
}

static int watch(struct origin *origin, tracee_address address, uint64_t length) {
    return traps_add_watchpoint(session_traps(origin->session),
                                (struct watchpoint){address, length, .reads = false});
}

/* A point with no exact place gets that of the event before it. */
static int find_place(struct origin *origin, uint32_t thread) {
    origin->thread = thread;
    int status = session_find_place(origin->session, thread, &origin->place);
    if (status == -ERANGE)
        origin->place =
            (struct place){PLACE_EXACT, session_event(origin->session) - 1, .thread = thread};
    return status == -ERANGE ? 0 : status;
}

static int read_next_event(const struct origin *origin, const struct tracefmt_event **event) {
    return session_read_event(origin->session, session_event(origin->session), event);
}

static const struct outline_thread *thread_of(const struct origin *origin,
                                              const struct tracefmt_event *event) {
    return outline_thread_at(&origin->server->target->outline, event->task, event->number - 1);
}

static void note_owner(struct origin *origin) {
    struct activation present;
    bool is_known = spot_is_callee_saved(origin->spot) &&
                    sites_find_activation(origin->sites, origin_task(origin), 0, 0, &present);
    origin->owner = is_known ? present.base : 0;
    origin->may_leap = true;
    origin->pops = 0;
}

static int lose_track(struct origin *origin) {
    origin->ending.count = 0;
    return ending_say(origin, "The chain breaks here: the value was another one then, and no "
                              "instruction or call shows the change.\n");
}

static int follow_copy(struct origin *origin, const struct instruction *instruction,
                       struct derivation copy) {
    /* A register that is saved and restored has gone nowhere. */
    bool is_shown = !copy.is_incidental && !origin->was_popped;
    origin->was_popped = copy.is_incidental && copy.source.kind == SPOT_MEMORY;
    origin->pops += origin->was_popped;
    if (is_shown)
        listing_add(origin);
    origin->spot = copy.source;
    origin->is_reversed ^= copy.is_reversed;
    if (!origin_is_held(origin)) {
        listing_add(origin);
        return lose_track(origin);
    }
    if (is_shown) {
        note_owner(origin);
        ending_note_lookup(origin, instruction);
        listing_drop_round_trip(origin);
    }
    return 1;
}

/* For the instruction that the thread is at. */
static int follow_instruction(struct origin *origin) {
    struct instruction instruction;
    struct machine machine = machine_of(origin_task(origin));
    engine_decode(origin_task(origin), &instruction);
    struct derivation derived = dataflow_derive(&instruction, &machine, origin->spot);
    if (derived.kind == DERIVED_NOT && origin_is_held(origin))
        return 1;
    if (derived.kind != DERIVED_NOT)
        origin_narrow(origin, derived.written);
    if (derived.kind == DERIVED_COPY)
        return follow_copy(origin, &instruction, derived);
    listing_add(origin);
    ending_at_instruction(origin, &instruction, derived.kind ?: DERIVED_COMPUTED);
    if (instruction_calls_kernel(&instruction))
        return 0;
    struct session_stop stop;
    TRY(origin_run(origin, SESSION_FORWARDS, origin->thread, &stop));
    return origin_task(origin) && origin_is_held(origin) ? 0 : lose_track(origin);
}

/* From the start of a thread or a process to the call that made it, if the trace has that. */
static int go_to_parent(struct origin *origin) {
    const struct tracefmt_event *event;
    struct session_stop stop;
    uint64_t number = session_event(origin->session) - 1;
    TRY(session_read_event(origin->session, number, &event));
    const struct outline_thread *parent = thread_of(origin, event);
    if (number <= origin->server->target->outline.head_end || !parent ||
        !effect_find(event, TRACEFMT_EFFECT_SPAWN))
        return 0;
    session_choose_process(origin->session, parent->process->id);
    TRY(conclude_move(origin, session_go_to_event(origin->session, number, true, &stop), &stop));
    TRY(find_place(origin, parent->id));
    return 1;
}

static bool is_general(struct spot spot, enum general_register number) {
    return spot.kind == SPOT_GENERAL && spot.number == number;
}

static int follow_spawn(struct origin *origin) {
    if (!origin_is_held(origin))
        return lose_track(origin);
    int has_parent = go_to_parent(origin);
    TRY(has_parent);
    if (!has_parent)
        return ending_at_start(origin);
    if (!is_general(origin->spot, RAX) && origin_is_held(origin))
        return 1;
    listing_add(origin);
    return ending_at_event(origin, "The kernel gave it to the child of",
                           session_event(origin->session));
}

/* ---- Memory ---- */

/* The memory whose contents the effect replaces. */
static struct range range_of(const struct tracefmt_effect *effect) {
    uint64_t start = effect->range.address;
    switch (effect->kind) {
    case TRACEFMT_EFFECT_WRITE:
        return (struct range){start, start + effect->size + effect->rest.size};
    case TRACEFMT_EFFECT_MAP:
        return (struct range){start, start + effect->map.length};
    case TRACEFMT_EFFECT_ADVISE:
        return (struct range){
            start, start + (effect->range.value == MADV_DONTNEED ? effect->range.length : 0)};
    case TRACEFMT_EFFECT_REMAP:
        return (struct range){effect->remap.new_address,
                              effect->remap.new_address + effect->remap.new_length};
    default:
        return (struct range){0};
    }
}

/* Its size is 0 if they do not overlap. */
static struct spot overlap(struct spot spot, struct range range) {
    uint64_t start = MAX(spot.offset, range.start), end = MIN(spot.offset + spot.size, range.end);
    return (struct spot){SPOT_MEMORY, 0, start, start < end ? end - start : 0};
}

/* A watchpoint does not notice a new mapping that has the same bytes. */
unsigned origin_catches(void *context, const struct tracefmt_event *event) {
    const struct origin *origin = context;
    for (size_t i = 0; origin->spot.kind == SPOT_MEMORY && i < event->effect_count; i++)
        if (event->effects[i].kind != TRACEFMT_EFFECT_WRITE &&
            overlap(origin->spot, range_of(&event->effects[i])).size)
            return SESSION_CATCH_BEFORE;
    return 0;
}

/* How much the event wrote ahead of that effect, into the buffers of one call such as readv. */
static uint64_t count_written_before(const struct tracefmt_event *event,
                                     const struct tracefmt_effect *effect) {
    uint64_t count = 0;
    for (const struct tracefmt_effect *each = event->effects; each < effect; each++)
        count += each->kind == TRACEFMT_EFFECT_WRITE ? each->size + each->rest.size : 0;
    return count;
}

/* Whether the spot is in the data of what a call has read, and if so gives its offset in that. */
static bool find_in_data(const struct origin *origin, const struct tracefmt_event *event,
                         uint64_t *offset) {
    const struct syscall_row *row = event_ends_call(event) ? syscall_row(event->code) : NULL;
    if (!row || event->code != SYS_recvmsg)
        return row && (row->hook == HOOK_READ || event->code == SYS_recvfrom) &&
               (int64_t)*offset < event->result;
    struct task *task = origin_task(origin);
    struct msghdr message = {0};
    struct iovec piece = {0};
    state_read(task, task->registers.general[RSI], &message, sizeof message);
    for (uint64_t i = 0, before = 0; i < MIN(message.msg_iovlen, IOV_MAX);
         i++, before += piece.iov_len) {
        state_read(task, (uintptr_t)(message.msg_iov + i), &piece, sizeof piece);
        uint64_t within = origin->spot.offset - (uintptr_t)piece.iov_base;
        if (within < piece.iov_len) {
            *offset = before + within;
            return true;
        }
    }
    return false;
}

static int follow_mapping(struct origin *origin, uint64_t number, struct tracefmt_effect effect) {
    uint64_t offset = origin->spot.offset - range_of(&effect).start;
    bool is_kept = effect.kind == TRACEFMT_EFFECT_REMAP && offset < effect.remap.length;
    if (is_kept && effect.remap.address == effect.remap.new_address &&
        offset + origin->spot.size <= effect.remap.length)
        return 1;
    if (is_kept) {
        origin_narrow(origin, overlap(origin->spot, (struct range){0, effect.remap.new_address +
                                                                          effect.remap.length}));
        origin->spot.offset = effect.remap.address + offset;
        listing_add(origin);
        return 1;
    }
    struct session_stop stop;
    listing_add(origin);
    /* Only afterwards does the model show what is mapped there. */
    TRY(conclude_move(origin, session_go_to_event(origin->session, number + 1, false, &stop),
                      &stop));
    if (!origin_is_held(origin))
        return lose_track(origin);
    const struct mapping *mapping = space_find(origin_task(origin)->space, origin->spot.offset);
    if (sites_is_in_binary(origin->sites, origin_task(origin), origin->spot.offset))
        listing_drop_last(origin); /* It is the loader's. */
    if (mapping && mapping->object && *mapping->object->name)
        return ending_in_file(origin, mapping);
    return ending_at_event(origin, "Nothing has written it. It is still zero from", number);
}

/* For the event that has just arrived. What it writes into a new mapping is that mapping's. */
static int follow_event(struct origin *origin) {
    const struct tracefmt_event *event;
    const struct tracefmt_effect *last = NULL;
    TRY(read_next_event(origin, &event));
    for (const struct tracefmt_effect *effect = event->effects;
         effect < event->effects + event->effect_count; effect++)
        if (overlap(origin->spot, range_of(effect)).size &&
            !(last && last->kind == TRACEFMT_EFFECT_MAP))
            last = effect;
    if (!last && origin_is_held(origin))
        return 1;
    if (!last) {
        listing_add(origin);
        return ending_at_event(origin, "It was changed by", event->number);
    }
    origin_narrow(origin, overlap(origin->spot, range_of(last)));
    if (last->kind != TRACEFMT_EFFECT_WRITE)
        return follow_mapping(origin, event->number, *last);
    uint64_t offset = count_written_before(event, last) + origin->spot.offset - last->write.address;
    bool is_data = find_in_data(origin, event, &offset);
    listing_add(origin);
    return ending_at_input(origin, session_event(origin->session), offset, is_data);
}

/* The address at which `view` shows the bytes that `own` has at `address`, or 0. */
static tracee_address find_alias(const struct mapping *own, tracee_address address,
                                 const struct mapping *view) {
    uint64_t within = address - own->start + own->offset - view->offset;
    return own->object && view->object == own->object && view->shared &&
                   within < view->end - view->start
               ? view->start + within
               : 0;
}

/* The same anywhere in the other task. */
static tracee_address translate(const struct task *task, tracee_address address,
                                const struct task *other) {
    const struct mapping *own = space_find(task->space, address);
    if (!other || !own || task->space == other->space)
        return other && own ? address : 0;
    space_each (view, other->space)
        if (find_alias(own, address, view))
            return find_alias(own, address, view);
    return 0;
}

/* A ring buffer, for one, may be mapped twice. */
static int watch_aliases(struct origin *origin, const struct mapping *own) {
    TRY(watch(origin, origin->spot.offset, origin->spot.size));
    if (!own || !own->shared)
        return 0;
    space_each (view, origin_task(origin)->space) {
        tracee_address alias = find_alias(own, origin->spot.offset, view);
        if (alias && view != own)
            TRY(watch(origin, alias, origin->spot.size));
    }
    return 0;
}

/* Another process is about to change it, somewhere in its next move. From the end of that, a
 * watchpoint of its own finds where. */
static int follow_stranger(struct origin *origin, const struct outline_thread *stranger) {
    struct session *session = origin->session;
    struct session_stop stop;
    uint32_t process = session_process(session);
    const struct task *task = origin_task(origin);
    session_choose_process(session, stranger->process->id);
    tracee_address address =
        translate(task, origin->spot.offset, session_task(session, stranger->id));
    session_choose_process(session, process);
    if (!address)
        return ending_at_event(origin, "Another process changed it, by", session_event(session));
    TRY(watch(origin, origin->spot.offset, origin->spot.size));
    TRY(origin_run(origin, SESSION_FORWARDS, 0, &stop));
    session_choose_process(session, stranger->process->id);
    origin->thread = stranger->id;
    origin->spot.offset = address;
    return origin_task(origin) ? 1 : lose_track(origin);
}

static int follow_memory(struct origin *origin) {
    struct task *task = origin_task(origin);
    const struct mapping *mapping = space_find(task->space, origin->spot.offset);
    const struct object *file = mapping ? mapping->object : NULL;
    if (file && (file->is_outside || mapping->withheld))
        return ending_in_file(origin, mapping);
    if (file && !file->is_mutable && !mapping->altered &&
        sites_is_in_binary(origin->sites, task, origin->spot.offset))
        return ending_in_file(origin, mapping);

    struct session_stop stop;
    const struct tracefmt_event *event;
    TRY(watch_aliases(origin, mapping));
    TRY(origin_run(origin, SESSION_BACKWARDS, 0, &stop));
    TRY(find_place(origin, stop.thread));
    if (stop.reason == SESSION_START)
        return follow_spawn(origin);
    if (stop.reason == SESSION_WATCHPOINT)
        origin->spot.offset = stop.watchpoint.address;
    TRY(read_next_event(origin, &event));
    const struct outline_thread *writer = thread_of(origin, event);
    if (writer && writer->process->id != session_process(origin->session))
        return follow_stranger(origin, writer);
    return origin->place.arrived && event->kind != TRACEFMT_EVENT_INSTRUCTION
               ? follow_event(origin)
               : follow_instruction(origin);
}

/* ---- Registers ---- */

struct register_search {
    struct spot spot;
    unsigned steps;
};

static bool returns_from_handler(const struct task *task, const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_SYSCALL &&
           task->registers.general[RAX] == SYS_rt_sigreturn;
}

static bool may_write(struct task *task, const struct tracefmt_event *event, struct spot spot) {
    struct instruction instruction;
    struct machine machine = machine_of(task);
    if (event && event->kind != TRACEFMT_EVENT_INSTRUCTION)
        return event->kind == TRACEFMT_EVENT_SIGNAL;
    engine_decode(task, &instruction);
    return returns_from_handler(task, &instruction) ||
           dataflow_derive(&instruction, &machine, spot).kind != DERIVED_NOT;
}

/* Once it has taken too long any step will do, which is then one that no write follows. */
static bool counts_step(void *context, struct task *task, const struct tracefmt_event *event) {
    struct register_search *search = context;
    return ++search->steps > STEPS_BEFORE_LEAPING || may_write(task, event, search->spot);
}

/* Passes over the whole handler, unless that changed the register in its context. */
static int follow_handler(struct origin *origin) {
    static const uint8_t slots[GENERAL_REGISTERS] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    struct session_stop stop;
    tracee_address context = origin_task(origin)->registers.general[RSP];
    struct spot saved = {SPOT_MEMORY, 0, context + offsetof(ucontext_t, uc_mcontext.gregs), 1};
    if (origin->spot.kind == SPOT_GENERAL) {
        saved.offset += slots[origin->spot.number] * sizeof(greg_t) + origin->spot.offset;
        saved.size = origin->spot.size;
    }
    for (;;) { /* The handler may have forked. */
        TRY(watch(origin, saved.offset, saved.size));
        TRY(origin_run(origin, SESSION_BACKWARDS, 0, &stop));
        TRY(find_place(origin, stop.thread));
        if (stop.reason != SESSION_START)
            break;
        int has_parent = go_to_parent(origin);
        if (has_parent <= 0)
            return has_parent ?: ending_at_start(origin);
    }
    if (origin->place.arrived)
        return 1;
    if (origin->spot.kind != SPOT_GENERAL)
        return lose_track(origin);
    origin->spot = saved;
    return follow_instruction(origin);
}

static int follow_signal(struct origin *origin) {
    struct spot spot = origin->spot;
    if (!is_general(spot, RDI) && !is_general(spot, RSI) && !is_general(spot, RDX) &&
        origin_is_held(origin))
        return 1;
    listing_add(origin);
    return ending_at_event(origin, "The kernel gave it to the handler of",
                           session_event(origin->session));
}

/* The search began before event `end`. A call that had not returned by then has changed nothing. */
static int follow_result(struct origin *origin, uint64_t end) {
    for (uint64_t number = session_event(origin->session); number < end; number++) {
        const struct tracefmt_event *event;
        TRY(session_read_event(origin->session, number, &event));
        if (event->task != origin->thread || !event_ends_call(event))
            continue;
        listing_add(origin);
        return ending_at_event(origin, "It is the result of", number);
    }
    return 1;
}

static bool is_restoring(const struct origin *origin, const struct instruction *instruction) {
    struct machine machine = machine_of(origin_task(origin));
    struct derivation derived = dataflow_derive(instruction, &machine, origin->spot);
    return spot_is_callee_saved(origin->spot) && derived.is_incidental &&
           derived.source.kind == SPOT_MEMORY;
}

static int follow_register(struct origin *origin) {
    struct register_search search = {origin->spot, 0};
    struct session_stop stop;
    struct instruction instruction;
    const struct tracefmt_event *event = NULL;
    uint64_t end = session_event(origin->session);
    int status = session_step_back_to(origin->session, origin->thread,
                                      &(struct step_filter){counts_step, &search}, &stop);
    TRY(conclude_move(origin, status, &stop));
    TRY(find_place(origin, origin->thread));
    if (stop.reason == SESSION_START)
        return follow_spawn(origin);
    if (origin->place.arrived)
        TRY(read_next_event(origin, &event));
    if (!may_write(origin_task(origin), event, origin->spot)) {
        origin->hops--;
        TRY(origin_leap(origin, false));
        return 1;
    }
    if (event && event->kind == TRACEFMT_EVENT_SIGNAL)
        return follow_signal(origin);
    engine_decode(origin_task(origin), &instruction);
    if (returns_from_handler(origin_task(origin), &instruction))
        return follow_handler(origin);
    if (instruction.kind == INSTRUCTION_SYSCALL && is_general(origin->spot, RAX))
        return follow_result(origin, end);
    int has_leapt = origin->pops >= POPS_BEFORE_LEAPING && is_restoring(origin, &instruction)
                        ? origin_leap(origin, true)
                        : 0;
    return has_leapt ?: follow_instruction(origin);
}

int origin_follow(struct origin *origin) {
    int goes_on = 1;
    traps_free(session_traps(origin->session));
    note_owner(origin);
    while (goes_on > 0) {
        struct spot spot = origin->spot;
        DEBUG_LOG("follows %lu bytes of kind %d, number %u, at %#lx, from pc %#lx", spot.size,
                  spot.kind, spot.number, spot.offset, origin_task(origin)->registers.pc);
        if (origin->hops++ >= MOST_HOPS && !origin->was_popped && spot.kind != SPOT_FLAGS)
            return find_place(origin, origin->thread) ?: ending_short(origin);
        goes_on = spot.kind == SPOT_MEMORY ? follow_memory(origin) : follow_register(origin);
    }
    return goes_on;
}
