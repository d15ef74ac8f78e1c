#include "record/signals/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/portable.h"
#include "record/events/draft.h"
#include "record/events/position.h"
#include "record/files/guards.h"
#include "record/files/snapshots.h"
#include "record/signals/ignored.h"
#include "record/signals/muffle.h"
#include "record/signals/sequences.h"
#include "record/state/identity.h"
#include "record/tracing/halts.h"
#include "record/tracing/notices.h"
#include "tracee/inject.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"
#include "tracee/shield.h"
#include "unwind/crash.h"

/* Beside the tracefmt_dispositions. */
enum { SIGNAL_IGNORED = -1, SIGNAL_BLOCKED = -2, SIGNAL_TRACED = 100 };

void signals_finish(struct recorder *recorder) {
    if (recorder->last_signalled.tid)
        close(recorder->last_signalled.fd);
    recorder->last_signalled.tid = 0;
}

/* Whether a handler will run. It costs a fraction of the status, but cannot always tell. */
static bool is_plainly_handled(struct thread *thread, int signal) {
    enum { BLOCKED_FIELD = 32, CAUGHT_FIELD = 34 };
    struct recorder *recorder = thread->recorder;
    pid_t tid = thread->task->tid;
    if (recorder->last_signalled.tid != tid) {
        signals_finish(recorder);
        recorder->last_signalled.fd = procfs_open(tid, O_RDONLY, "task/%d/stat", tid);
        if (recorder->last_signalled.fd < 0)
            return false;
        recorder->last_signalled.tid = tid;
    }
    char text[1024];
    ssize_t size = pread(recorder->last_signalled.fd, text, sizeof text - 1, 0);
    if (size <= 0 || recorder->last_signalled.fd >= sysconf(_SC_OPEN_MAX) / 4)
        signals_finish(recorder);
    text[size > 0 ? size : 0] = '\0';
    return procfs_stat_field(text, CAUGHT_FIELD) & ~procfs_stat_field(text, BLOCKED_FIELD) &
           signal_bit(signal);
}

static int own_disposition_of(struct thread *thread, const siginfo_t *arrived) {
    if (engine_owns_signal(thread->lane->engine, thread->task, arrived))
        return SIGNAL_IGNORED;
    if (is_plainly_handled(thread, arrived->si_signo)) {
        ignored_note_taken(thread, arrived->si_signo, false);
        return TRACEFMT_SIGNAL_HANDLED;
    }
    siginfo_t info = *arrived;
    shield_restore_sender(thread->task, &info);
    AUTO_FREE char *status = thread_read_status(thread);
    bool is_ignored = ignored_includes(thread, status, &info);
    ignored_note_taken(thread, info.si_signo, is_ignored);
    uint64_t bit = signal_bit(info.si_signo);
    if (procfs_field(status, "SigBlk:", 16) & bit)
        return SIGNAL_BLOCKED;
    if (procfs_field(status, "SigCgt:", 16) & bit)
        return TRACEFMT_SIGNAL_HANDLED;
    if (is_ignored)
        return SIGNAL_IGNORED;
    return bit & STOP_SIGNALS ? TRACEFMT_SIGNAL_STOPS : TRACEFMT_SIGNAL_FATAL;
}

/* A tracer sees each signal first, even one that is ignored. */
static int disposition_of(struct thread *thread, const siginfo_t *info) {
    if (!thread->tracing.tracer || engine_owns_signal(thread->lane->engine, thread->task, info))
        return own_disposition_of(thread, info);
    bool waits = own_disposition_of(thread, info) == SIGNAL_BLOCKED && !signal_is_fault(info);
    return waits ? SIGNAL_BLOCKED : SIGNAL_TRACED;
}

/* A fault that the program has blocked kills it. The kernel would have seen to that by dropping
 * the handler and the block, had a shield not lifted the block first. */
static int force_default_action(struct task *task, int signal) {
    uint64_t mask;
    TRY(INJECT_STATUS(task, SYS_rt_sigaction, signal, task_low(task, STUB_ZEROS), 0, sizeof mask));
    TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof mask, &mask));
    mask &= ~signal_bit(signal);
    return task_ptrace(task, PTRACE_SETSIGMASK, sizeof mask, &mask);
}

static struct tracefmt_registers at_stub(const struct task *task, struct low_address stub) {
    struct tracefmt_registers registers = task->registers;
    registers.pc = task_low(task, stub);
    return registers;
}

