#include "tracee/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/allowance.h"
#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "tracee/beacon.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"
#include "tracee/space.h"
#include "tracee/tracer.h"

/* Arguments that must be in the task's memory go at the end of the engine's data. */
#define ARGUMENT_PAGE LOW(USUAL_SPARE - PAGE_BYTES)
#define CALL_LIST LOW(USUAL_SPARE - PAGE_BYTES + 1024)
enum { BARE_CALL_LENGTH = STUB_NOP_OFFSET };

extern const uint8_t inject_stubs[], inject_stubs_end[];

static struct tracefmt_registers call_registers(const struct task *task, tracee_address pc,
                                                const struct injected_call *call) {
    struct tracefmt_registers registers = task->registers;
    registers.pc = pc;
    registers.general[RAX] = call->number;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        registers.general[argument_registers[i]] = call->arguments[i];
    return registers;
}

/* Runs our own code, up to a system call or a trap. */
static int run_stub(struct task *task, const struct tracefmt_registers *registers,
                    enum task_run_mode mode) {
    tallies[TALLY_INJECTIONS]++;
    if (!task->tracer->is_live)
        return task_run(task, registers, RUN_FREELY, false);
    TRY(task_run(task, registers, mode, false));
    while (task->stop == TASK_SIGNALLED && !signal_is_fault(&task->signal)) {
        /* Only a stale signal of our own can get past the shield. */
        struct tracefmt_registers reached;
        registers_from_kernel(&reached, &task->kernel);
        TRY(task_run(task, &reached, mode, false));
    }
    if (task->stop != TASK_CALL_ENTRY)
        return error_set(EFAULT, "thread %d has damaged reprise's page at %#lx", task->tid,
                         task_low(task, LOW_STUBS));
    return 0;
}

static int64_t check_result(const struct task *task, const struct injected_call *call,
                            int64_t result) {
    DEBUG_LOG("%d made call %lu(%#lx, %#lx, %#lx) = %ld", task->tid, call->number,
              call->arguments[0], call->arguments[1], call->arguments[2], result);
    if (result >= 0)
        return result;
    /* Advice fails like this for a mere hole. */
    if (result == -ENOMEM && call->number != SYS_madvise)
        return error_prepend(allowance_explain_refused_mapping(task->tid),
                             "cannot map %lu KiB at %#lx in thread %d",
                             call->arguments[call->number == SYS_mremap ? 2 : 1] >> 10,
                             call->arguments[0], task->tid);
    /* ESRCH would read as the death of the task itself. */
    return error_set(result == -ESRCH ? EIO : (int)-result,
                     "system call %lu(%#lx, %#lx, %#lx) failed in thread %d: %s", call->number,
                     call->arguments[0], call->arguments[1], call->arguments[2], task->tid,
                     strerror((int)-result));
}

/* `pc` holds a system call instruction and a trap. */
static int64_t call_at(struct task *task, tracee_address pc, const struct injected_call *call) {
    struct tracefmt_registers registers = call_registers(task, pc, call);
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    TRY(run_stub(task, &registers, RUN_TO_CALL));
    if (task->stop == TASK_CALL_ENTRY) {
        /* The program's seccomp filters let only the stubs' calls through. */
        registers.pc = task_low(task, STUB_SYSCALL) + SYSCALL_LENGTH;
        if (task->kernel.rip != registers.pc)
            TRY(task_load_registers(task, &registers, (int64_t)call->number));
        TRY(task_resume(task, RUN_TO_CALL, 0));
        TRY(task_wait(task));
        TRY(task_fetch_registers(task));
    }
    return check_result(task, call, (int64_t)task->kernel.rax);
}

int inject_enter_call(struct task *task) {
    ASSERT(task->tracer->is_live);
    struct tracefmt_registers registers = call_registers(
        task, task_low(task, STUB_SYSCALL), &(struct injected_call){.number = SYS_getpid});
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    return run_stub(task, &registers, RUN_TO_CALL);
}

int64_t inject_alone(struct task *task, const struct injected_call *call) {
    return call_at(task, task_low(task, STUB_SYSCALL), call);
}

/* `received` is where the first call leaves a descriptor, or 0 if it returns that. */
static int64_t run_batch(struct task *task, const struct injected_call *calls, size_t count,
                         tracee_address received, size_t *done) {
    ASSERT(count <= MOST_INJECTED_CALLS);
    struct tracefmt_registers registers = task->registers;
    tracee_address list = task_low(task, CALL_LIST);
    registers.pc = task_low(task, STUB_BATCH);
    registers.general[RBX] = list;
    registers.general[R14] = list + count * sizeof *calls;
    registers.general[R12] = -1;
    registers.general[R15] = received;
    registers.general[R13] = task_low(task, task->tracer->is_live ? STUB_HALT : STUB_TRAP);
    TRY(memory_write(task, list, calls, count * sizeof *calls));
    AUTO_SHIELD(shield);
    TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
    TRY(run_stub(task, &registers, RUN_FREELY));
    *done = (task->kernel.rbx - list) / sizeof *calls;
    return check_result(task, &calls[MIN(*done, count - 1)], (int64_t)task->kernel.rbp);
}

