#include "tracee/beacon.h"

#include <sys/wait.h>

#include "base/error.h"
#include "tracee/memory.h"
#include "tracee/tracer.h"

static int put_jump(struct task *task, tracee_address stubs, int from, int to) {
    struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t distance;
    } jump = {0xe9, to - from - (int)sizeof jump};
    return memory_write(task, stubs + from, &jump, sizeof jump);
}

int beacon_install(struct task *task, tracee_address block) {
    if (!task->tracer->uses_beacon)
        return 0;
    TRY(put_jump(task, block + USUAL_STUBS, STUB_LEAVE_OFFSET, BEACON_SAVE_OFFSET));
    return put_jump(task, block + USUAL_STUBS, STUB_HALT_OFFSET, BEACON_SEND_OFFSET);
}

/* An interrupt or another signal can be reported first, and the task be sent elsewhere. The SIGSTOP
 * is then owed, and comes before the task's next instruction, unless a SIGCONT cancels it. */
bool beacon_absorbs(struct task *task, enum task_stop stop, int status) {
    if (!task->tracer->uses_beacon || !task->space)
        return false;
    if (stop != TASK_SIGNALLED && stop != TASK_TRAPPED) {
        task->beacon = BEACON_DARK;
        return false;
    }
    uint64_t pc = task_request(task, PTRACE_PEEKUSER, offsetof(struct user, regs.rip), NULL);
    bool has_sent = pc == task_low(task, LOW_STUBS) + BEACON_SENT_OFFSET;
    if (has_sent && task->beacon == BEACON_DARK)
        task->beacon = BEACON_OWED;
    if (task->beacon != BEACON_OWED || stop != TASK_SIGNALLED || WSTOPSIG(status) != SIGSTOP)
        return false;
    task->beacon = has_sent ? BEACON_SEEN : BEACON_DARK;
    if (has_sent)
        task->next_call_stop = TASK_CALL_ENTRY;
    /* It fails only for a task that has been killed, which reports that. */
    task_request(task, (int)(has_sent ? RUN_TO_CALL : task->mode), 0, NULL);
    return true;
}

int beacon_hide(struct task *task) {
    if (!task->tracer->uses_beacon)
        return 0;
    uint64_t stubs = task_low(task, LOW_STUBS), offset = task->kernel.rip - stubs, saved[2];
    if (offset < BEACON_SEND_OFFSET || offset >= BEACON_CALL_OFFSET)
        return 0;
    TRY(memory_read_all(task, task_low(task, LOW(USUAL_BEACON_SAVED)), saved, sizeof saved));
    task->kernel.rdi = saved[0];
    task->kernel.rsi = saved[1];
    bool is_in_call = task->stop == TASK_CALL_ENTRY || task->stop == TASK_CALL_SKIPPED;
    task->kernel.rip = stubs + (is_in_call ? BEACON_LEFT_OFFSET : BEACON_CALL_OFFSET);
    return 0;
}
