/* Compares a thread with its event, and explains a difference. */
#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/stand_in.h"
#include "replay/replayer.h"
#include "syscall/describe.h"
#include "syscall/table.h"
#include "tracee/space.h"
#include "unwind/crash.h"

enum { EVENTS_SHOWN = 7 };

static bool has_less_stack_than_recorded(const struct task *task) {
    struct rlimit limit;
    return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_max < task->space->stack_limit;
}

/* Fails, though not with EDIVERGED, if the task has stopped because of our own stack limit. */
static int check_stack(const struct task *task, const struct stop *stop) {
    if (stop->kind != STOP_FAULT || stop->signal.si_signo != SIGSEGV ||
        !has_less_stack_than_recorded(task))
        return 0;
    const struct mapping *mapping = space_find(task->space, (uintptr_t)stop->signal.si_addr);
    if (!mapping || !mapping->grows_down)
        return 0;
    return error_hint(
        error_set(ERANGE, "the program's stack cannot grow as far as it did when recorded"),
        "raise the hard limit, which 'ulimit -s' sets");
}

static int fail_at_stop(const struct task *task, const struct stop *stop) {
    TRY(check_stack(task, stop));
    if (stop->kind == STOP_SYSCALL) {
        const struct syscall_row *row = syscall_row(task->registers.general[RAX]);
        return error_set(EDIVERGED, "it made the system call %s instead", row ? row->name : "?");
    }
    if (stop->kind == STOP_FAULT) {
        AUTO_FREE char *name = text_signal_name(stop->signal.si_signo);
        return error_set(EDIVERGED, "it raised %s instead", name);
    }
    if (stop->kind == STOP_PAUSED)
        return error_set(EDIVERGED, "it ran past the event");
    return error_set(EDIVERGED, "it came to a system call or an instruction such as rdtsc instead");
}

/* A signal can also be recorded at a system call or an intercepted instruction, ahead of it. */
static bool is_expected_stop(const struct tracefmt_event *event, const struct task *task,
                             const struct stop *stop) {
    if (event->reach != TRACEFMT_REACH_STOP)
        return stop->kind == STOP_PAUSED;
    if (event->kind == TRACEFMT_EVENT_SYSCALL || event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        return stop->kind == STOP_SYSCALL && task->registers.general[RAX] == event->code;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION &&
        (event->code == TRACEFMT_ACCESS || event->code == TRACEFMT_OPERAND))
        return stop->kind == STOP_FAULT;
    if (event->kind == TRACEFMT_EVENT_INSTRUCTION)
        return stop->kind == STOP_INSTRUCTION && stop->instruction.intercepted == event->code;
    return stop->kind != STOP_PAUSED;
}

static uint64_t hash_of(const struct replayer *replayer,
                        const struct tracefmt_registers *registers) {
    return tracefmt_event_hash(tracefmt_reader_header(replayer->options->reader)->intercepts,
                               registers);
}

int divergence_check_arrival(struct replayer *replayer, struct replayed_thread *thread,
                             const struct tracefmt_event *event, const struct stop *stop) {
    const struct task *task = thread->task;
    bool has_other_ticks = replayer->has_ticks && task->ticks != thread->ticks;
    if (has_other_ticks || event->pc != task->registers.pc)
        TRY(stand_in_check_stop(thread->task, stop));
    if (!is_expected_stop(event, task, stop))
        return fail_at_stop(task, stop);
    if (has_other_ticks)
        return error_set(EDIVERGED, "its count of ticks differs");
    if (task->registers.pc != event->pc)
        return error_set(EDIVERGED, "it is at another instruction");
    if (hash_of(replayer, &task->registers) != event->register_hash)
        return error_set(EDIVERGED, "its registers differ");
    return 0;
}

static void log_row(const char *name, uint64_t expected, uint64_t actual) {
    log_message("  %-8s %#18lx %#18lx%s", name, expected, actual,
                expected != actual ? "  <- differs" : "");
}

