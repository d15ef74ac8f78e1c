#include "record/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/failpoint.h"
#include "base/kernel_file.h"
#include "base/log.h"
#include "engine/shortcut.h"
#include "record/attach/capture.h"
#include "record/attach/filters.h"
#include "record/attach/head.h"
#include "record/attach/sleepers.h"
#include "record/attach/vdso.h"
#include "record/calls/buffered.h"
#include "record/calls/patience.h"
#include "record/files/streams.h"
#include "record/signals/relay.h"
#include "record/signals/sequences.h"
#include "record/state/affinity.h"
#include "record/state/limits.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/seize.h"
#include "tracee/shield.h"

/* The recorder answers the program's ptrace calls itself, and knows nothing of such a tracee. */
static int check_for_tracees(pid_t process) {
    DIR *folder = opendir("/proc");
    pid_t other;
    while ((other = procfs_next_number(folder)) >= 0) {
        long tracer = kernel_status_number(other, "TracerPid");
        if (tracer > 0 && kernel_status_number((pid_t)tracer, "Tgid") == process)
            break;
    }
    if (folder)
        closedir(folder);
    if (other < 0)
        return 0;
    return error_hint(
        error_set(ENOTSUP, "cannot attach to %d: it is tracing process %d", process, other),
        "start both under 'reprise record'");
}

int attach_read_command(pid_t process, char ***command) {
    size_t size = 0, count = 0;
    long owner = kernel_status_number(process, "Tgid");
    if (owner > 0 && owner != process)
        return error_hint(error_set(EINVAL, "%d is a thread of process %ld", process, owner),
                          "give '-p %ld'", owner);
    if (procfs_state(process) == 'Z' && kernel_status_number(process, "Threads") > 1)
        return error_set(ENOTSUP, "cannot attach to %d: its first thread has exited", process);
    AUTO_FREE char *text = procfs_read(process, "cmdline", &size);
    AUTO_CLOSE int memory = procfs_open(process, O_RDONLY, "mem");
    if (!text || memory < 0 || procfs_state(process) == 'Z' || process == getpid() ||
        kernel_status_number(process, "TracerPid"))
        return seize_explain(process, EPERM);
    TRY(check_for_tracees(process));
    while (size > 0 && !text[size - 1]) /* A server may have written a title over them. */
        size--;
    for (size_t i = 0; i <= size; i++)
        count += !text[i];
    *command = alloc_zeroed((count + 1) * sizeof **command + size + 1);
    char *word = memcpy(*command + count + 1, text, size);
    for (size_t i = 0; i < count; i++, word += strlen(word) + 1)
        (*command)[i] = word;
    return 0;
}

void attach_choose_cpu(pid_t process, struct engine_setup *setup) {
    cpu_set_t ours, both;
    setup_list_cpus(setup, &ours);
    if (sched_getaffinity(process, sizeof both, &both) != 0)
        return;
    CPU_AND(&both, &both, &ours);
    while (CPU_COUNT(&both) > 0 && !CPU_ISSET(setup->cpu, &both))
        setup->cpu = (setup->cpu + 1) % CPU_SETSIZE;
}

/* The recording's output is whatever the process has as its own. */
static void adopt_descriptors(struct thread *leader) {
    struct recorder *recorder = leader->recorder;
    struct stream_files *files = &recorder->stream_files;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        AUTO_CLOSE int fd = procfs_take_descriptor(leader->id, stream);
        files->is_terminal[stream] = isatty(fd);
        files->kept[stream] = procfs_open(leader->id, O_PATH, "fd/%d", stream);
        if (!procfs_stat_descriptor(leader->id, stream, &files->of[stream]))
            files->of[stream] = (struct stat){0};
    }
    recorder->looks_without_errors = UINT32_MAX; /* Our own standard error is none of its. */
    DIR *folder = procfs_list_descriptors(leader->id);
    for (int fd; (fd = procfs_next_number(folder)) >= 0;) {
        struct descriptor descriptor = call_descriptor(leader, fd);
        recorder->has_signalfds |= descriptor.is_signalfd;
        if (S_ISSOCK(descriptor.type))
            patience_note_low_mark(leader, fd);
    }
    if (folder)
        closedir(folder);
    if (recorder->has_signalfds) {
        process_stop_call(leader->process, SYS_poll);
        process_stop_call(leader->process, SYS_ppoll);
    }
}

