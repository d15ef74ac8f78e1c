#include "record/state/process.h"

#include <string.h>

#include "base/alloc.h"
#include "record/state/recorder.h"
#include "runtime/vdso.h"
#include "tracee/shield.h"

struct process *process_create(pid_t id, const struct process *parent) {
    struct process *process = alloc_zeroed(sizeof *process);
    process->id = id;
    process->ignored_traps = parent ? parent->ignored_traps : shield_ignored_traps();
    if (parent) {
        process->limits = parent->limits;
        process->stopping_calls = parent->stopping_calls;
    }
    return process;
}

void process_free(struct process *process) {
    descriptors_release(process->descriptors);
    vec_free(&process->threads);
    free(process);
}

struct lane *process_lane(const struct process *process) {
    return process->threads.items[0]->lane;
}

void process_stop_call(struct process *process, int number) {
    process->stopping_calls.bits[number / 8] |= 1 << number % 8;
}

void process_note_filter(struct process *process) {
    memset(&process->stopping_calls, ~0, CALL_VDSO / 8); /* No filter sees the vdso's calls. */
}

/* It may be an exec that ends the others. */
void process_doom(struct process *process) {
    if (process->is_doomed)
        return;
    process->is_doomed = true;
    vec_each (thread, &process->threads) {
        if (call_is(*thread, HOOK_EXEC))
            process->is_doomed = false;
        else
            thread_doom(*thread);
    }
}
