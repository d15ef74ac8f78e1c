#include "record/attach/filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "syscall/seccomp.h"
#include "syscall/table.h"
#include "tracee/procfs.h"

/* The recorder can do without the last few, if they merely fail. */
enum { OPTIONAL_CALLS = 4 };
static const int own_calls[] = {SYS_getpid,        SYS_gettid,
                                SYS_tkill,         SYS_mmap,
                                SYS_mprotect,      SYS_mremap,
                                SYS_munmap,        SYS_madvise,
                                SYS_brk,           SYS_openat,
                                SYS_close,         SYS_fstat,
                                SYS_newfstatat,    SYS_fcntl,
                                SYS_dup3,          SYS_poll,
                                SYS_futex,         SYS_prctl,
                                SYS_rt_sigaction,  SYS_rt_sigprocmask,
                                SYS_sched_yield,   SYS_getuid,
                                SYS_msync,         SYS_sigaltstack,
                                SYS_rseq,          SYS_pread64,
                                SYS_clock_gettime, SYS_gettimeofday,
                                SYS_lseek,         SYS_time,
                                LEAVE_CALL,        SYS_socketpair,
                                SYS_recvmsg,       SYS_remap_file_pages};

static int read_filters(const struct thread *thread, uint64_t count, struct seccomp_stack **stack) {
    for (uint64_t i = 0; i < count; i++) {
        struct sock_filter code[BPF_MAXINSNS];
        int length = task_ptrace(thread->task, PTRACE_SECCOMP_GET_FILTER, i, code);
        if (length < 0)
            return error_hint(error_set(EPERM, "it has a seccomp filter that reprise cannot read, "
                                               "and which might kill it for reprise's calls"),
                              "run reprise as root, or under the same filter");
        *stack = seccomp_push(*stack, code, length);
    }
    return 0;
}

static int judge_calls(const struct seccomp_stack *stack) {
    for (size_t i = 0; i < ARRAY_LENGTH(own_calls); i++) {
        struct seccomp_data call = {own_calls[i], AUDIT_ARCH_X86_64, USUAL_STUBS, {0}};
        uint32_t action = seccomp_judge(stack, &call) & SECCOMP_RET_ACTION_FULL;
        bool is_optional = i + OPTIONAL_CALLS >= ARRAY_LENGTH(own_calls);
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            !(is_optional && action == SECCOMP_RET_ERRNO))
            return error_hint(error_set(EPERM, "its seccomp filter forbids %s, which reprise needs",
                                        syscall_row(own_calls[i])->name),
                              "allow that call, or start the program under 'reprise record'");
    }
    return 0;
}

int filters_check(struct thread *leader) {
    /* As many as ours are a container's, under which any recording runs. */
    long ours = kernel_status_number(getpid(), "Seccomp_filters");
    vec_each (thread, &leader->process->threads) {
        AUTO_FREE char *status = thread_read_status(*thread);
        uint64_t count = procfs_field(status, "Seccomp_filters:", 10);
        if (procfs_field(status, "Seccomp:", 10) == SECCOMP_MODE_STRICT)
            return error_set(EPERM, "it is in strict seccomp mode, which forbids reprise's calls");
        if (!count || (long)count == ours)
            continue;
        leader->task->tracer->has_foreign_filters = true;
        struct seccomp_stack *stack = NULL;
        int result = read_filters(*thread, count, &stack) ?: judge_calls(stack);
        seccomp_release(stack);
        TRY(result);
    }
    return 0;
}
