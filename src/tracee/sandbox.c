#include "tracee/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/vec.h"
#include "tracee/blank.h"
#include "tracee/inject.h"
#include "tracee/layout.h"

#define CLONE_FLAGS_OF_A_FORK (CSIGNAL | CLONE_PARENT | CLONE_FILES | CLONE_VM)

/* The kernel decides a row with no forbidden bits from a bitmap, without running the filter. */
static const struct allowed_call {
    uint16_t number;
    uint8_t argument;
    uint32_t forbidden_bits; /* In that argument. */
} allowed_calls[] = {
    /* Never run, or with no effect: for stops, for cancelled calls, and for the vsyscall page. */
    {.number = LEAVE_CALL},
    {.number = SYS_getpid},
    {.number = SYS_gettimeofday},
    {.number = SYS_time},
    {.number = SYS_getcpu},
    /* Memory. Advice from 64 up is for poisoning the machine's own. */
    {.number = SYS_madvise, .argument = 2, .forbidden_bits = ~63U},
    {.number = SYS_mmap},
    {.number = SYS_munmap},
    {.number = SYS_mprotect},
    {.number = SYS_mremap},
    {.number = SYS_remap_file_pages},
    /* Memory files, and the descriptors that the supervisor sends. */
    {.number = SYS_recvmsg},
    {.number = SYS_close},
    {.number = SYS_memfd_create},
    {.number = SYS_ftruncate},
    {.number = SYS_pread64},
    {.number = SYS_pwrite64},
    /* To wait for a turn, and to wake the next. A replay shares no memory with the outside. */
    {.number = SYS_futex, .argument = 1, .forbidden_bits = ~(uint32_t)FUTEX_WAKE},
    /* Processes, all of them traced. */
    {.number = SYS_clone, .argument = 0, .forbidden_bits = ~(uint32_t)CLONE_FLAGS_OF_A_FORK},
    {.number = SYS_fork},
    {.number = SYS_wait4},
    {.number = SYS_exit},
    {.number = SYS_exit_group},
};

static int close_inherited(struct task *task, int kept) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/fd", task->tid);
    DIR *listing = opendir(path);
    if (!listing)
        return error_from_errno("cannot list %s", path);
    int status = 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(listing));) {
        long fd = strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != kept)
            status = INJECT_STATUS(task, SYS_close, fd);
    }
    closedir(listing);
    return status;
}

int sandbox_launch(struct tracer *tracer, const char *name, unsigned cpu, struct task **task) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) != 0)
        return error_from_errno("cannot make a pair of sockets");
    AUTO_CLOSE int low_end = ends[0];
    AUTO_CLOSE int remote_end = ends[1];
    /* Clear of closed standard descriptors, where the program's output would go to it. */
    int local_end = fcntl(low_end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (local_end < 0)
        return error_from_errno("cannot make a pair of sockets");
    tracer->courier.local = local_end;
    tracer->courier.remote = remote_end;
    TRY(blank_launch(tracer, name, (struct gate_plan){0}, task));
    TRY(tracer_finish_launch(*task, cpu));
    registers_from_kernel(&(*task)->registers, &(*task)->kernel);
    TRY(inject_prepare_image(*task));
    TRY(INJECT_STATUS(*task, SYS_munmap, 0, USUAL_START));
    TRY(INJECT_STATUS(*task, SYS_munmap, USUAL_END, USER_SPACE_END - USUAL_END));
    return close_inherited(*task, remote_end);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int sandbox_confine(struct task *task) {
    enum { MOST_STEPS_FOR_A_CALL = 5 };
    struct sock_filter code[MOST_STEPS_FOR_A_CALL * (ARRAY_LENGTH(allowed_calls) + 1)] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), REFUSE, LOAD(nr)};
    size_t length = 4;
    for (size_t i = 0; i < ARRAY_LENGTH(allowed_calls); i++) {
        const struct allowed_call *call = &allowed_calls[i];
        code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->number, 0,
                                                      call->forbidden_bits ? 4 : 1);
        if (call->forbidden_bits) {
            code[length++] = (struct sock_filter)LOAD(args[call->argument]);
            code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K,
                                                          call->forbidden_bits, 0, 1);
            code[length++] = (struct sock_filter)REFUSE;
        }
        code[length++] = (struct sock_filter)ALLOW;
    }
    code[length++] = (struct sock_filter)REFUSE;
    return inject_filter(task, code, length);
}
