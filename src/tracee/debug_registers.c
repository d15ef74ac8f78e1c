#include "tracee/debug_registers.h"

#include <stddef.h>

#include "base/error.h"
#include "tracee/task.h"

enum { STATUS_REGISTER = 6, CONTROL_REGISTER = 7 };

static uint64_t register_offset(int number) {
    return offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);
}

static int set_register(const struct task *task, int number, uint64_t value) {
    return task_ptrace(task, PTRACE_POKEUSER, register_offset(number), (void *)value);
}

static uint64_t control_bits(const struct task *task) {
    static const uint8_t length_codes[] = {[1] = 0, [2] = 1, [4] = 3, [8] = 2};
    enum { ON_WRITE = 1, ON_ACCESS = 3 };
    uint64_t bits = 0;
    for (int i = 0; i < DEBUG_SLOTS; i++) {
        const struct watchpoint *slot = &task->watched[i];
        uint64_t condition = (slot->reads ? ON_ACCESS : ON_WRITE) | length_codes[slot->length] << 2;
        if (slot->length)
            bits |= 1UL << 2 * i | condition << (16 + 4 * i);
    }
    return bits;
}

int task_set_watchpoints(struct task *task, const struct watchpoint slots[DEBUG_SLOTS]) {
    bool changed = false;
    for (int i = 0; i < DEBUG_SLOTS; i++) {
        if (watchpoints_equal(task->watched[i], slots[i]))
            continue;
        /* The kernel checks an address against the slot's old length, so that becomes 1 first. */
        task->watched[i] = (struct watchpoint){.length = task->watched[i].length != 0};
        TRY(set_register(task, CONTROL_REGISTER, control_bits(task)));
        if (slots[i].length)
            TRY(set_register(task, i, slots[i].address));
        task->watched[i] = slots[i];
        changed = true;
    }
    return changed ? set_register(task, CONTROL_REGISTER, control_bits(task)) : 0;
}

const struct watchpoint *task_watchpoint_hit(const struct task *task) {
    if (!control_bits(task) || task->stop != TASK_SIGNALLED || task->signal.si_signo != SIGTRAP ||
        (task->signal.si_code != TRAP_TRACE && task->signal.si_code != TRAP_HWBKPT))
        return NULL;
    long status = ptrace(PTRACE_PEEKUSER, task->tid, register_offset(STATUS_REGISTER), NULL);
    for (int i = DEBUG_SLOTS; i-- > 0;)
        if (task->watched[i].length && (status >> i & 1))
            return &task->watched[i];
    return NULL;
}

bool task_can_set_breakpoint(const struct task *task) {
    return task->watched[0].length == 0;
}

int task_set_breakpoint(const struct task *task, tracee_address address) {
    if (address)
        TRY(set_register(task, 0, address));
    return set_register(task, CONTROL_REGISTER, control_bits(task) | (address != 0));
}
