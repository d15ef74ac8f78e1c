/* Starts and ends a recording, and keeps its list of threads. */
#include "record/state/recorder.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/cpu.h"
#include "engine/shortcut.h"
#include "record/calls/buffered.h"
#include "record/chaos/chaos.h"
#include "record/events/draft.h"
#include "record/files/objects.h"
#include "record/files/streams.h"
#include "record/hooks/hooks.h"
#include "record/life/image.h"
#include "record/scheduling/scheduler.h"
#include "record/signals/relay.h"
#include "record/state/scratch.h"
#include "tracee/gate.h"
#include "tracee/layout.h"
#include "tracee/shield.h"

struct thread *recorder_find_thread(const struct recorder *recorder, pid_t id) {
    const struct task *task = map_get_pointer(&recorder->tracer.tasks, id);
    struct thread *thread = task ? task->owner : NULL;
    return thread && thread->state < THREAD_DYING ? thread : NULL;
}

struct thread *recorder_add_thread(struct recorder *recorder, struct task *task,
                                   const struct thread *parent) {
    struct thread *thread = task->owner = alloc_zeroed(sizeof *thread);
    thread->recorder = recorder;
    thread->task = task;
    thread->id = thread->process = task->tid;
    thread->call.held_fd = -1;
    thread->affinity = parent ? parent->affinity : recorder->allowed_cpus;
    thread->no_new_privs =
        parent ? parent->no_new_privs : prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
    if (parent)
        thread->limits = parent->limits;
    thread->ignored_traps = parent ? parent->ignored_traps : shield_ignored_traps();
    vec_push(&recorder->threads, thread);
    if (recorder->chaos)
        chaos_add_thread(recorder->chaos, thread, parent);
    return thread;
}

static void free_thread(struct thread *thread) {
    engine_remove_task(thread->recorder->engine, thread->task);
    scratch_release(thread);
    descriptors_release(thread->descriptors);
    syscall_plan_free(&thread->call.plan);
    release_descriptor(&thread->call.held_fd);
    vec_free(&thread->parting_writes);
    free(thread->edited.text);
    free(thread);
}

void recorder_remove_thread(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct task *task = thread->task;
    size_t index = 0;
    while (recorder->threads.items[index] != thread)
        index++;
    vec_remove(&recorder->threads, index, 1);
    recorder->next_turn -= recorder->next_turn > index;
    free_thread(thread);
    tracer_remove(task);
}

static int create_trace(struct recorder *recorder) {
    static const struct tracefmt_reserved reserved[] = {
        {LOW_START, LOW_END - LOW_START, 0, 1},
        {ZONE_START, UNIT_ROOM, ZONE_STRIDE, ZONE_SLOTS},
    };
    const struct record_options *options = recorder->options;
    const struct engine_setup *setup = &options->setup;
    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM];
    AUTO_FREE char *directory = getcwd(NULL, 0);
    struct tracefmt_header header = {
        .recorder = "reprise " REPRISE_VERSION,
        .command = (const char *const *)options->command,
        .directory = directory ? directory : "",
        .start_ns = clock_read_ns(CLOCK_REALTIME),
        .counter = counter_names[setup->counter],
        .event = setup->counter == COUNTER_PMU ? setup->event.name : "",
        .tick_kind = setup->tick_kind,
        .intercepts = setup->intercepts,
        .cpu = setup->cpu,
        .xcr0 = setup->xcr0,
        .cpuid = leaves,
        .cpuid_count = cpu_describe(setup, leaves),
        .reserved = reserved,
        .reserved_count = ARRAY_LENGTH(reserved),
    };
    while (options->command[header.command_count])
        header.command_count++;
    recorder->start_ns = clock_now_ns();
    struct tracefmt_error error;
    if (tracefmt_writer_create(options->trace_path, options->store_folder, &header,
                               &recorder->writer, &error) < 0)
        return error_set(error.code, "%s", error.message);
    return 0;
}

