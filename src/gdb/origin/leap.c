/* Goes far back for a register, at full speed: to the last instruction of one call of one function
 * that writes it, or else to the start of that call. Breakpoints find those.
 *
 * A callee-saved register belongs to the call that last used it, whose base is the `owner`. What
 * that calls is trusted only to save and restore it, however often. For any other register, a call
 * counts as a write unless the callee's code shows that it has none. The register must have the
 * value on arrival, or else the leap is undone and steps take over. */
#include <errno.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "engine/engine.h"
#include "gdb/origin/origin.h"

enum { MOST_PARTS = 64, MOST_STRANGERS = 4096 };

typedef VEC(struct range) code_parts;

struct leap {
    struct activation activation;
    bool is_returning; /* Forwards, from a call. */
    bool is_restoring;
    unsigned strangers; /* Hits in other calls of the function. */
    code_parts parts;
    struct map callees; /* By address: 1 if it leaves the register alone, else 2. */
};

bool spot_is_callee_saved(struct spot spot) {
    return spot.kind == SPOT_GENERAL &&
           (spot.number == RBX || spot.number == RBP || spot.number >= R12);
}

static bool may_be_result(struct spot spot) {
    return spot.kind == SPOT_GENERAL ? spot.number == RAX || spot.number == RDX : spot.number < 2;
}

static bool is_entry(const struct leap *leap, tracee_address pc) {
    vec_each (part, &leap->parts)
        if (part->start == pc)
            return true;
    return false;
}

static bool is_writing(const struct origin *origin, struct task *task,
                       const struct instruction *instruction) {
    struct machine machine = machine_of(task);
    return dataflow_derive(instruction, &machine, origin->spot).kind != DERIVED_NOT;
}

/* In a recursion, following each save of the register is the quicker way. */
static bool has_given_up(const struct leap *leap) {
    return leap->is_restoring && leap->strangers > MOST_STRANGERS;
}

bool origin_accepts(void *context, uint32_t thread, struct task *task) {
    const struct origin *origin = context;
    struct leap *leap = origin->leap;
    struct instruction instruction;
    struct activation present;
    if (thread == origin->thread) {
        engine_decode(task, &instruction);
        if (!leap->is_returning && !is_entry(leap, instruction.pc) &&
            !instruction_is_call(&instruction) && !is_writing(origin, task, &instruction))
            return false;
        if (sites_find_activation(origin->sites, task, 0, 0, &present) &&
            present.base == leap->activation.base)
            return true;
    }
    leap->strangers++;
    return has_given_up(leap);
}

/* Returns whether the code is now among the parts. */
static bool add_part(const struct origin *origin, code_parts *parts, tracee_address pc) {
    struct range code;
    vec_each (part, parts)
        if (pc >= part->start && pc < part->end)
            return true;
    if (parts->count == MOST_PARTS ||
        !sites_find_function(origin->sites, origin_task(origin), pc, &code))
        return false;
    vec_push(parts, code);
    return true;
}

/* Returns false to end the visit. */
typedef bool instruction_visitor(struct origin *origin, code_parts *parts,
                                 const struct instruction *instruction);

/* Visits the parts that the visitor adds, too. Returns whether it came to the end. */
static bool visit_code(struct origin *origin, code_parts *parts, instruction_visitor *visit) {
    for (size_t i = 0; i < parts->count; i++) {
        struct range part = parts->items[i];
        AUTO_FREE uint8_t *code = alloc_zeroed(part.end - part.start + 1);
        size_t size = state_read(origin_task(origin), part.start, code, part.end - part.start);
        struct instruction instruction;
        for (size_t at = 0; at < size; at += instruction.length ?: 1) {
            instruction_decode(&instruction, part.start + at, code + at, size - at);
            if (!visit(origin, parts, &instruction))
                return false;
        }
    }
    return true;
}

static bool jumps_directly(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
}

/* A jump through a register is mostly a switch, but could be a tail call. */
static bool is_harmless(struct origin *origin, code_parts *parts,
                        const struct instruction *instruction) {
    if (jumps_directly(instruction) || instruction->kind == INSTRUCTION_CALL)
        return add_part(origin, parts, instruction->target);
    if (instruction->kind == INSTRUCTION_INDIRECT_JUMP)
        return !instruction->rip_relative && !may_be_result(origin->spot);
    return !instruction_is_call(instruction) && !dataflow_may_write(instruction, origin->spot);
}