/* Only a task that is stopped for some signal can be given another in its place. */
static int offer(struct task *task, const siginfo_t *info) {
    if (task->stop != TASK_SIGNALLED) {
        struct tracefmt_registers registers = at_stub(task, STUB_NOP);
        AUTO_SHIELD(shield);
        TRY(shield_raise(&shield, task, SHIELD_ALL_SIGNALS));
        TRY(task_run(task, &registers, RUN_ONE_INSTRUCTION, false));
    }
    return task_ptrace(task, PTRACE_SETSIGINFO, 0, (void *)info);
}

/* Lets the kernel act on `signal`, or show what is pending, while no code of the program can run.
 */
static int resume_at_stub(struct task *task, int signal) {
    struct tracefmt_registers registers = at_stub(task, STUB_SYSCALL);
    TRY(task_load_registers(task, &registers, -1));
    TRY(task_resume(task, RUN_SKIPPING_CALL, signal));
    TRY(task_wait(task));
    return task->stop == TASK_SIGNALLED ? task_ptrace(task, PTRACE_GETSIGINFO, 0, &task->signal)
                                        : 0;
}

/* At or after a popf, Linux takes the trap flag of our own step for the program's. */
static int settle_saved_flags(struct thread *thread, uint64_t context, uint64_t saved) {
    struct tracing *tracing = &thread->tracing;
    uint64_t flags = (saved & ~(uint64_t)FLAG_TRAP) | (tracing->has_trap_flag ? FLAG_TRAP : 0) |
                     (tracing->passes_breakpoint ? FLAG_RESUME : 0);
    tracing->has_trap_flag = tracing->passes_breakpoint = false;
    return flags == saved ? 0
                          : memory_write(thread->task,
                                         context + offsetof(ucontext_t, uc_mcontext.gregs[REG_EFL]),
                                         &flags, sizeof flags);
}

static int record_frame(struct thread *thread) {
    static const uint8_t zeros[X87_POINTERS_SIZE];
    enum { EXTENDED_SIZE_OFFSET = 468, FXSAVE_SIZE = 512 };
    struct task *task = thread->task;
    registers_from_kernel(&task->registers, &task->kernel);
    uint64_t frame = task->registers.general[RSP];
    ucontext_t context;
    uint8_t legacy[FXSAVE_SIZE];
    uint32_t state_size;
    TRY(memory_read_all(task, frame + sizeof frame, &context, offsetof(ucontext_t, uc_sigmask)));
    uint64_t state = (uintptr_t)context.uc_mcontext.fpregs;
    TRY(memory_read_all(task, state, legacy, sizeof legacy));
    memcpy(&state_size, legacy + EXTENDED_SIZE_OFFSET, sizeof state_size);
    if (memcmp(legacy + X87_POINTERS_OFFSET, zeros, sizeof zeros) != 0)
        TRY(memory_write(task, state + X87_POINTERS_OFFSET, zeros, sizeof zeros));
    TRY(portable_settle_frame(&thread->recorder->options->setup, task, state));
    TRY(settle_saved_flags(thread, frame + sizeof frame, context.uc_mcontext.gregs[REG_EFL]));
    draft_memory(thread, frame,
                 state + (state_size > FXSAVE_SIZE ? state_size : FXSAVE_SIZE) - frame);
    draft_registers(thread);
    return draft_vector_state(thread);
}

/* The kernel decides here whether an interrupted call fails or starts again. */
static int load_for_delivery(struct thread *thread) {
    const struct call *call = &thread->call;
    return task_load_registers(thread->task, &thread->task->registers,
                               call->phase == CALL_INTERRUPTED ? (int64_t)call->shown_number : -1);
}

/* Natively the thread would still be asleep in a call that we are about to make again. If the
 * handler ran ahead of that call, the call would miss the signal that it is waiting for. */
static void take_back_restart(struct thread *thread) {
    struct call *call = &thread->call;
    struct tracefmt_registers *registers = &thread->task->registers;
    if (call->phase == CALL_RESTARTING && call->restart_pc == registers->pc &&
        call->restart_ticks == thread->task->ticks) {
        registers->pc += SYSCALL_LENGTH;
        registers->general[RAX] = call->made.result;
        call_set_phase(thread, CALL_INTERRUPTED);
    }
}

