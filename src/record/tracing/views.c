#include "record/tracing/views.h"

#include <asm/prctl.h>
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/portable.h"
#include "record/events/draft.h"
#include "record/state/debug_traps.h"
#include "record/tracing/notices.h"
#include "tracee/layout.h"
#include "tracee/memory.h"

enum { WORD = sizeof(uint64_t), SETTABLE_FLAGS = 0x54dd5 };
#define DEBUG_OFFSET offsetof(struct user, u_debugreg)
#define OFFSET(name) offsetof(struct user_regs_struct, name)

static int give(const struct request *request, tracee_address to, const void *bytes, size_t size) {
    return !size || draft_store(request->tracer, to, bytes, size) ? 0 : -EFAULT;
}

static int take(const struct request *request, tracee_address from, void *bytes, size_t size) {
    return call_read(request->tracer, from, bytes, size) ? 0 : -EFAULT;
}

static int peek_memory(const struct request *request) {
    struct task *task = request->tracee->task;
    uint64_t word;
    if (space_is_reserved(request->tracee->task->space, request->address,
                          request->address + WORD) ||
        memory_read(task, request->address, &word, WORD) != WORD)
        return -EIO;
    return give(request, request->data, &word, WORD);
}

/* Part of the word may be written even if that fails. */
static int poke_memory(const struct request *request) {
    if (space_is_reserved(request->tracee->task->space, request->address, request->address + WORD))
        return -EIO;
    uint64_t before = 0, after = 0;
    struct task *task = request->tracee->task;
    memory_read(task, request->address, &before, WORD);
    int status = memory_write(task, request->address, &request->data, WORD);
    size_t size = memory_read(task, request->address, &after, WORD);
    while (size > 0 && status < 0 && (before ^ after) >> 8 * (size - 1) == 0)
        size--;
    draft_memory(request->tracee, request->address, size);
    return status < 0 ? -EIO : 0;
}

/* The engines keep the selectors as they are, so no other mode of the CPU can be entered. */
static int set_register(struct user_regs_struct *registers, size_t offset, uint64_t value) {
    unsigned long long *word = (unsigned long long *)registers + offset / WORD;
    bool is_base = offset == OFFSET(fs_base) || offset == OFFSET(gs_base);
    if (offset == OFFSET(cs) || offset == OFFSET(ss) || offset >= OFFSET(ds))
        return (uint16_t)value == *word ? 0 : -EIO;
    if (is_base && value >= USER_SPACE_END)
        return -EIO;
    *word = offset == OFFSET(eflags) ? (*word & ~SETTABLE_FLAGS) | (value & SETTABLE_FLAGS) : value;
    return 0;
}

static int peek_user(const struct request *request) {
    const struct tracing *tracing = &request->tracee->tracing;
    struct user area = {.regs = tracing->registers};
    if (request->address % WORD || request->address >= sizeof area)
        return -EIO;
    memcpy(area.u_debugreg, tracing->debug_registers, sizeof area.u_debugreg);
    return give(request, request->data, (char *)&area + request->address, WORD);
}

static int poke_user(const struct request *request) {
    struct thread *tracee = request->tracee;
    size_t number = (request->address - DEBUG_OFFSET) / WORD;
    if (request->address % WORD)
        return -EIO;
    if (request->address < sizeof tracee->tracing.registers)
        return set_register(&tracee->tracing.registers, request->address, request->data);
    if (number == DEBUG_CONTROL && request->data && !recorder_has_ticks(tracee->recorder)) {
        draft_warn(tracee->recorder, "debug registers fail with EIO: they need '--counter soft'");
        return -EIO;
    }
    return number < DEBUG_REGISTERS ? debug_traps_set_register(tracee, number, request->data)
                                    : -EIO;
}

/* Fills `area` with a whole register set, and returns its size. */
static int read_set(const struct thread *tracee, uint64_t set, uint8_t *area) {
    const struct tracing *tracing = &tracee->tracing;
    size_t size = tracing->vector_state.count;
    if (set == NT_PRSTATUS) {
        memcpy(area, &tracing->registers, sizeof tracing->registers);
        return sizeof tracing->registers;
    }
    if (set != NT_X86_XSTATE && set != NT_PRFPREG)
        return -EINVAL;
    if (size)
        memcpy(area, tracing->vector_state.items, size);
    else
        TRY(portable_get_vector_state(&tracee->recorder->options->setup, tracee->task, area,
                                      &size));
    return set == NT_PRFPREG ? (int)sizeof(struct user_fpregs_struct) : (int)size;
}