/* Compilers keep values in any register over a call that they know to leave it alone. */
static bool may_call_write(struct origin *origin, const struct instruction *call) {
    if (spot_is_callee_saved(origin->spot) || call->kind != INSTRUCTION_CALL)
        return !spot_is_callee_saved(origin->spot);
    struct map *callees = &origin->leap->callees;
    if (!map_get(callees, call->target)) {
        code_parts parts = {0};
        bool spares =
            add_part(origin, &parts, call->target) && visit_code(origin, &parts, is_harmless);
        map_put(callees, call->target, spares ? 1 : 2);
        vec_free(&parts);
    }
    return map_get(callees, call->target) == 2;
}

/* A function's cold parts are wherever it jumps to. */
static bool set_breakpoint(struct origin *origin, code_parts *parts,
                           const struct instruction *instruction) {
    if (dataflow_may_write(instruction, origin->spot) ||
        (is_entry(origin->leap, instruction->pc) && !spot_is_callee_saved(origin->spot)) ||
        (instruction_is_call(instruction) && may_call_write(origin, instruction)))
        traps_add_breakpoint(session_traps(origin->session), instruction->pc);
    if (jumps_directly(instruction))
        add_part(origin, parts, instruction->target);
    return true;
}

/* Returns false if the stack does not show one. */
static bool choose_activation(struct origin *origin) {
    enum { CALL_LENGTH = 5 };
    struct task *task = origin_task(origin);
    struct activation *chosen = &origin->leap->activation, caller;
    if (spot_is_callee_saved(origin->spot))
        return sites_find_activation(origin->sites, task, origin->leap->is_restoring, origin->owner,
                                     chosen);
    if (!sites_find_activation(origin->sites, task, 0, 0, chosen))
        return false;
    while (sites_find_activation(origin->sites, task, 0, chosen->base + 1, &caller)) {
        uint8_t code[CALL_LENGTH];
        struct instruction call;
        tracee_address pc = caller.pc + 1 - CALL_LENGTH;
        instruction_decode(&call, pc, code, state_read(task, pc, code, sizeof code));
        if (call.length != CALL_LENGTH || may_call_write(origin, &call))
            break;
        *chosen = (struct activation){pc, caller.base};
    }
    return true;
}

/* From a breakpoint to just after whatever may write there. */
static int pass_suspect(struct origin *origin) {
    struct traps *traps = session_traps(origin->session);
    struct instruction instruction;
    struct session_stop stop;
    engine_decode(origin_task(origin), &instruction);
    if (!instruction_is_call(&instruction) || !may_call_write(origin, &instruction))
        return is_writing(origin, origin_task(origin), &instruction)
                   ? origin_run(origin, SESSION_FORWARDS, origin->thread, &stop)
                   : 0;
    origin->leap->is_returning = true;
    traps_add_breakpoint(traps, instruction_end(&instruction));
    traps_add_breakpoint(traps, origin->leap->activation.pc); /* If it throws. */
    return origin_run(origin, SESSION_FORWARDS, 0, &stop);
}

/* Returns 1 if the register has the value where it arrives. */
static int leap_back(struct origin *origin) {
    struct leap *leap = origin->leap;
    struct session_stop stop;
    struct watchpoint return_address = {leap->activation.base - 8, 8, .reads = false};
    visit_code(origin, &leap->parts, set_breakpoint);
    TRY(traps_add_watchpoint(session_traps(origin->session), return_address));
    TRY(origin_run(origin, SESSION_BACKWARDS, 0, &stop));
    if (has_given_up(leap))
        return 0;
    if (stop.reason == SESSION_BREAKPOINT)
        TRY(pass_suspect(origin));
    else
        origin->owner = leap->activation.base + 1;
    return origin_task(origin) && origin_is_held(origin);
}

int origin_leap(struct origin *origin, bool is_restoring) {
    struct leap leap = {.is_restoring = is_restoring};
    struct bookmark *start;
    struct session_stop stop;
    if (!origin->may_leap || origin->spot.kind == SPOT_FLAGS)
        return 0;
    TRY(session_add_bookmark(origin->session, &start));
    origin->leap = &leap;
    bool is_known = choose_activation(origin) && add_part(origin, &leap.parts, leap.activation.pc);
    int status = is_known ? leap_back(origin) : 0;
    DEBUG_LOG("a leap in the function at %#lx gives %d", leap.activation.pc, status);
    origin->leap = NULL;
    origin->may_leap = status > 0 || !is_known;
    if (status == 0 && is_known)
        status = session_go_to_bookmark(origin->session, start, &stop);
    session_remove_bookmark(origin->session, start);
    vec_free(&leap.parts);
    map_free(&leap.callees);
    return status;
}
