#include "engine/planted.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/error.h"
#include "tracee/memory.h"
#include "tracee/space.h"

struct site {
    tracee_address pc;
    uint8_t hidden;
};

typedef VEC(struct site) sites;

static const uint8_t trap = OPCODE_INT3;

static int plant(const struct traps *traps, struct task *task, sites *planted) {
    vec_each (pc, &traps->breakpoints) {
        struct site site = {.pc = *pc};
        if (space_extent(task->space, *pc, *pc + 1, PROT_EXEC) == *pc ||
            memory_read(task, *pc, &site.hidden, 1) != 1)
            continue;
        if (memory_write(task, *pc, &trap, 1) < 0)
            return error_set(EACCES, "a breakpoint in shared code, at %#lx, needs '--counter soft'",
                             *pc);
        vec_push(planted, site);
    }
    return 0;
}

/* Last first, since a pc may be there twice. The program may have written new code meanwhile. */
static void lift(struct task *task, sites *planted) {
    while (planted->count > 0) {
        const struct site *site = &planted->items[--planted->count];
        uint8_t present;
        if (memory_read(task, site->pc, &present, 1) == 1 && present == trap)
            memory_write(task, site->pc, &site->hidden, 1);
    }
    vec_free(planted);
}

int planted_run(const struct traps *traps, struct task *task, tracee_address breakpoint,
                struct stop *stop) {
    if (traps_has_breakpoint(traps, task->registers.pc)) {
        stop->kind = STOP_BREAKPOINT;
        return 0;
    }
    sites planted = {0};
    int status = traps ? plant(traps, task, &planted) : 0;
    if (status == 0)
        status = stepper_run_in_place(task, breakpoint, true, stop);
    lift(task, &planted);
    if (status == 0 && stop->kind == STOP_FAULT && stop->signal.si_signo == SIGTRAP &&
        traps_has_breakpoint(traps, task->registers.pc - 1)) {
        stop->kind = STOP_BREAKPOINT;
        task->registers.pc--;
    }
    return status;
}
