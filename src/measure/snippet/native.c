#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "measure/snippet/run.h"
#include "tracee/shield.h"

#define HARMLESS_SIGNALS                                                                           \
    (signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH))

/* We share the child's CPU, so each period of the tracer's timer would preempt the snippet. */
static void postpone_timer(uint64_t delay_ns) {
    struct itimerval timer;
    getitimer(ITIMER_REAL, &timer);
    timer.it_value = (struct timeval){delay_ns / NS_PER_SECOND, delay_ns % NS_PER_SECOND / 1000};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static bool can_go_on(const struct snippet_bench *bench, const struct task *child) {
    if (child->stop == TASK_TRAPPED)
        return !snippet_bench_is_late(bench);
    return child->stop == TASK_SIGNALLED && (signal_bit(child->signal.si_signo) & HARMLESS_SIGNALS);
}

static int run_to_end(struct snippet_bench *bench, struct task *child) {
    int status = task_run(child, &child->registers, RUN_FREELY, true);
    while (status == 0 && can_go_on(bench, child)) {
        struct tracefmt_registers registers;
        registers_from_kernel(&registers, &child->kernel);
        /* The kernel's own results from 512 to 516 ask for the call to be made again. */
        if ((int64_t)child->kernel.orig_rax >= 0 && -registers.general[RAX] - 512 <= 4) {
            registers.general[RAX] = child->kernel.orig_rax;
            registers.pc -= SYSCALL_LENGTH;
        }
        status = task_run(child, &registers, RUN_FREELY, true);
    }
    return child->stop == TASK_EXITING ? task_fetch_registers(child) : status;
}

static int read_exit(struct task *child, struct snippet_ending *ending) {
    unsigned long wait_status;
    TRY(task_ptrace(child, PTRACE_GETEVENTMSG, 0, &wait_status));
    ending->kind = WIFEXITED(wait_status) ? ENDING_EXITED : ENDING_CRASHED;
    ending->exit_status = WEXITSTATUS(wait_status);
    ending->signal.si_signo = WTERMSIG(wait_status);
    return 0;
}

static int read_ending(struct task *child, const struct snippet_image *image,
                       struct snippet_ending *ending) {
    *ending = (struct snippet_ending){.kind = ENDING_SPAWNED};
    registers_from_kernel(&ending->registers, &child->kernel);
    /* A system call or a trap leaves the pc past its instruction. */
    bool is_past = (int64_t)child->kernel.orig_rax >= 0;
    if (child->stop == TASK_SIGNALLED) {
        bool trapped = child->signal.si_signo == SIGTRAP && signal_is_fault(&child->signal);
        is_past |= trapped;
        ending->signal = child->signal;
        ending->kind =
            trapped && child->kernel.rip == image->end_pc ? ENDING_FINISHED : ENDING_CRASHED;
    } else if (child->stop == TASK_TRAPPED) {
        ending->kind = ENDING_TIMED_OUT;
    } else if (child->stop == TASK_EXITING) {
        TRY(read_exit(child, ending));
    } else if (child->stop == TASK_SPAWNED) {
        struct task *offspring; /* Once the tracer knows it, it is killed with the rest. */
        TRY(tracer_await_child(child, &offspring));
    }
    snippet_ending_blame(ending, image, ending->registers.pc - is_past);
    return 0;
}

int snippet_run_natively(struct snippet_bench *bench, const struct snippet_image *image,
                         const struct event_list *events, struct native_counts *counts,
                         struct snippet_ending *ending) {
    struct task *child;
    struct counter *group = NULL;
    TRY(snippet_child_start(bench, image, false, &child));
    int status = 0;
    if (events->group_size > 0)
        status = counter_open_group(events->group, events->group_size, child->tid, &group);
    if (status == 0) {
        postpone_timer(bench->timeout_ns);
        uint64_t start_ns = clock_now_ns();
        status = run_to_end(bench, child);
        counts->elapsed_ns = clock_now_ns() - start_ns;
        postpone_timer(TRACER_PERIOD_MS * 1000000ULL);
    }
    if (status == 0)
        status = read_ending(child, image, ending);
    if (status == 0 && group && ending->kind == ENDING_FINISHED)
        status = counter_read(group, counts->members);
    counter_close(group);
    if (child->stop != TASK_SPAWNED) /* A leader cannot be reaped before its threads. */
        tracer_remove(child);
    return status;
}
