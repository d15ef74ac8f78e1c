#include "tracee/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"
#include "tracee/tracer.h"

/* Arguments that must be in the task's memory go at the end of the engine's data. */
enum { ARGUMENT_PAGE = LOW_CALL_SCRATCH - PAGE_BYTES };

static const uint8_t stubs[] = {0x0f, 0x05, 0xcc, 0x90, 0xcc};

static struct tracefmt_registers call_registers(const struct task *task, uint64_t pc, int number,
                                                const uint64_t arguments[CALL_ARGUMENTS]) {
    struct tracefmt_registers registers = task->registers;
    registers.pc = pc;
    registers.general[RAX] = number;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers.general[argument_registers[i]] = arguments[i];
    return registers;
}

/* `pc` holds the first stub. A task without signals runs to its trap: one stop instead of two. */
static int run_call(struct task *task, const struct tracefmt_registers *registers) {
    if (!task->tracer->is_live)
        return task_run(task, registers, RUN_FREELY, false);
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_HOLDING_SIGNALS));
    do /* Only a stale signal of our own can get in the way. */
        TRY(task_run(task, registers, RUN_TO_CALL, false));
    while (task->stop == TASK_SIGNALLED && !signal_is_fault(&task->signal));
    if (task->stop != TASK_CALL_ENTRY)
        return error_set(EFAULT, "thread %d has damaged reprise's page at %#x", task->tid,
                         LOW_STUBS);
    TRY(task_resume(task, RUN_TO_CALL, 0));
    TRY(task_wait(task));
    return task_fetch_registers(task);
}

static int64_t call_at(struct task *task, uint64_t pc, int number,
                       const uint64_t arguments[CALL_ARGUMENTS]) {
    struct tracefmt_registers registers = call_registers(task, pc, number, arguments);
    TRY(run_call(task, &registers));
    int64_t result = (int64_t)task->kernel.rax;
    if (result >= 0)
        return result;
    /* ESRCH would read as the death of the task itself. */
    return error_set(result == -ESRCH ? EIO : (int)-result,
                     "system call %d(%#lx, %#lx, %#lx) failed in thread %d: %s", number,
                     arguments[0], arguments[1], arguments[2], task->tid, strerror((int)-result));
}

int64_t inject_call(struct task *task, int number, const uint64_t arguments[CALL_ARGUMENTS]) {
    return call_at(task, STUB_SYSCALL, number, arguments);
}

int inject_prepare_image(struct task *task) {
    enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
    uint64_t entry = task->registers.pc;
    uint8_t original[sizeof stubs];
    TRY(memory_read_all(task, entry, original, sizeof original));
    TRY(memory_write(task, entry, stubs, sizeof stubs));
    int64_t mapped = call_at(task, entry, SYS_mmap,
                             (uint64_t[]){LOW_START, LOW_END - LOW_START, PROT_READ | PROT_EXEC,
                                          FLAGS | MAP_FIXED_NOREPLACE, -1, 0});
    if (mapped < 0)
        return error_set((int)-mapped, "cannot reserve addresses %#x to %#x in the program: %s",
                         LOW_START, LOW_END, strerror((int)-mapped));
    TRY(memory_write(task, entry, original, sizeof original));
    TRY(memory_write(task, LOW_STUBS, stubs, sizeof stubs));
    return INJECT_STATUS(task, SYS_mprotect, LOW_ENGINE_DATA, LOW_END - LOW_ENGINE_DATA,
                         PROT_READ | PROT_WRITE);
}

/* What recvmsg needs to take one descriptor. */
struct parcel {
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static int send_descriptor(pid_t tid, int remote_socket, int fd) {
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, procfs_process_of(tid), 0);
    AUTO_CLOSE int local_socket = (int)syscall(SYS_pidfd_getfd, process, remote_socket, 0);
    struct parcel parcel = {.message = {.msg_controllen = sizeof parcel.control}};
    parcel.message.msg_control = parcel.control;
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    if (local_socket < 0 || sendmsg(local_socket, &parcel.message, 0) < 0)
        return error_from_errno("cannot pass a descriptor to thread %d", tid);
    return 0;
}