static int pass_gate(struct recorder *recorder, struct thread **thread) {
    struct gate gate;
    struct gate_plan plan = {
        .path = recorder->options->command[0],
        .argv = recorder->options->command,
        .ptrace_options = TRACER_OPTIONS | PTRACE_O_TRACEEXIT,
    };
    int status = gate_open(&gate, &plan);
    if (status < 0) {
        recorder->outcome->failure_status = gate.exit_status;
        return status;
    }
    *thread = recorder_add_thread(recorder, tracer_adopt(&recorder->tracer, gate.pid), NULL);
    status = engine_add_task(recorder->engine, (*thread)->task, NULL);
    if (status < 0)
        gate_abandon(&gate);
    else if ((status = gate_release(&gate)) < 0)
        recorder->outcome->failure_status = gate.exit_status;
    if (status < 0) {
        (*thread)->task->stop = TASK_DEAD;
        recorder_remove_thread(*thread);
    }
    return status;
}

static int launch(struct recorder *recorder) {
    struct thread *thread;
    TRY(pass_gate(recorder, &thread));
    recorder->first_process = thread->id;
    thread->descriptors = descriptors_create();
    descriptors_leave_to_child();
    relay_start();
    TRY(tracer_start(&recorder->tracer, recorder->options->setup.cpu));
    TRY(tracer_finish_launch(thread->task, recorder->options->setup.cpu));
    draft_begin(thread, TRACEFMT_EVENT_START, TRACEFMT_REACH_NOWHERE);
    hook_adopt_limits(thread);
    TRY(image_record(thread));
    TRY(buffered_start(thread));
    hook_enforce_limits(thread);
    streams_start(recorder);
    if (recorder->chaos) {
        DRAFT(recorder, CHAOS, .chaos.seed = recorder->options->seed);
        shortcut_stop_call(recorder->engine, SYS_futex); /* To see locks being handed over. */
    }
    return draft_commit(recorder);
}

void recorder_cut_trace_short(struct recorder *recorder, const char *cause) {
    if (!recorder->writer)
        return;
    recorder->cut_short_by =
        alloc_printf("the trace ends at event %lu, since %s", recorder->event_count, cause);
    log_message("warning: %s", recorder->cut_short_by);
    tracefmt_writer_close(recorder->writer, false, &(struct tracefmt_error){0});
    recorder->writer = NULL;
}

static int close_trace(struct recorder *recorder, int status) {
    struct tracefmt_error error;
    AUTO_FREE char *cut_short_by = recorder->cut_short_by;
    if (cut_short_by && status == 0)
        return error_set(EIO, "%s", cut_short_by);
    if (!recorder->writer)
        return status;
    if (!recorder->outcome->started)
        tracefmt_writer_discard(recorder->writer);
    else if (tracefmt_writer_close(recorder->writer, status == 0, &error) < 0 && status == 0)
        return error_set(error.code, "%s", error.message);
    return status;
}

int record_program(const struct record_options *options, struct record_outcome *outcome) {
    struct recorder recorder = {.options = options, .outcome = outcome, .tracer.is_live = true};
    *outcome = (struct record_outcome){.failure_status = EXIT_REPRISE_FAILED};
    sched_getaffinity(0, sizeof recorder.allowed_cpus, &recorder.allowed_cpus);
    arc4random_buf(recorder.random_state, sizeof recorder.random_state);
    if (options->trace_path)
        TRY(create_trace(&recorder));
    recorder.engine = engine_create(&options->setup, &recorder.tracer);
    if (options->chaos)
        recorder.chaos = chaos_create(&recorder);

    int status = launch(&recorder);
    outcome->started = status == 0;
    if (status == 0)
        status = scheduler_run(&recorder);
    outcome->interrupted = relay_was_interrupted();

    AUTO_FREE char *cause = alloc_printf("%s", error_message());
    vec_each (thread, &recorder.threads)
        free_thread(*thread);
    vec_free(&recorder.threads);
    vec_free(&recorder.sleeping_writers);
    chaos_destroy(recorder.chaos);
    tracer_finish(&recorder.tracer);
    engine_destroy(recorder.engine);
    objects_free(&recorder);
    draft_free(&recorder.draft);
    map_free(&recorder.warnings_given);
    map_free(&recorder.edited_files);
    return close_trace(&recorder, status < 0 ? error_set(-status, "%s", cause) : 0);
}
