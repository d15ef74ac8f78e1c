#include "engine/vsyscall.h"

#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/backend.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

#define VSYSCALL_PAGE 0xffffffffff600000
enum { FUNCTION_BYTES = 0x400 };

static const int functions[] = {SYS_gettimeofday, SYS_time, SYS_getcpu};

bool vsyscall_is_entered(struct task *task) {
    uint64_t offset = task->registers.pc - VSYSCALL_PAGE, caller;
    return offset < ARRAY_LENGTH(functions) * FUNCTION_BYTES && offset % FUNCTION_BYTES == 0 &&
           memory_read(task, task->registers.general[RSP], &caller, sizeof caller) == sizeof caller;
}

int vsyscall_run(struct task *task, struct stop *stop) {
    struct tracefmt_registers *registers = &task->registers, at_stub = *registers;
    tracee_address caller;
    TRY(memory_read_all(task, registers->general[RSP], &caller, sizeof caller));
    at_stub.pc = task_low(task, STUB_SYSCALL);
    at_stub.general[RAX] = functions[(registers->pc - VSYSCALL_PAGE) / FUNCTION_BYTES];
    TRY(task_run(task, &at_stub, run_mode(task), false));
    stop_from_kernel(stop, task);
    if (stop->kind == STOP_SYSCALL) {
        /* rcx keeps the function's address, which tells replay that no `syscall` ran. */
        registers->pc = caller;
        registers->general[RSP] += sizeof caller;
    }
    return 0;
}
