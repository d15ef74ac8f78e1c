#include "record/attach/vdso.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/shortcut.h"
#include "record/attach/vdso_tail.h"
#include "runtime/vdso.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

enum { JUMP = 0xe9, JUMP_BYTES = 5 };

static bool is_in_function(const struct vdso_place *vdso, tracee_address pc) {
    return pc > vdso->code.start && pc + VDSO_TAIL_BYTES < vdso->code.end;
}

/* It looks for a signal frame, which has the code segment two words after the pc. */
bool vdso_is_interrupted(struct thread *thread, const struct vdso_place *vdso) {
    enum { DISTANCE = REG_CSGSFS - REG_RIP };
    struct task *task = thread->task;
    uint64_t stack[2048];
    size_t count =
        memory_read(task, task->registers.general[RSP] & -sizeof *stack, stack, sizeof stack) /
        sizeof *stack;
    for (size_t i = 0; i + DISTANCE < count; i++)
        if (is_in_function(vdso, stack[i]) && (uint16_t)stack[i + DISTANCE] == task->kernel.cs)
            return true;
    return false;
}

/* A function starts again whenever its data changes, so slow steps may never get through it. Then
 * it is enough to be past its first bytes. Where it makes a system call, it has done with its data.
 */
int vdso_step_out(struct thread *thread, const struct vdso_place *vdso) {
    enum { PATIENCE_NS = 10000000 };
    struct task *task = thread->task;
    if (!is_in_function(vdso, task->registers.pc) || (int64_t)thread->call.shown_number >= 0)
        return 0;
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    for (int steps = 0; is_in_function(vdso, task->registers.pc) &&
                        (steps < JUMP_BYTES || clock_now_ns() < deadline_ns);
         steps++) {
        TRY(task_run(task, &task->registers, RUN_ONE_INSTRUCTION, false));
        if (task->stop != TASK_SIGNALLED || task->signal.si_signo != SIGTRAP)
            break;
        registers_from_kernel(&task->registers, &task->kernel);
    }
    return 0;
}

/* Every 64-bit process has the same vdso, so our own tells where its functions are. */
static void divert_functions(uint8_t *code, size_t size) {
    static const char *const names[] = {"__vdso_clock_gettime", "__vdso_clock_getres",
                                        "__vdso_gettimeofday",  "__vdso_time",
                                        "__vdso_getcpu",        "__vdso_getrandom"};
    void *own = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; own && i < ARRAY_LENGTH(names); i++) {
        uint64_t offset = (uintptr_t)dlsym(own, names[i]) - getauxval(AT_SYSINFO_EHDR);
        if (offset >= size - VDSO_TAIL_BYTES)
            continue;
        uint32_t distance = size - VDSO_TAIL_BYTES + i * VDSO_TAIL_STRIDE - offset - JUMP_BYTES;
        code[offset] = JUMP;
        memcpy(code + offset + 1, &distance, sizeof distance);
    }
    if (own)
        dlclose(own);
}

/* For a function that has begun already. The first page has the clocks, and ours is the same. Where
 * the others are needed, their zeros make it fall back on a system call. */
static int copy_data(struct task *task, const struct vdso_place *vdso) {
    uint64_t distance = vdso->code.start - vdso->parts->start;
    const uint8_t *own = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
    uint8_t page[PAGE_BYTES];
    if (!own || !distance)
        return 0;
    do { /* The kernel may be half way through a change. */
        memcpy(page, own - distance, sizeof page);
        atomic_thread_fence(memory_order_seq_cst);
    } while (memcmp(page, own - distance, sizeof page) != 0);
    return memory_write(task, vdso->parts->start, page, sizeof page);
}

/* The real one gets the tail too, since a thread may be there when it comes back. */
int vdso_stand_in(struct thread *leader, const struct vdso_place *vdso) {
    struct task *task = leader->task;
    size_t size = vdso->code.end - vdso->code.start;
    if (!size)
        return 0;
    AUTO_FREE uint8_t *code = alloc_zeroed(size);
    TRY(memory_write(task, vdso->code.end - VDSO_TAIL_BYTES, vdso_tail, VDSO_TAIL_BYTES));
    TRY(memory_read_all(task, vdso->code.start, code, size));
    divert_functions(code, size);
    task->space->vdso = vdso->code;
    struct injected_call moves[MOST_VDSO_PARTS];
    shortcut_keep_vdso(leader->recorder->engine, task, vdso->code.start, vdso->parts, vdso->count,
                       moves);
    for (const struct range *part = vdso->parts; part < vdso->parts + vdso->count; part++) {
        int status = INJECT_STATUS(task, SYS_mmap, part->start, part->end - part->start,
                                   PROT_READ | (part->start == vdso->code.start ? PROT_EXEC : 0),
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
        TRY(status == -EEXIST ? error_set(EPERM, "this kernel does not let its vdso move")
                              : status);
    }
    return memory_write(task, vdso->code.start, code, size) ?: copy_data(task, vdso);
}

int vdso_put_back(struct task *task, const struct procfs_mapping *part) {
    uint64_t size = part->end - part->start, home = task->space->vdso.start;
    return !home ? 0
                 : INJECT_STATUS(task, SYS_mremap, part->start, size, size,
                                 MREMAP_MAYMOVE | MREMAP_FIXED,
                                 part->start - task_low(task, LOW(USUAL_VDSO)) + home);
}

int64_t vdso_find_tail(struct task *task) {
    struct range *vdso = &task->space->vdso;
    if (!vdso->end) {
        int64_t page = INJECT(task, SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (page < 0)
            return page;
        TRY(memory_write(task, page + PAGE_BYTES - VDSO_TAIL_BYTES, vdso_tail, VDSO_TAIL_BYTES));
        vdso->end = page + PAGE_BYTES;
    }
    return (int64_t)(vdso->end - VDSO_TAIL_BYTES);
}