/* The first call needs an instruction, and the vdso's are sure to be the process's own. */
static int map_low_range(struct thread *leader, const struct vdso_place *vdso) {
    struct task *task = leader->task;
    tracee_address pc = task->registers.pc;
    task->registers.pc = vdso->code.start ?: pc;
    int status = inject_prepare_image(task);
    task->registers.pc = pc;
    if (status == -EAGAIN)
        return error_hint(error_set(ENOTSUP, "it locks all its new memory, and has no room under "
                                             "its limit for reprise's"),
                          "run 'sudo prlimit --memlock=unlimited --pid %d'", leader->id);
    return status;
}

static int adopt_thread(struct thread *thread) {
    struct task *task = thread->task;
    tracee_address spare = task_low(task, LOW_SPARE);
    AUTO_FREE char *status = thread_read_status(thread);
    thread->no_new_privs = procfs_field(status, "NoNewPrivs:", 10);
    TRY(INJECT_STATUS(task, SYS_prctl, PR_GET_TID_ADDRESS, spare));
    TRY(memory_read_all(task, spare, &thread->clear_tid_address, sizeof thread->clear_tid_address));
    TRY(sequences_take_over(thread));
    cpu_set_t ours, *allowed = &thread->recorder->allowed_cpus;
    CPU_OR(allowed, allowed, &thread->affinity);
    affinity_note_mask(thread);
    sched_getaffinity(0, sizeof ours, &ours);
    sched_setaffinity(task->tid, sizeof ours, &ours); /* Its cpuset may forbid that, at a cost. */
    return failpoint("attach") ? error_from_errno("cannot adopt thread %d", task->tid) : 0;
}

static int prepare_process(struct thread *leader, struct head *head) {
    struct recorder *recorder = leader->recorder;
    struct task *task = leader->task;
    struct vdso_place vdso;
    TRY(filters_check(leader));
    TRY(head_prepare(head, &vdso));
    vec_each (thread, &recorder->threads)
        TRY(vdso_step_out(*thread, &vdso));
    limits_adopt(leader->process);
    TRY(map_low_range(leader, &vdso));
    int64_t end = INJECT(task, SYS_brk, 0);
    TRY(end < 0 ? (int)end : 0);
    task->space->break_end = page_ceiling(end);
    vec_each (thread, &recorder->threads)
        TRY(adopt_thread(*thread));
    TRY(vdso_stand_in(leader, &vdso));
    TRY(engine_start_image(recorder->engine, task));
    TRY(buffered_start(leader));
    shortcut_stop_call(recorder->engine, SYS_rseq);
    adopt_descriptors(leader);
    return 0;
}

static int take_over(struct thread *leader, struct head *head) {
    struct recorder *recorder = leader->recorder;
    TRY(shortcut_prepare(recorder->engine));
    TRY(head_begin(head, leader));
    TRY(capture_threads(leader));
    TRY(prepare_process(leader, head));
    TRY(head_finish(head));
    /* Its threads are about to run where they would be lost without us. */
    uintptr_t options =
        TRACER_OPTIONS | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL;
    vec_each (thread, &recorder->threads)
        TRY(task_ptrace((*thread)->task, PTRACE_SETOPTIONS, 0, (void *)options));
    streams_start(recorder);
    return 0;
}

/* After a failure too, so that no transfer stays cut short. It fails only for a killed thread. */
static void adopt_calls(struct recorder *recorder) {
    AUTO_KEEP_ERROR;
    vec_each (thread, &recorder->threads)
        if ((*thread)->state == THREAD_READY && inject_has_stubs((*thread)->task))
            sleepers_adopt(*thread);
}

int attach_start(struct recorder *recorder) {
    pid_t process = recorder->options->attach_to;
    descriptors_leave_to_child();
    TRY(tracer_start(&recorder_first_lane(recorder)->tracer, recorder->options->setup.cpu));
    relay_start();
    struct thread *leader = capture_add_thread(recorder, process);
    struct head head = {0};
    int status = error_prepend(take_over(leader, &head), "cannot record process %d", process);
    head_free(&head);
    adopt_calls(recorder);
    TRY(status);
    recorder->defers_failures = true;
    recorder->attaching_ns = clock_now_ns() - recorder->start_ns;
    log_message("recording process %d; Ctrl-C lets it go. It would not survive a SIGKILL to its "
                "tracer, process %d",
                process, getpid());
    return 0;
}