int64_t inject_counted_calls(struct task *task, const struct injected_call *calls, size_t count,
                             size_t *done) {
    int64_t result = 0;
    *done = 0;
    if (task->tracer->batches && count > 0)
        return run_batch(task, calls, count, 0, done);
    while (*done < count && (result = inject_alone(task, &calls[*done])) >= 0)
        ++*done;
    return result;
}

int64_t inject_calls(struct task *task, const struct injected_call *calls, size_t count) {
    return inject_counted_calls(task, calls, count, &(size_t){0});
}

int64_t inject_call(struct task *task, int number, const uint64_t arguments[CALL_ARGUMENTS]) {
    struct injected_call call = {.number = number};
    memcpy(call.arguments, arguments, sizeof call.arguments);
    return inject_calls(task, &call, 1);
}

/* Makes the call at `pc`. Only the usual layout has a unit right below the stubs. */
static int map_stubs(struct task *task, tracee_address pc, tracee_address block) {
    tracee_address start = block + (block ? USUAL_STUBS : USUAL_START), end = block + USUAL_END;
    const struct injected_call reserve = {
        SYS_mmap,
        {start, end - start, PROT_READ | PROT_EXEC,
         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1}};
    int64_t mapped = call_at(task, pc, &reserve);
    if (mapped < 0)
        return error_set((int)-mapped, "cannot reserve addresses %#lx to %#lx in the program: %s",
                         start, end, strerror((int)-mapped));
    TRY(memory_write(task, block + USUAL_STUBS, inject_stubs, inject_stubs_end - inject_stubs));
    return beacon_install(task, block);
}

bool inject_has_stubs(struct task *task) {
    uint8_t found[STUB_LEAVE_OFFSET];
    return memory_read(task, task_low(task, LOW_STUBS), found, sizeof found) == sizeof found &&
           memcmp(found, inject_stubs, sizeof found) == 0;
}

int inject_move_stubs(struct task *task, tracee_address block) {
    TRY(map_stubs(task, task_low(task, STUB_SYSCALL), block));
    task->space->layout.block = block;
    return 0;
}

/* The first call needs an instruction to run, so the program's entry point lends it one. */
int inject_prepare_image(struct task *task) {
    struct space *space = task->space;
    tracee_address entry = task->registers.pc;
    uint8_t original[BARE_CALL_LENGTH];
    TRY(memory_read_all(task, entry, original, sizeof original));
    TRY(memory_write(task, entry, inject_stubs, sizeof original));
    int status = map_stubs(task, entry, space->layout.block);
    TRY(memory_write(task, entry, original, sizeof original) ?: status);
    space->scratch_bytes = space->layout.scratch ? SCRATCH_STEP : 0;
    const struct injected_call calls[] = {
        {SYS_mprotect,
         {task_low(task, LOW_ENGINE_DATA), USUAL_END - USUAL_DATA, PROT_READ | PROT_WRITE}},
        {SYS_mmap,
         {space->layout.scratch, space->scratch_bytes, PROT_READ | PROT_WRITE,
          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1}},
    };
    int64_t result = inject_calls(task, calls, space->layout.scratch ? 2 : 1);
    return result < 0 ? (int)result : 0;
}

int inject_filter(struct task *task, const struct sock_filter *code, size_t length) {
    tracee_address head = task_low(task, ARGUMENT_PAGE), body = task_low(task, LOW_SPARE);
    const struct injected_call calls[] = {
        {SYS_prctl, {PR_SET_NO_NEW_PRIVS, 1}},
        {SYS_seccomp, {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, head}},
    };
    struct sock_fprog program = {length, (void *)body};
    TRY(memory_write(task, head, &program, sizeof program));
    TRY(memory_write(task, body, code, length * sizeof *code));
    int status = (int)inject_calls(task, &calls[1], 1);
    /* Only an administrator can leave set-user-id programs working. */
    return status == -EACCES ? (int)inject_calls(task, calls, ARRAY_LENGTH(calls)) : status;
}

