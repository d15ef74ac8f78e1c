#include "record/record.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "engine/cpu.h"
#include "engine/shortcut.h"
#include "record/attach/attach.h"
#include "record/attach/let_go.h"
#include "record/calls/buffered.h"
#include "record/chaos/chaos.h"
#include "record/events/draft.h"
#include "record/events/indexer.h"
#include "record/files/objects.h"
#include "record/files/outsiders.h"
#include "record/files/snapshots.h"
#include "record/files/streams.h"
#include "record/life/image.h"
#include "record/scheduling/scheduler.h"
#include "record/scheduling/team.h"
#include "record/signals/delivery.h"
#include "record/signals/relay.h"
#include "record/state/limits.h"
#include "tracee/gate.h"
#include "tracee/layout.h"

static int create_trace(struct recorder *recorder) {
    static const struct tracefmt_reserved reserved[] = {
        {USUAL_START, USUAL_END - USUAL_START, 0, 1},
        {ZONE_START, UNIT_ROOM, ZONE_STRIDE, ZONE_SLOTS},
    };
    const struct record_options *options = recorder->options;
    const struct engine_setup *setup = &options->setup;
    struct tracefmt_cpuid leaves[CPU_DESCRIPTION_ROOM];
    AUTO_FREE char *link = alloc_printf("/proc/%d/cwd", options->attach_to);
    AUTO_FREE char *directory = options->attach_to ? realpath(link, NULL) : getcwd(NULL, 0);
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
    if ((record_keeps_ring(options)
             ? tracefmt_ring_create(options->trace_path, &header, &recorder->writer, &error)
             : tracefmt_writer_create(options->trace_path, options->store_folder, &header,
                                      &recorder->writer, &error)) < 0)
        return error_from_trace(&error);
    int status = snapshots_start(recorder);
    if (status < 0) {
        tracefmt_writer_discard(recorder->writer);
        return status;
    }
    outsiders_start(recorder);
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
    struct task *task = tracer_adopt(&recorder_first_lane(recorder)->tracer, gate.pid);
    *thread = thread_add(recorder, task, NULL, 0);
    recorder->first = (*thread)->process;
    status = engine_add_task(recorder->engine, task, NULL);
    if (status < 0)
        gate_abandon(&gate);
    else if ((status = gate_release(&gate)) < 0)
        recorder->outcome->failure_status = gate.exit_status;
    if (status < 0)
        thread_forget(*thread);
    return status;
}

static int launch(struct recorder *recorder) {
    struct thread *thread;
    TRY(pass_gate(recorder, &thread));
    descriptors_leave_to_child();
    TRY(tracer_start(&recorder_first_lane(recorder)->tracer, recorder->options->setup.cpu));
    relay_start();
    TRY(tracer_finish_launch(thread->task, recorder->options->setup.cpu));
    draft_begin(thread, TRACEFMT_EVENT_START, TRACEFMT_REACH_NOWHERE);
    limits_adopt(thread->process);
    TRY(image_record(thread));
    TRY(buffered_start(thread));
    streams_start(recorder);
    if (recorder->chaos) {
        DRAFT(recorder, CHAOS, .chaos.seed = recorder->options->seed);
        {
            shortcut_stop_call(recorder->engine, SYS_futex); /* To see locks being handed over. */
            shortcut_stop_call(recorder->engine, SYS_timerfd_settime);
        }
    }
    return draft_commit(recorder);
}

static void part(struct lane *lane) {
    const struct record_options *options = lane->recorder->options;
    if (options->attach_to ||
        (lane->recorder->is_leaving && options->leftovers != LEFTOVERS_KILLED))
        let_go(lane);
}

static int close_trace(struct recorder *recorder, int status) {
    AUTO_FREE char *cut_short_by = recorder->cut_short_by;
    if (cut_short_by && status == 0)
        return error_set(EIO, "%s", cut_short_by);
    if (!recorder->writer)
        return status;
    if (status == 0)
        return indexer_close_trace(recorder, true);
    AUTO_KEEP_ERROR;
    if (recorder->outcome->started)
        indexer_close_trace(recorder, false);
    else
        tracefmt_writer_discard(recorder->writer);
    return status;
}

static void release(struct recorder *recorder) {
    AUTO_KEEP_ERROR;
    team_clear_lane(recorder_first_lane(recorder));
    vec_free(&recorder->threads);
    vec_free(&recorder->tended);
    vec_free(&recorder->sleeping_writers);
    vec_free(&recorder->surveys.grips);
    outsiders_finish(recorder);
    signals_finish(recorder);
    chaos_destroy(recorder->chaos);
    engine_destroy(recorder->engine);
    vec_each (lane, &recorder->lanes)
        free(*lane);
    vec_free(&recorder->lanes);
    vec_free(&recorder->waiting_lanes);
    objects_free(recorder);
    draft_free(&recorder->draft);
    map_free(&recorder->warnings_given);
    map_free(&recorder->edited_files);
}

bool record_is_nested(void) {
    return syscall(SYS_ptrace, RECORDER_PROBE, 0, 0, 0) == RECORDER_PROBE;
}

int record_program(const struct record_options *options, struct record_outcome *outcome) {
    struct recorder recorder = {.options = options, .outcome = outcome};
    *outcome = (struct record_outcome){.failure_status = EXIT_REPRISE_FAILED};
    sched_getaffinity(0, sizeof recorder.allowed_cpus, &recorder.allowed_cpus);
    arc4random_buf(recorder.random_state, sizeof recorder.random_state);
    if (options->trace_path)
        TRY(create_trace(&recorder));
    setup_list_lane_cpus(&options->setup, &recorder.lane_cpus);
    struct lane *first = lane_add(&recorder, options->setup.cpu);
    recorder.engine = first->engine = engine_create(&options->setup, &first->tracer);
    if (options->chaos)
        recorder.chaos = chaos_create(&recorder);
    first->tracer.uses_beacon = options->attach_to || options->leftovers == LEFTOVERS_LET_GO;

    int status = options->attach_to ? attach_start(&recorder) : launch(&recorder);
    outcome->started = status == 0;
    if (status == 0)
        status = scheduler_run(&recorder, part);
    else
        part(first);
    outcome->interrupted = relay_was_interrupted();

    release(&recorder);
    snapshots_finish(&recorder);
    status = close_trace(&recorder, status);
    log_allow_waiting(true);
    outline_free(&recorder.outline);
    return status;
}