/* The kernel judges the new state, but the thread gets it only with the event that logs it. */
static int write_vector_state(struct thread *tracee, const void *bytes, size_t size) {
    enum { IN_USE_OFFSET = 512, X87_AND_SSE = 3 };
    const struct engine_setup *setup = &tracee->recorder->options->setup;
    uint8_t real[VECTOR_STATE_ROOM], area[VECTOR_STATE_ROOM];
    size_t whole;
    TRY(portable_get_vector_state(setup, tracee->task, real, &whole));
    TRY(read_set(tracee, NT_X86_XSTATE, area));
    area[IN_USE_OFFSET] |= X87_AND_SSE;
    memcpy(area, bytes, size);
    TRY(portable_set_vector_state(setup, tracee->task, area, whole));
    TRY(portable_set_vector_state(setup, tracee->task, real, whole));
    tracee->tracing.vector_state.count = 0;
    memcpy(vec_extend(&tracee->tracing.vector_state, whole), area, whole);
    return 0;
}

/* Moves at most `*size` bytes of a set, either way, and leaves there how many. */
static int move_set(const struct request *request, uint64_t set, tracee_address address,
                    size_t *size, bool writes) {
    uint64_t area[VECTOR_STATE_ROOM / WORD];
    int whole = read_set(request->tracee, set, (uint8_t *)area);
    TRY(whole);
    *size = MIN(*size, (size_t)whole);
    if (!writes)
        return give(request, address, area, *size);
    if (set != NT_PRSTATUS && *size != (size_t)whole)
        return set == NT_PRFPREG ? -EINVAL : -EFAULT;
    TRY(take(request, address, area, *size));
    if (set != NT_PRSTATUS)
        return write_vector_state(request->tracee, area, *size);
    for (size_t i = 0; i < *size / WORD; i++)
        TRY(set_register(&request->tracee->tracing.registers, i * WORD, area[i]));
    return 0;
}

static int move_whole_set(const struct request *request) {
    bool is_general = request->number == PTRACE_GETREGS || request->number == PTRACE_SETREGS;
    return move_set(request, is_general ? NT_PRSTATUS : NT_PRFPREG, request->data,
                    &(size_t){SIZE_MAX},
                    request->number == PTRACE_SETREGS || request->number == PTRACE_SETFPREGS);
}

static int move_named_set(const struct request *request) {
    struct iovec room;
    TRY(take(request, request->data, &room, sizeof room));
    if (room.iov_len % WORD)
        return -EINVAL;
    TRY(move_set(request, (uint32_t)request->address, (uintptr_t)room.iov_base, &room.iov_len,
                 request->number == PTRACE_SETREGSET));
    return give(request, request->data, &room, sizeof room);
}

static int move_base(const struct request *request) {
    struct user_regs_struct *registers = &request->tracee->tracing.registers;
    int code = (int)request->data;
    if (code == ARCH_GET_FS || code == ARCH_GET_GS)
        return give(request, request->address,
                    code == ARCH_GET_FS ? &registers->fs_base : &registers->gs_base, WORD);
    if (code != ARCH_SET_FS && code != ARCH_SET_GS)
        return -EINVAL;
    size_t offset = code == ARCH_SET_FS ? OFFSET(fs_base) : OFFSET(gs_base);
    return set_register(registers, offset, request->address) ? -EPERM : 0;
}

static int move_siginfo(const struct request *request) {
    struct tracing *tracing = &request->tracee->tracing;
    if (tracing->halt == HALT_GROUP && !tracing->is_seized)
        return -EINVAL;
    return request->number == PTRACE_GETSIGINFO
               ? give(request, request->data, &tracing->info, sizeof tracing->info)
               : take(request, request->data, &tracing->info, sizeof tracing->info);
}

static int peek_siginfo(const struct request *request) {
    struct __ptrace_peeksiginfo_args wanted;
    TRY(take(request, request->address, &wanted, sizeof wanted));
    if (wanted.nr < 0 || (wanted.flags & ~PTRACE_PEEKSIGINFO_SHARED))
        return -EINVAL;
    int count = 0;
    for (siginfo_t info; count < wanted.nr; count++) {
        struct __ptrace_peeksiginfo_args one = {wanted.off + count, wanted.flags, 1};
        if (task_ptrace(request->tracee->task, PTRACE_PEEKSIGINFO, (uintptr_t)&one, &info) <= 0)
            break;
        notices_restore(&info);
        if (give(request, request->data + count * sizeof info, &info, sizeof info) < 0)
            return count ?: -EFAULT;
    }
    return count;
}