static int enter_handler(struct thread *thread, int signal) {
    struct task *task = thread->task;
    take_back_restart(thread);
    sequences_abort(thread);
    TRY(load_for_delivery(thread));
    TRY(task_resume(task, RUN_ONE_INSTRUCTION, signal));
    TRY(task_wait(task));
    while (task->stop == TASK_TRAPPED) {
        TRY(task_resume(task, RUN_ONE_INSTRUCTION, 0));
        TRY(task_wait(task));
    }
    TRY(task_ptrace(task, PTRACE_GETSIGINFO, 0, &task->signal));
    TRY(task_fetch_registers(task));
    /* If the frame did not fit, the task is now stopped for a SIGSEGV. */
    if (task->signal.si_signo == SIGTRAP) {
        task->stop = TASK_TRAPPED;
        call_set_phase(thread, CALL_OVER);
        muffle_note_handler(thread);
        thread->tracing.due |= thread->tracing.tracer ? DUE_HANDLER : 0;
        TRY(record_frame(thread));
    }
    return draft_commit(thread->recorder);
}

/* No fault kills the first process of a pid namespace while it is traced. So it gets a thread that
 * is not, which meets a fault of the same kind. */
static int kill_namespace_init(struct task *task, int signal) {
    static const uint8_t faults[][4] = {
        [SIGSEGV] = {0xf4},        /* hlt */
        [SIGILL] = {0x0f, 0x0b},   /* ud2 */
        [SIGFPE] = {0xf7, 0xf0},   /* div %eax, which is 0 in the child */
        [SIGTRAP] = {0xcc},        /* int3 */
        [SIGBUS] = {0x8a, 0x45, 0} /* mov (%rbp), %al */
    };
    struct tracefmt_registers registers = at_stub(task, STUB_SPARE);
    registers.general[RDI] = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_UNTRACED;
    registers.general[RSI] = 0;
    registers.general[RBP] = 1ULL << 63;
    uint64_t all = UINT64_MAX; /* It must take none of the program's signals. */
    TRY(memory_write(task, registers.pc, faults[signal], sizeof *faults));
    TRY(inject_enter_call(task));
    TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof all, &all));
    TRY(task_load_registers(task, &registers, SYS_clone));
    TRY(task_resume(task, RUN_TO_CALL, 0));
    TRY(task_wait(task));
    TRY(task_fetch_registers(task));
    if (syscall_failed((int64_t)task->kernel.rax))
        kill(task->tid, SIGKILL);
    task->stop = TASK_RUNNING; /* As good as: its next report is of its end. */
    return 0;
}

/* The trace is saved first, since a backtrace reads whatever a broken program has left behind. */
static int report_death(struct thread *thread, const siginfo_t *info) {
    struct recorder *recorder = thread->recorder;
    bool is_first = thread->process == recorder->first;
    struct tracefmt_reader *files;
    struct tracefmt_error error;
    if (!recorder->writer || !crash_is_news(info->si_signo, is_first))
        return 0;
    TRY(draft_flush(recorder));
    if (tracefmt_reader_open(recorder->options->trace_path, &files, &error) == 0) {
        crash_report(thread->task, thread->id, info, is_first, files,
                     recorder_trace_for_backtrace(recorder));
        tracefmt_reader_close(files);
    }
    return 0;
}

static int let_die(struct thread *thread, const siginfo_t *info) {
    struct recorder *recorder = thread->recorder;
    TRY(draft_commit(recorder));
    if (crash_dumps_core(info->si_signo) && !recorder->outcome->crashed_process)
        recorder->outcome->crashed_process = thread->process->id;
    TRY(report_death(thread, info));
    TRY(snapshots_consider(thread, SNAPSHOT_AT_CRASH));
    if (signal_is_fault(info) && identity_of_process(thread) == 1) {
        TRY(kill_namespace_init(thread->task, info->si_signo));
    } else {
        TRY(offer(thread->task, info)); /* A snapshot may have injected calls. */
        TRY(load_for_delivery(thread));
        TRY(task_resume(thread->task, RUN_SKIPPING_CALL, info->si_signo));
    }
    process_doom(thread->process);
    return 0;
}

