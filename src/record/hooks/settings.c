/* The calls that change a thread's settings. Those that would get in the way of tracing are
 * refused, and those that reprise has changed for itself are shown as the program left them. */
#include <asm/prctl.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/hooks/hooks.h"
#include "record/state/scratch.h"
#include "record/state/secrecy.h"
#include "record/tracing/notices.h"
#include "syscall/seccomp.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/shield.h"

/* The kernel's own check would pass for the no_new_privs that our filter has needed. */
static bool may_confine_itself(const struct thread *thread) {
    return thread->no_new_privs || thread_has_capability(thread, CAP_SYS_ADMIN);
}

/* The kernel's strict mode would leave us no way to manage the thread. See calls/verdicts.h. */
static int enter_strict_mode(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    AUTO_FREE char *status = thread_read_status(thread);
    if (thread_count_filters(thread, status) ||
        (call->number == SYS_seccomp && ((uint32_t)call->arguments[1] || call->arguments[2])))
        return call_skip(thread, -EINVAL);
    thread->is_strict = true;
    process_note_filter(thread->process);
    return call_skip(thread, 0);
}

/* Puts a test ahead of the program's filter that lets the calls from our stubs through. */
static int exempt_stubs(struct thread *thread, uint64_t mode, uint64_t filter_mode) {
    enum { PC = offsetof(struct seccomp_data, instruction_pointer) };
    static const struct sock_filter exemption[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, PC), /* Its low half is the same in every layout. */
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, -PAGE_BYTES),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, USUAL_STUBS, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_IMM, 0),
    };
    struct task *task = thread->task;
    if (mode == filter_mode - 1)
        return enter_strict_mode(thread);
    struct sock_fprog program;
    uint64_t *argument = &thread->call.issued.arguments[2];
    if (mode != filter_mode || !call_read(thread, *argument, &program, sizeof program) ||
        program.len == 0 || program.len > BPF_MAXINSNS)
        return 0;
    if (!may_confine_itself(thread))
        return call_skip(thread, -EACCES);
    if (program.len + ARRAY_LENGTH(exemption) > BPF_MAXINSNS) {
        draft_warn(thread->recorder,
                   "a seccomp filter of over %zu instructions fails with ENOMEM: reprise must add "
                   "%zu of its own",
                   BPF_MAXINSNS - ARRAY_LENGTH(exemption), ARRAY_LENGTH(exemption));
        return call_skip(thread, -ENOMEM);
    }
    size_t size = program.len * sizeof *program.filter;
    AUTO_FREE void *filter = alloc_zeroed(size);
    if (!call_read(thread, (uintptr_t)program.filter, filter, size))
        return 0;
    if (!(*argument = scratch_claim(thread, sizeof program + sizeof exemption + size)))
        return call_skip(thread, -ENOMEM);
    TRY(thread_recall_siblings(thread));
    process_note_filter(thread->process);
    thread->call.exclusive = true; /* The filter is read again once the kernel has accepted it. */
    program.len += ARRAY_LENGTH(exemption);
    program.filter = (void *)(*argument + sizeof program);
    TRY(memory_write(task, *argument, &program, sizeof program));
    TRY(memory_write(task, *argument + sizeof program, exemption, sizeof exemption));
    return memory_write(task, *argument + sizeof program + sizeof exemption, filter, size);
}

static int enter_seccomp(struct thread *thread) {
    return exempt_stubs(thread, (uint32_t)thread->call.made.arguments[0], SECCOMP_SET_MODE_FILTER);
}

static int keep_filter(struct thread *thread) {
    struct sock_fprog program;
    TRY(memory_read_all(thread->task, thread->call.made.arguments[2], &program, sizeof program));
    size_t size = program.len * sizeof *program.filter;
    AUTO_FREE void *code = alloc_zeroed(size);
    TRY(memory_read_all(thread->task, (uintptr_t)program.filter, code, size));
    thread->filters = seccomp_push(thread->filters, code, program.len);
    return 0;
}