static int move_mask(const struct request *request) {
    uint64_t mask;
    if (request->address != sizeof mask)
        return -EINVAL;
    if (request->number == PTRACE_SETSIGMASK)
        TRY(take(request, request->data, &mask, sizeof mask));
    TRY(task_ptrace(request->tracee->task, request->number, sizeof mask, &mask));
    return request->number == PTRACE_SETSIGMASK ? 0
                                                : give(request, request->data, &mask, sizeof mask);
}

static int get_message(const struct request *request) {
    return give(request, request->data, &request->tracee->tracing.message, WORD);
}

static int get_call_info(const struct request *request) {
    const struct tracing *tracing = &request->tracee->tracing;
    const struct user_regs_struct *set = &tracing->registers;
    struct __ptrace_syscall_info info = {
        .arch = AUDIT_ARCH_X86_64, .instruction_pointer = set->rip, .stack_pointer = set->rsp};
    size_t size = offsetof(struct __ptrace_syscall_info, entry);
    /* Without the mark of PTRACE_O_TRACESYSGOOD, the kernel too takes it for no call's stop. */
    bool is_marked = tracing->info.si_code == (SIGTRAP | 0x80);
    if (tracing->halt == HALT_CALL_EXIT && is_marked) {
        info.op = PTRACE_SYSCALL_INFO_EXIT;
        info.exit.rval = (int64_t)set->rax;
        info.exit.is_error = syscall_failed(info.exit.rval);
        size += sizeof info.exit.rval + sizeof info.exit.is_error;
    } else if ((tracing->halt == HALT_CALL_ENTRY && is_marked) || tracing->halt == HALT_SECCOMP) {
        const uint64_t arguments[] = {set->rdi, set->rsi, set->rdx, set->r10, set->r8, set->r9};
        info.op = is_marked ? PTRACE_SYSCALL_INFO_ENTRY : PTRACE_SYSCALL_INFO_SECCOMP;
        info.entry.nr = (int)set->orig_rax;
        memcpy(info.entry.args, arguments, sizeof arguments);
        info.seccomp.ret_data = tracing->message;
        size += sizeof info.entry + (is_marked ? 0 : sizeof info.seccomp.ret_data);
    }
    TRY(give(request, request->data, &info, MIN(size, request->address)));
    return (int)size;
}

static int get_rseq(const struct request *request) {
    const struct rseq_area *area = &request->tracee->rseq;
    struct rseq_report report = {area->address, area->size, .signature = area->signature};
    TRY(give(request, request->data, &report, MIN(sizeof report, request->address)));
    return sizeof report;
}

int64_t views_serve(const struct request *request) {
    static const struct {
        int number;
        int (*serve)(const struct request *request);
    } views[] = {
        {PTRACE_PEEKTEXT, peek_memory},     {PTRACE_PEEKDATA, peek_memory},
        {PTRACE_POKETEXT, poke_memory},     {PTRACE_POKEDATA, poke_memory},
        {PTRACE_PEEKUSER, peek_user},       {PTRACE_POKEUSER, poke_user},
        {PTRACE_GETREGS, move_whole_set},   {PTRACE_SETREGS, move_whole_set},
        {PTRACE_GETFPREGS, move_whole_set}, {PTRACE_SETFPREGS, move_whole_set},
        {PTRACE_GETREGSET, move_named_set}, {PTRACE_SETREGSET, move_named_set},
        {PTRACE_GETSIGINFO, move_siginfo},  {PTRACE_SETSIGINFO, move_siginfo},
        {PTRACE_GETSIGMASK, move_mask},     {PTRACE_SETSIGMASK, move_mask},
        {PTRACE_PEEKSIGINFO, peek_siginfo}, {PTRACE_ARCH_PRCTL, move_base},
        {PTRACE_GETEVENTMSG, get_message},  {PTRACE_GET_SYSCALL_INFO, get_call_info},
        {GET_RSEQ_CONFIGURATION, get_rseq},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(views); i++)
        if (views[i].number == request->number)
            return views[i].serve(request);
    return -EIO;
}