/* Finishes the event that has been begun. It may leave the task stopped for a further signal. */
static int deliver_one(struct thread *thread, const siginfo_t *arrived, int disposition) {
    struct recorder *recorder = thread->recorder;
    siginfo_t original = *arrived, *info = &original;
    shield_restore_sender(thread->task, info);
    notices_restore(info);
    if (disposition == SIGNAL_TRACED) {
        recorder->draft.event.kind = TRACEFMT_EVENT_PREEMPTION;
        TRY(draft_commit(recorder));
        halts_for_signal(thread, info);
        return 0;
    }
    DEBUG_LOG("signal %d, code %d, disposition %d", info->si_signo, info->si_code, disposition);
    recorder->draft.event.code = info->si_signo;
    recorder->draft.event.result = disposition;
    DRAFT(recorder, SIGINFO, .data = info, .size = sizeof *info);
    /* The kernel may write a frame to outside memory, or release a robust lock there. */
    if (thread->call.phase != CALL_INTERRUPTED || disposition == TRACEFMT_SIGNAL_FATAL)
        TRY(guards_lift(thread));
    TRY(offer(thread->task, info));
    if (disposition == TRACEFMT_SIGNAL_HANDLED)
        return enter_handler(thread, info->si_signo);
    if (disposition == TRACEFMT_SIGNAL_FATAL)
        return let_die(thread, info);
    thread->call.was_stopped = true;
    vec_each (other, &thread->process->threads)
        (*other)->tracing.has_left_group_stop = false;
    TRY(draft_commit(recorder));
    return resume_at_stub(thread->task, info->si_signo);
}

/* Drops a signal, or has the kernel put a blocked one back in its queue. Unless it is muffled, an
 * ignored flood is back before the task has come to the stub. */
static int pass_over(struct thread *thread, int signal, int disposition) {
    AUTO_SHIELD(shield);
    thread->call.woken = true;
    if (muffle_respite(thread) & signal_bit(signal))
        TRY(shield_raise(&shield, thread->task, muffle_respite(thread)));
    return resume_at_stub(thread->task, disposition == SIGNAL_BLOCKED ? signal : 0);
}

/* Deals with the signal that the task is stopped for, where it is, and with any that follow. */
static int deliver_pending(struct thread *thread) {
    struct task *task = thread->task;
    while (task->stop == TASK_SIGNALLED && !thread->tracing.is_halted) {
        siginfo_t info = task->signal;
        int disposition = disposition_of(thread, &info);
        muffle_note_signal(thread, &info);
        if (disposition < 0) {
            TRY(pass_over(thread, info.si_signo, disposition));
        } else {
            draft_begin(thread, TRACEFMT_EVENT_SIGNAL, TRACEFMT_REACH_NOWHERE);
            TRY(deliver_one(thread, &info, disposition));
        }
    }
    return 0;
}

static int deliver(struct thread *thread, const siginfo_t *info, int disposition) {
    TRY(deliver_one(thread, info, disposition));
    return deliver_pending(thread);
}

int signals_deliver(struct thread *thread, const siginfo_t *info) {
    int disposition = own_disposition_of(thread, info);
    if (disposition < 0 && signal_is_fault(info)) {
        TRY(force_default_action(thread->task, info->si_signo));
        disposition = TRACEFMT_SIGNAL_FATAL;
    }
    if (disposition == SIGNAL_IGNORED)
        return 0;
    if (disposition == SIGNAL_BLOCKED) {
        TRY(offer(thread->task, info));
        TRY(pass_over(thread, info->si_signo, disposition));
        return deliver_pending(thread);
    }
    draft_begin(thread, TRACEFMT_EVENT_SIGNAL, TRACEFMT_REACH_NOWHERE);
    return deliver(thread, info, disposition);
}

/* The kernel queues a blocked signal again. */
int signals_put_back(struct thread *thread, int signal) {
    struct task *task = thread->task;
    uint64_t mask, all = UINT64_MAX;
    if (signal != SIGSTOP) {
        TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof mask, &mask));
        TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof all, &all));
        TRY(resume_at_stub(task, signal));
        TRY(task_ptrace(task, PTRACE_SETSIGMASK, sizeof mask, &mask));
    }
    if (task->stop == TASK_SIGNALLED) /* For the one signal that cannot be blocked. */
        syscall(SYS_tkill, task->tid, SIGSTOP);
    return 0;
}

static void warn_if_above_level(struct thread *thread) {
    AUTO_FREE char *text = portable_explain_fault(&thread->recorder->options->setup, thread->task);
    if (text)
        draft_warn(thread->recorder, "%s", text);
}