/* Every other call is allowed by its number alone, which the kernel decides from a bitmap. */
int inject_leave_filter(struct task *task) {
    enum { PC = offsetof(struct seccomp_data, instruction_pointer) };
    static const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, LEAVE_CALL, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, PC), /* Its low half is the same in every layout. */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, USUAL_STUBS + STUB_LEFT_OFFSET, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    uintptr_t options = tracer_options(task->tracer) | PTRACE_O_TRACESECCOMP;
    if (task->tracer->uses_beacon)
        return 0;
    TRY(inject_filter(task, code, ARRAY_LENGTH(code)));
    return task_ptrace(task, PTRACE_SETOPTIONS, 0, (void *)options);
}

/* What recvmsg needs to take one descriptor. */
struct parcel {
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static int send_descriptor(pid_t tid, int local_socket, int fd) {
    struct parcel parcel = {.message = {.msg_controllen = sizeof parcel.control}};
    parcel.message.msg_control = parcel.control;
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    if (local_socket < 0 || sendmsg(local_socket, &parcel.message, 0) < 0)
        return error_from_errno("cannot pass a descriptor to thread %d", tid);
    return 0;
}

/* Gives the call that takes a descriptor. */
static int plan_receipt(struct task *task, int remote_socket, struct injected_call *call) {
    tracee_address page = task_low(task, ARGUMENT_PAGE);
    struct parcel parcel = {.message = {.msg_controllen = sizeof parcel.control}};
    parcel.message.msg_control = (void *)(page + offsetof(struct parcel, control));
    memset(parcel.control, ~0, sizeof parcel.control); /* No descriptor, unless one comes. */
    *call =
        (struct injected_call){SYS_recvmsg, {remote_socket, page, MSG_CMSG_CLOEXEC | MSG_DONTWAIT}};
    return memory_write(task, page, &parcel, sizeof parcel);
}

static int receive_descriptor(struct task *task, int remote_socket) {
    tracee_address page = task_low(task, ARGUMENT_PAGE);
    struct injected_call receipt;
    struct parcel parcel;
    TRY(plan_receipt(task, remote_socket, &receipt));
    TRY((int)inject_calls(task, &receipt, 1));
    TRY(memory_read_all(task, page, &parcel, sizeof parcel));
    if (parcel.message.msg_controllen == 0)
        return error_set(EMFILE, "thread %d has no descriptor left for reprise", task->tid);
    int fd;
    memcpy(&fd, parcel.control + CMSG_LEN(0), sizeof fd);
    return fd;
}

/* For a task that cannot see our /proc entry: it has changed its user, root or namespaces. */
static int pass_over_socket(struct task *task, int fd) {
    tracee_address page = task_low(task, ARGUMENT_PAGE);
    int ends[2];
    TRY(INJECT_STATUS(task, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, page));
    TRY(memory_read_all(task, page, ends, sizeof ends));
    AUTO_CLOSE int local_socket = procfs_take_descriptor(procfs_process_of(task->tid), ends[0]);
    int result = send_descriptor(task->tid, local_socket, fd);
    TRY(INJECT_STATUS(task, SYS_close, ends[0]));
    if (result == 0)
        result = receive_descriptor(task, ends[1]);
    TRY(INJECT_STATUS(task, SYS_close, ends[1]));
    return result;
}

/* Gives the call that opens our `fd`. In another pid namespace or root it may find another file. */
static int plan_opening(struct task *task, int fd, int flags, struct injected_call *call) {
    tracee_address page = task_low(task, ARGUMENT_PAGE);
    char path[64];
    int length = snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    *call = (struct injected_call){SYS_openat, {AT_FDCWD, page, flags | O_CLOEXEC}};
    return memory_write(task, page, path, length + 1);
}

static bool is_other_file(int fd, const struct stat *theirs) {
    struct stat ours;
    return fstat(fd, &ours) == 0 &&
           (ours.st_dev != theirs->st_dev || ours.st_ino != theirs->st_ino);
}

static int open_in_task(struct task *task, int fd, int flags) {
    struct injected_call opening;
    TRY(plan_opening(task, fd, flags, &opening));
    int remote = (int)inject_calls(task, &opening, 1);
    struct stat theirs;
    if (remote >= 0 && procfs_stat_descriptor(task->tid, remote, &theirs) &&
        is_other_file(fd, &theirs)) {
        TRY(INJECT_STATUS(task, SYS_close, remote));
        remote = -ENOENT;
    }
    return remote >= 0 || remote == -ESRCH ? remote : pass_over_socket(task, fd);
}

static int limit_descriptors(struct task *task, struct rlimit limit) {
    tracee_address page = task_low(task, ARGUMENT_PAGE);
    TRY(memory_write(task, page, &limit, sizeof limit));
    return INJECT_STATUS(task, SYS_setrlimit, RLIMIT_NOFILE, page);
}

/* A descriptor keeps its access mode on the way, so one that has too much is opened anew. */
static int send_by_courier(struct task *task, int fd, int flags) {
    bool suits = (fcntl(fd, F_GETFL) & O_ACCMODE) == flags;
    AUTO_CLOSE int reopened = suits ? -1 : procfs_open(getpid(), flags, "fd/%d", fd);
    if (!suits)
        TRY(reopened);
    return send_descriptor(task->tid, task->tracer->courier.local, suits ? fd : reopened);
}

int inject_descriptor(struct task *task, int fd, int flags) {
    if (task->tracer->courier.local) {
        TRY(send_by_courier(task, fd, flags));
        return receive_descriptor(task, task->tracer->courier.remote);
    }
    int remote = open_in_task(task, fd, flags);
    if (remote != -EMFILE)
        return remote;
    struct rlimit limit = procfs_limit(task->tid, "Max open files");
    TRY(limit_descriptors(task, (struct rlimit){limit.rlim_max, limit.rlim_max}));
    remote = open_in_task(task, fd, flags);
    TRY(limit_descriptors(task, limit));
    return remote;
}

/* Adds the mappings of `remote`, and its closing. Returns how many calls that is. */
static size_t plan_mappings(struct injected_call *calls, const struct injected_call *maps,
                            size_t count, int64_t remote) {
    enum { DESCRIPTOR = 4 };
    for (size_t i = 0; i < count; i++) {
        calls[i] = maps[i];
        calls[i].arguments[DESCRIPTOR] = remote;
    }
    calls[count] = (struct injected_call){SYS_close, {remote}};
    return count + 1;
}

/* Tries it all in one batch, and returns 1 if that has worked. What else it has mapped is not used
 * before it is replaced. */
static int map_at_once(struct task *task, int fd, int flags, const struct injected_call *maps,
                       size_t count) {
    tracee_address page = task_low(task, ARGUMENT_PAGE), received = 0;
    tracee_address status = task_low(task, CALL_LIST) - sizeof(struct stat);
    struct injected_call calls[MOST_INJECTED_CALLS];
    size_t length = 1, done = 0;
    if (task->tracer->courier.local) {
        TRY(send_by_courier(task, fd, flags));
        TRY(plan_receipt(task, task->tracer->courier.remote, calls));
        received = page + offsetof(struct parcel, control) + CMSG_LEN(0);
    } else {
        TRY(plan_opening(task, fd, flags, calls));
        calls[length++] = (struct injected_call){SYS_fstat, {STUB_DESCRIPTOR, status}};
    }
    length += plan_mappings(calls + length, maps, count, STUB_DESCRIPTOR);
    int64_t result = run_batch(task, calls, length, received, &done);
    if (result < 0 && result != -ESRCH && done > 0)
        result = INJECT(task, SYS_close, task->kernel.r12);
    if (done < length)
        return result == -ESRCH ? -ESRCH : 0;
    struct stat theirs;
    if (received)
        return 1;
    TRY(memory_read_all(task, status, &theirs, sizeof theirs));
    return !is_other_file(fd, &theirs);
}

int inject_mappings(struct task *task, int fd, int flags, const struct injected_call *maps,
                    size_t count) {
    int is_done = task->tracer->batches ? map_at_once(task, fd, flags, maps, count) : 0;
    if (is_done)
        return is_done < 0 ? is_done : 0;
    int remote = inject_descriptor(task, fd, flags);
    TRY(remote);
    struct injected_call calls[MOST_INJECTED_CALLS];
    return (int)inject_calls(task, calls, plan_mappings(calls, maps, count, remote));
}

int inject_code_mapping(struct task *task, int fd, tracee_address address, uint64_t size) {
    struct injected_call map = {SYS_mmap,
                                {address, size, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED}};
    return inject_mappings(task, fd, O_RDONLY, &map, 1);
}

int inject_fork(struct task *task, bool share_memory, struct task **child) {
    ASSERT(!task->tracer->is_live);
    uint64_t flags = CLONE_PARENT | CLONE_FILES | SIGCHLD | (share_memory ? CLONE_VM : 0);
    struct tracefmt_registers registers = call_registers(
        task, task_low(task, STUB_SYSCALL), &(struct injected_call){SYS_clone, {flags}});
    TRY(run_stub(task, &registers, RUN_FREELY));
    int code = (int)-task->kernel.rax;
    if (task->stop != TASK_SPAWNED)
        return error_set(code == ENOMEM ? code : EAGAIN, "cannot make a process: %s",
                         strerror(code));
    TRY(tracer_await_child(task, child));
    TRY(task_resume(task, RUN_TO_CALL, 0));
    return task_wait(task);
}