static int receive_descriptor(struct task *task, int remote_socket) {
    struct parcel parcel = {.message = {.msg_controllen = sizeof parcel.control}};
    parcel.message.msg_control = (void *)(ARGUMENT_PAGE + offsetof(struct parcel, control));
    TRY(memory_write(task, ARGUMENT_PAGE, &parcel, sizeof parcel));
    TRY(INJECT_STATUS(task, SYS_recvmsg, remote_socket, ARGUMENT_PAGE, MSG_CMSG_CLOEXEC));
    TRY(memory_read_all(task, ARGUMENT_PAGE, &parcel, sizeof parcel));
    if (parcel.message.msg_controllen == 0)
        return error_set(EMFILE, "thread %d has no descriptor left for reprise", task->tid);
    int fd;
    memcpy(&fd, parcel.control + CMSG_LEN(0), sizeof fd);
    return fd;
}

/* For a task that cannot see our /proc entry: it has changed its user, root or namespaces. */
static int pass_over_socket(struct task *task, int fd) {
    int ends[2];
    TRY(INJECT_STATUS(task, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ARGUMENT_PAGE));
    TRY(memory_read_all(task, ARGUMENT_PAGE, ends, sizeof ends));
    int result = send_descriptor(task->tid, ends[0], fd);
    TRY(INJECT_STATUS(task, SYS_close, ends[0]));
    if (result == 0)
        result = receive_descriptor(task, ends[1]);
    TRY(INJECT_STATUS(task, SYS_close, ends[1]));
    return result;
}

static int open_in_task(struct task *task, int fd, int flags) {
    char path[64];
    int length = snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    TRY(memory_write(task, ARGUMENT_PAGE, path, length + 1));
    int remote = (int)INJECT(task, SYS_openat, AT_FDCWD, ARGUMENT_PAGE, flags | O_CLOEXEC);
    /* In another pid namespace or root, that path may name some other file. */
    struct stat ours, theirs;
    if (remote >= 0 && fstat(fd, &ours) == 0 &&
        procfs_stat_descriptor(task->tid, remote, &theirs) &&
        (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)) {
        TRY(INJECT_STATUS(task, SYS_close, remote));
        remote = -ENOENT;
    }
    return remote >= 0 || remote == -ESRCH ? remote : pass_over_socket(task, fd);
}

static int limit_descriptors(struct task *task, struct rlimit limit) {
    TRY(memory_write(task, ARGUMENT_PAGE, &limit, sizeof limit));
    return INJECT_STATUS(task, SYS_setrlimit, RLIMIT_NOFILE, ARGUMENT_PAGE);
}

int inject_descriptor(struct task *task, int fd, int flags) {
    int remote = open_in_task(task, fd, flags);
    if (remote != -EMFILE)
        return remote;
    struct rlimit limit = procfs_limit(task->tid, "Max open files");
    TRY(limit_descriptors(task, (struct rlimit){limit.rlim_max, limit.rlim_max}));
    remote = open_in_task(task, fd, flags);
    TRY(limit_descriptors(task, limit));
    return remote;
}

int inject_fork(struct task *task, bool share_memory, struct task **child) {
    uint64_t flags = CLONE_PARENT | CLONE_FILES | SIGCHLD | (share_memory ? CLONE_VM : 0);
    struct tracefmt_registers registers =
        call_registers(task, STUB_SYSCALL, SYS_clone, (uint64_t[CALL_ARGUMENTS]){flags});
    TRY(run_call(task, &registers));
    if (task->stop != TASK_SPAWNED)
        return error_set(EAGAIN, "cannot make a process: %s", strerror((int)-task->kernel.rax));
    TRY(tracer_await_child(task, child));
    TRY(task_resume(task, RUN_TO_CALL, 0));
    return task_wait(task);
}