int signals_record(struct thread *thread, const struct stop *stop) {
    const siginfo_t *info = &stop->signal;
    if (stop->set_trap_flag) { /* Its first trap is the next instruction's. */
        draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_STOP);
        return draft_commit(thread->recorder);
    }
    int disposition = disposition_of(thread, info);
    if (stop->kind == STOP_SIGNAL)
        muffle_note_signal(thread, info);
    if (stop->kind == STOP_FAULT) {
        if (disposition < 0) {
            TRY(force_default_action(thread->task, info->si_signo));
            disposition = TRACEFMT_SIGNAL_FATAL;
        }
        draft_begin(thread, TRACEFMT_EVENT_SIGNAL, TRACEFMT_REACH_STOP);
        if (info->si_signo == SIGILL)
            warn_if_above_level(thread);
    } else if (disposition == SIGNAL_BLOCKED) { /* By what the engine had begun when it came. */
        TRY(offer(thread->task, info));
        return signals_put_back(thread, info->si_signo);
    } else if (disposition < 0) {
        return 0;
    } else if (thread->adrift && recorder_has_ticks(thread->recorder)) {
        TRY(position_settle(thread, TRACEFMT_EVENT_SIGNAL));
    } else if (thread->adrift && disposition != TRACEFMT_SIGNAL_FATAL) {
        /* The thread runs on with it blocked, so that it seems to come during its next call. */
        thread->signal_waits = true;
        return signals_put_back(thread, info->si_signo);
    } else {
        /* With no ticks replay cannot come this far, but it can show where the end came. */
        draft_begin(thread, TRACEFMT_EVENT_SIGNAL, TRACEFMT_REACH_NOWHERE);
        thread->stores_lost = thread->adrift;
        if (thread->adrift)
            draft_registers(thread);
    }
    return deliver(thread, info, disposition);
}

/* The kernel would do this by stepping back over the instruction in the code cache. */
static int restart_call(struct thread *thread) {
    struct call *call = &thread->call;
    struct tracefmt_registers *registers = &thread->task->registers;
    bool fails = call->made.result == -EINTR && (call->was_stopped || !call_was_disturbed(thread));
    call_set_phase(thread, fails ? CALL_OVER : CALL_RESTARTING);
    if (fails)
        return 0;
    draft_begin(thread, TRACEFMT_EVENT_RESTART, TRACEFMT_REACH_NOWHERE)->code = call->made.number;
    registers->pc -= SYSCALL_LENGTH;
    call->restart_pc = registers->pc;
    call->restart_ticks = thread->task->ticks;
    registers->general[RAX] = call->made.result == -SYSCALL_ERESTART_RESTARTBLOCK
                                  ? SYS_restart_syscall
                                  : call->shown_number;
    draft_registers(thread);
    return draft_commit(thread->recorder);
}

int signals_settle_interruption(struct thread *thread) {
    if (thread->task->stop == TASK_CALL_ENTRY)
        TRY(task_cancel_call(thread->task));
    TRY(resume_at_stub(thread->task, 0));
    thread->call.woken |= thread->task->stop == TASK_TRAPPED; /* By a SIGCONT. */
    TRY(deliver_pending(thread));
    bool nothing_left = thread->task->stop == TASK_CALL_SKIPPED;
    return nothing_left && thread->call.phase == CALL_INTERRUPTED ? restart_call(thread) : 0;
}

int signals_join_group_stop(struct thread *thread) {
    struct task *task = thread->task;
    TRY(guards_end_turn(thread));
    /* PTRACE_LISTEN needs a fresh trap, which also tells whether the stop has ended. */
    if (task->stop == TASK_CALL_ENTRY)
        TRY(task_cancel_call(task));
    TRY(task_ptrace(task, PTRACE_INTERRUPT, 0, NULL));
    TRY(resume_at_stub(task, 0));
    if (task->stop != TASK_TRAPPED || !task->group_stopped)
        return deliver_pending(thread);
    if (thread->tracing.tracer && !thread->tracing.is_listening) {
        halts_for_group_stop(thread);
        return 0;
    }
    snapshots_note_leave(thread, true);
    TRY(task_ptrace(task, PTRACE_LISTEN, 0, NULL));
    task->stop = TASK_RUNNING;
    thread->state = THREAD_STOPPED;
    thread->call.was_stopped = true;
    return 0;
}