static void log_comparison(const struct replayer *replayer, const struct replayed_thread *thread,
                           const struct tracefmt_event *event) {
    const struct tracefmt_registers *actual = &thread->task->registers,
                                    *expected = event->registers;
    log_message("  %-8s %18s %18s", "", "expected", "actual");
    if (replayer->has_ticks)
        log_message("  %-8s %18lu %18lu%s", "ticks", thread->ticks, thread->task->ticks,
                    thread->ticks != thread->task->ticks ? "  <- differs" : "");
    log_row("pc", event->pc, actual->pc);
    if (!expected) {
        /* An event that made no stop has only a call's arguments, and a hash of the rest. */
        for (int i = 0; event->kind == TRACEFMT_EVENT_SYSCALL && i < CALL_ARGUMENTS; i++)
            log_row(register_names[argument_registers[i]], event->arguments[i],
                    actual->general[argument_registers[i]]);
        log_row("hash", event->register_hash, hash_of(replayer, actual));
        AUTO_FREE char *text = event_describe_registers(actual);
        log_message("  all its registers: %s", text);
        return;
    }
    for (int i = 0; i < GENERAL_REGISTERS; i++)
        log_row(register_names[i], expected->general[i], actual->general[i]);
    log_row("fs_base", expected->fs_base, actual->fs_base);
    log_row("gs_base", expected->gs_base, actual->gs_base);
}

static void log_difference(struct replayer *replayer, struct replayed_thread *thread,
                           const struct tracefmt_event *event) {
    if (replayer->wrong_output_event) {
        log_message("replay diverged at event %lu in thread %u: %s\n"
                    "the thread has run on since then; 'reprise replay -n' stops it there",
                    event->number, thread->id, error_message());
        return;
    }
    log_message("replay diverged at event %lu in thread %u: %s", event->number, thread->id,
                error_message());
    /* By the time that output is checked, rax holds the call's result. */
    if (event->kind == TRACEFMT_EVENT_SYSCALL && replayer->event_number == event->number)
        thread->task->registers.general[RAX] = event->code;
    log_comparison(replayer, thread, event);
}

/* Replay reads ahead and keeps no past, so this reads the trace again. */
static void log_events(struct replayer *replayer, struct replayed_thread *thread, uint64_t number) {
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    if (tracefmt_reader_open_abridged(replayer->options->path, &reader, &error) < 0) {
        log_message("replay diverged at event %lu: %s\n%s", number, error_message(), error.message);
        return;
    }
    char *lines = alloc_printf("  %s", event_heading);
    const struct tracefmt_event *event;
    uint64_t read = number > EVENTS_SHOWN ? number - EVENTS_SHOWN : 0;
    tracefmt_reader_seek(reader, read + 1, &error);
    while (read++ < number && tracefmt_reader_next(reader, &event, &error) > 0) {
        AUTO_FREE char *earlier = lines, *line = event_describe(event);
        lines = alloc_printf("%s\n  %s", earlier, line);
        if (read == number)
            log_difference(replayer, thread, event);
    }
    log_message("the last events, ending with this one:\n%s", lines);
    free(lines);
    tracefmt_reader_close(reader);
}

void divergence_report(struct replayer *replayer, struct replayed_thread *thread, uint64_t number) {
    log_events(replayer, thread, number);
    log_message("the thread is at:");
    crash_log_backtrace(thread->task, replayer->options->reader, replayer->options->path);
    if (has_less_stack_than_recorded(thread->task))
        log_message(
            "the program was recorded with a higher stack limit than is allowed here; if it "
            "came near that, raise the hard limit, which 'ulimit -s' sets");
    const struct tracefmt_header *header = tracefmt_reader_header(replayer->options->reader);
    if (stand_in_is_foreign(header))
        log_message("the trace is from another model of CPU; if it replays there, record it with "
                    "'--cpu x86-64-v3'");
    if (!(header->intercepts & TRACEFMT_INTERCEPT_UNTRAPPED))
        log_message("this trace leaves out rdrand and its like; if the program uses them, record "
                    "it with '--counter soft'");
}
