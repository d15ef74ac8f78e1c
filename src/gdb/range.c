/* Range stepping at full speed. Breakpoints fence in the code that the thread can reach without
 * leaving the range. An instruction whose way on is not known ahead has one too, and is stepped.
 *
 * During `next`, calls run inside the fence too. Whatever else moves the stack pointer is stepped
 * then, so that this tells the frame from deeper ones. */
#include <sys/mman.h>

#include "base/error.h"
#include "gdb/server.h"
#include "tracee/space.h"
#include "translate/decode.h"

static bool is_call(const struct instruction *instruction) {
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

static bool has_known_ways(const struct instruction *instruction, bool passes_calls) {
    if (passes_calls && (instruction->writes & 1 << RSP || is_call(instruction)))
        return is_call(instruction);
    return instruction->kind <= INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_INTERCEPTED;
}

static void find_fence(struct server *server, struct task *task, struct traps *calls) {
    const struct resumption *running = server->running;
    VEC(tracee_address) pending = {0};
    struct map seen = {0};
    vec_push(&pending, task->registers.pc);
    while (pending.count > 0) {
        tracee_address pc = pending.items[--pending.count];
        if (!pc || map_get(&seen, pc))
            continue;
        map_put(&seen, pc, true);
        uint8_t bytes[INSTRUCTION_MAX_LENGTH];
        struct instruction instruction;
        instruction_decode(&instruction, pc, bytes, state_read(task, pc, bytes, sizeof bytes));
        if (pc < running->range_start || pc >= running->range_end ||
            !has_known_ways(&instruction, server->fenced_stack)) {
            traps_add_breakpoint(&server->fence, pc);
            continue;
        }
        if (is_call(&instruction))
            traps_add_breakpoint(calls, pc);
        if (is_call(&instruction) || instruction_falls_through(&instruction))
            vec_push(&pending, instruction_end(&instruction));
        if (instruction_ticks(&instruction) || instruction.kind == INSTRUCTION_JUMP)
            vec_push(&pending, instruction.target);
    }
    vec_free(&pending);
    map_free(&seen);
}

/* Code that can change might get a way out that has no breakpoint. */
static bool is_fixed(const struct resumption *running, struct task *task) {
    space_each_in (mapping, task->space, running->range_start, running->range_end)
        if ((mapping->protection & PROT_WRITE) || mapping->shared)
            return false;
    return true;
}

static bool is_in_frame(const struct server *server, const struct task *task) {
    return !server->fenced_stack || task->registers.general[RSP] == server->fenced_stack;
}

bool range_is_at_fence(const struct server *server, uint32_t thread, const struct task *task) {
    return thread == server->running->stepping && is_in_frame(server, task) &&
           traps_has_breakpoint(&server->fence, task->registers.pc);
}

static int run_to(struct server *server, const struct traps *fence, struct session_stop *stop) {
    const struct resumption *running = server->running;
    vec_each (pc, &fence->breakpoints)
        traps_add_breakpoint(session_traps(server->session), *pc);
    TRY(session_run(server->session, running->direction, 0, stop));
    if (stop->reason == SESSION_BREAKPOINT && stop->thread == running->stepping &&
        is_in_frame(server, session_task(server->session, stop->thread)))
        stop->reason = SESSION_ARRIVED;
    return 0;
}

/* gdb may go on from this stop, and would not find the way out of a call that it has not seen
 * begin. So the thread goes back to that call, and gdb comes to the stop by its own means. */
static int undo_call(struct server *server, struct traps *calls, struct session_stop *stop) {
    const struct resumption *running = server->running;
    const struct task *task = session_task(server->session, running->stepping);
    if (!task || is_in_frame(server, task) || stop->reason == SESSION_INTERRUPTED ||
        stop->reason == SESSION_EXEC || stop->reason == SESSION_END)
        return 0;
    traps_free(&server->fence);
    server->fence = *calls;
    *calls = (struct traps){0};
    traps_free(session_traps(server->session));
    server->next_steps = 1;
    session_set_quiet_before(server->session, session_event(server->session));
    server->running =
        &(struct resumption){.direction = SESSION_BACKWARDS, .stepping = running->stepping};
    int status = run_to(server, &server->fence, stop);
    server->running = running;
    return status;
}

int range_run(struct server *server, bool passes_calls, struct session_stop *stop) {
    const struct resumption *running = server->running;
    struct task *task = session_task(server->session, running->stepping);
    struct traps calls = {0};
    if (!task || !is_fixed(running, task))
        return 0;
    server->fenced_stack = passes_calls ? task->registers.general[RSP] : 0;
    find_fence(server, task, &calls);
    if (calls.breakpoints.count == 0)
        server->fenced_stack = 0;
    int status = 0;
    if (!traps_has_breakpoint(&server->fence, task->registers.pc)) {
        points_arm(server);
        status = run_to(server, &server->fence, stop) ?: undo_call(server, &calls, stop) ?: 1;
    }
    traps_free(&server->fence);
    traps_free(&calls);
    return status;
}

int range_begin_next(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    server->next_steps = 1;
    return reply_ok(server);
}

void range_end_next(struct server *server) {
    server->next_steps = 0;
    session_set_quiet_before(server->session, 0);
}