/* A filter for all threads gives them the caller's no_new_privs too. */
static int leave_seccomp(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    bool has_worked =
        call->arguments[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER ? call->result >= 0 : !call->result;
    if ((uint32_t)call->arguments[0] != SECCOMP_SET_MODE_FILTER || !has_worked)
        return 0;
    TRY(keep_filter(thread));
    if (!(call->arguments[1] & SECCOMP_FILTER_FLAG_TSYNC))
        return 0;
    vec_each (other, &thread->process->threads) {
        struct seccomp_stack *old = (*other)->filters;
        (*other)->filters = seccomp_hold(thread->filters);
        seccomp_release(old);
        (*other)->no_new_privs |= thread->no_new_privs;
    }
    return 0;
}

static int enter_landlock(struct thread *thread) {
    bool is_supported = syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0;
    return is_supported && !may_confine_itself(thread) ? call_skip(thread, -EPERM) : 0;
}

static int enter_set_dumpable(struct thread *thread) {
    if (secrecy_prepare(thread))
        return 0;
    draft_warn(thread->recorder, "PR_SET_DUMPABLE fails with EPERM: %s", error_message());
    return call_skip(thread, -EPERM);
}

static int enter_prctl(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    switch ((int)arguments[0]) {
    case PR_SET_DUMPABLE:
        return enter_set_dumpable(thread);
    case PR_SET_SECCOMP:
        return exempt_stubs(thread, arguments[1], SECCOMP_MODE_FILTER);
    case PR_SET_TSC:
        if (arguments[1] == PR_TSC_SIGSEGV)
            draft_warn(thread->recorder, "PR_SET_TSC fails with EINVAL: reprise handles rdtsc");
        return call_skip(thread, arguments[1] == PR_TSC_ENABLE ? 0 : -EINVAL);
    default:
        return 0;
    }
}

static int hide_own_filter(struct thread *thread) {
    AUTO_FREE char *status = thread_read_status(thread);
    return thread_count_filters(thread, status) ? 0 : call_return(thread, SECCOMP_MODE_DISABLED);
}

static int leave_prctl(struct thread *thread) {
    const uint64_t *arguments = thread->call.made.arguments;
    if (call_failed(thread))
        return 0;
    switch ((int)arguments[0]) {
    case PR_SET_DUMPABLE:
        secrecy_update(thread, arguments[1]);
        return 0;
    case PR_SET_SECCOMP:
        return keep_filter(thread);
    case PR_GET_SECCOMP:
        return hide_own_filter(thread);
    case PR_SET_NO_NEW_PRIVS:
        thread->no_new_privs = true;
        return 0;
    case PR_GET_NO_NEW_PRIVS:
        return call_return(thread, thread->no_new_privs);
    case PR_GET_TSC:
        return memory_write(thread->task, arguments[1], &(int){PR_TSC_ENABLE}, sizeof(int));
    default:
        return 0;
    }
}

static int enter_personality(struct thread *thread) {
    uint32_t persona = thread->call.made.arguments[0];
    if (persona == UINT32_MAX || !(persona & READ_IMPLIES_EXEC))
        return 0;
    draft_warn(thread->recorder, "personality READ_IMPLIES_EXEC fails with EINVAL: reprise takes "
                                 "the protection of a mapping from its system calls");
    return call_skip(thread, -EINVAL);
}

/* As on a CPU that cannot trap cpuid. */
static int enter_arch_prctl(struct thread *thread) {
    int operation = (int)thread->call.made.arguments[0];
    if (operation == ARCH_GET_CPUID)
        return call_skip(thread, 1);
    return operation == ARCH_SET_CPUID ? call_skip(thread, -ENODEV) : 0;
}

static int leave_arch_prctl(struct thread *thread) {
    struct task *task = thread->task;
    const struct engine_setup *setup = &thread->recorder->options->setup;
    const uint64_t *arguments = thread->call.made.arguments;
    bool lists_states =
        (int)arguments[0] == ARCH_GET_XCOMP_SUPP || (int)arguments[0] == ARCH_GET_XCOMP_PERM;
    if (lists_states && !call_failed(thread)) {
        uint64_t states;
        TRY(memory_read_all(task, arguments[1], &states, sizeof states));
        TRY(memory_write(task, arguments[1], &(uint64_t){states & setup->xcr0}, sizeof states));
    }
    task->registers.fs_base = task->kernel.fs_base;
    task->registers.gs_base = task->kernel.gs_base;
    draft_registers(thread);
    return 0;
}

/* A trap resets the action of a signal that is ignored, so for those of our own traps the recorder
 * remembers that instead. The handler is the first word of an action. */
static uint64_t trap_bit(const struct thread *thread) {
    int signal = (int)thread->call.made.arguments[0];
    return signal > 0 && signal < NSIG ? signal_bit(signal) & TRAP_SIGNALS : 0;
}

static int enter_sigaction(struct thread *thread) {
    uint64_t bit = trap_bit(thread), address = thread->call.made.arguments[1];
    sighandler_t handler;
    thread->next_ignored_traps = thread->process->ignored_traps;
    if (bit && address && call_read(thread, address, &handler, sizeof handler))
        thread->next_ignored_traps =
            (thread->process->ignored_traps & ~bit) | (handler == SIG_IGN ? bit : 0);
    return 0;
}

static int leave_sigaction(struct thread *thread) {
    uint64_t old_address = thread->call.made.arguments[2];
    if (thread->process->child_action && (int)thread->call.made.arguments[0] == SIGCHLD) {
        thread->process->child_action = CHILD_ACTION_UNKNOWN;
        return notices_learn_action(thread);
    }
    if (!trap_bit(thread) || call_failed(thread))
        return 0;
    if (old_address && (thread->process->ignored_traps & trap_bit(thread)))
        TRY(memory_write(thread->task, old_address, &(sighandler_t){SIG_IGN},
                         sizeof(sighandler_t)));
    thread->process->ignored_traps = thread->next_ignored_traps;
    return 0;
}

const struct hook setting_hooks[SYSCALL_HOOKS] = {
    [HOOK_SIGACTION] = {.enter = enter_sigaction, .leave = leave_sigaction},
    [HOOK_PRCTL] = {.enter = enter_prctl, .leave = leave_prctl},
    [HOOK_ARCH_PRCTL] = {.enter = enter_arch_prctl, .leave = leave_arch_prctl},
    [HOOK_PERSONALITY] = {.enter = enter_personality},
    [HOOK_SECCOMP] = {.enter = enter_seccomp, .leave = leave_seccomp},
    [HOOK_LANDLOCK] = {.enter = enter_landlock},
};
