/* Range stepping at full speed. Breakpoints fence in the code that the thread can reach without
 * leaving the range. An instruction whose way on is not known ahead has one too, and is stepped. */
#include <sys/mman.h>

#include "gdb/server.h"
#include "tracee/space.h"
#include "translate/decode.h"

static bool has_known_ways(const struct instruction *instruction) {
    return instruction->kind <= INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_INTERCEPTED;
}

static void find_fence(const struct resumption *running, struct task *task, struct traps *fence) {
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
            !has_known_ways(&instruction)) {
            traps_add_breakpoint(fence, pc);
            continue;
        }
        if (instruction_falls_through(&instruction))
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

int range_run(struct server *server, struct session_stop *stop) {
    const struct resumption *running = server->running;
    struct task *task = session_task(server->session, running->stepping);
    struct traps *fence = &server->fence;
    if (!task || !is_fixed(running, task))
        return 0;
    find_fence(running, task, fence);
    int status = 0;
    if (!traps_has_breakpoint(fence, task->registers.pc)) {
        points_arm(server);
        vec_each (pc, &fence->breakpoints)
            traps_add_breakpoint(session_traps(server->session), *pc);
        status = session_run(server->session, SESSION_FORWARDS, 0, stop) ?: 1;
        if (stop->reason == SESSION_BREAKPOINT && stop->thread == running->stepping)
            stop->reason = SESSION_ARRIVED;
    }
    traps_free(fence);
    return status;
}
